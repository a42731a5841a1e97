// Waits until a connection's writes are on disk or on a replica.
import type { Redis } from 'ioredis';
import type { Durability } from '../../crds/streaming-query.ts';
import { Outage } from './failures.ts';

type Waits = Partial<Record<Durability, Promise<void>>>;

/** Waits that are not sent yet, and so will cover any write that has been answered. */
const unsent = new WeakMap<Redis, Waits>();

/**
 * Call it inside `run`, once the write is answered. Writes answered together share one wait, which
 * holds up the socket's later commands. A script that changed nothing leaves nothing to wait for,
 * so one that finds its work already done must write again.
 */
export async function awaitDurability(
  client: Redis,
  durability: Durability,
  timeoutMs: number,
): Promise<void> {
  if (durability === 'memory') return;
  const waits = unsent.get(client) ?? {};
  unsent.set(client, waits);
  await (waits[durability] ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
    waits[durability] = undefined;
    return durability === 'fsync' ? awaitDisk(client, timeoutMs) : awaitReplica(client, timeoutMs);
  }));
}

async function awaitDisk(client: Redis, timeoutMs: number): Promise<void> {
  const counts = await client.call('waitaof', 1, 0, timeoutMs);
  if (Array.isArray(counts) && counts[0] === 1) return;
  throw new Outage(`a write did not reach its disk within ${timeoutMs} ms`);
}

async function awaitReplica(client: Redis, timeoutMs: number): Promise<void> {
  if ((await client.wait(1, timeoutMs)) >= 1) return;
  throw new Outage(`no replica confirmed a write within ${timeoutMs} ms`);
}

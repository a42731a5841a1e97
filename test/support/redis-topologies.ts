// Real Sentinel and Cluster set-ups, whose failovers are the servers' own.
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, type RedisOptions, startRedis, type TestRedis } from './redis.ts';

export interface TestTopology {
  readonly url: string;
  /** Primaries and replicas alike. */
  readonly servers: readonly TestRedis[];
  primaryOf(key: string): Promise<TestRedis>;
  /**
   * Lets the replica catch up, kills the key's primary (or freezes it, with its sockets open), and
   * resolves once the replica is promoted. `restart` or `thaw` on the result makes it a replica.
   */
  failOver(options?: { key?: string; by?: 'kill' | 'freeze' }): Promise<TestRedis>;
  stop(): Promise<void>;
}

const replication = { 'repl-diskless-sync-delay': 0 };

/** A primary, a replica and one Sentinel, which is a quorum by itself and so needs no election. */
export async function startSentinel({ password }: Pick<RedisOptions, 'password'> = {}) {
  const config = { ...replication, ...(password && { masterauth: password }) };
  const servers = await Promise.all([0, 1].map(() => startRedis({ config, password })));
  await servers[1].client.replicaof('127.0.0.1', servers[0].port);
  await until(() => hasReplica(servers[0]));

  const sentinel = await startRedis({
    server: 'sentinel',
    password: password && `sentinel-${password}`,
    config: {
      'sentinel monitor': `main 127.0.0.1 ${servers[0].port} 1`,
      'sentinel down-after-milliseconds': 'main 1000',
      'sentinel failover-timeout': 'main 5000',
      ...(password && { 'sentinel auth-pass': `main ${password}` }),
    },
  });
  await until(async () => {
    const [replica] = await sentinel.client.call('sentinel', 'replicas', 'main');
    return replica?.includes('ok');
  });

  async function primaryOf() {
    const [, port] = await sentinel.client.call('sentinel', 'get-master-addr-by-name', 'main');
    return servers.find((server) => server.port === Number(port));
  }
  const place = `127.0.0.1:${sentinel.port}/main`;
  return {
    url: password
      ? `redis+sentinel://:${password}@${place}?sentinelPassword=sentinel-${password}`
      : `redis+sentinel://${place}`,
    servers,
    sentinel,
    primaryOf,
    async failOver({ by = 'kill' } = {}) {
      const old = await primaryOf();
      await strike(old, by);
      await until(async () => (await primaryOf()) !== old);
      return old;
    },
    stop: () => stopAll([sentinel, ...servers]),
  } satisfies TestTopology & { sentinel: TestRedis };
}

/** Three primaries, each with a replica unless `replicas` is false. */
export async function startCluster({ replicas = true } = {}): Promise<TestTopology> {
  const config = async () => ({
    ...replication,
    'cluster-enabled': 'yes',
    'cluster-port': await freePort(),
    'cluster-node-timeout': 1500,
    'cluster-replica-validity-factor': 0,
    'cluster-allow-replica-migration': 'no',
  });
  const servers = await Promise.all(
    Array.from({ length: replicas ? 6 : 3 }, () => startRedis({ config })),
  );
  const primaries = servers.slice(0, 3);
  const ids = await Promise.all(servers.map(({ client }) => client.cluster('MYID')));

  const bounds = [0, 5461, 10923, 16384];
  for (const [index, { client }] of primaries.entries()) {
    await client.cluster('SET-CONFIG-EPOCH', index + 1);
    await client.cluster('ADDSLOTSRANGE', bounds[index], bounds[index + 1] - 1);
  }
  for (const [index, { client, port }] of servers.entries()) {
    const [, busPort] = await client.config('GET', 'cluster-port');
    for (const earlier of servers.slice(0, index)) {
      await earlier.client.cluster('MEET', '127.0.0.1', port, busPort);
    }
  }
  for (const [index, { client }] of servers.slice(3).entries()) {
    // It is refused until this node has heard of that one.
    await until(() => client.cluster('REPLICATE', ids[index]).catch(() => false));
  }

  const struck = new Set<TestRedis>();
  const isWhole = async ({ client }: TestRedis) =>
    (await client.cluster('INFO')).includes('cluster_state:ok');
  const knowsReplicas = async ({ client }: TestRedis) =>
    (await client.cluster('NODES')).match(/slave/g)?.length === 3;
  await untilAll(servers, isWhole);
  if (replicas)
    await Promise.all([untilAll(primaries, hasReplica), untilAll(servers, knowsReplicas)]);

  async function primaryOf(key: string, witness = servers.find((server) => !struck.has(server))) {
    const slot = await witness.client.cluster('KEYSLOT', key);
    const ranges = await witness.client.cluster('SLOTS');
    const [, , [, port]] = ranges.find(([first, last]) => first <= slot && slot <= last);
    return servers.find((server) => server.port === port);
  }
  return {
    url: `redis+cluster://${primaries.map(({ port }) => `127.0.0.1:${port}`).join(',')}`,
    servers,
    primaryOf: (key) => primaryOf(key),
    async failOver({ key = '', by = 'kill' } = {}) {
      const old = await primaryOf(key);
      await strike(old, by);
      struck.add(old);
      await untilAll(
        servers.filter((server) => !struck.has(server)),
        async (server) => (await primaryOf(key, server)) !== old && isWhole(server),
      );
      return old;
    },
    stop: () => stopAll(servers),
  };
}

async function hasReplica({ client }: TestRedis): Promise<boolean> {
  return (await client.info('replication')).includes('state=online');
}

/** Writes are paused first, or the replica would never be quite up to date. */
async function strike(primary: TestRedis, by: 'kill' | 'freeze'): Promise<void> {
  await primary.client.client('PAUSE', 60_000, 'WRITE');
  await until(async () => {
    const [, offset, replicas] = await primary.client.role();
    return replicas.some(([, , reached]) => Number(reached) >= offset);
  });
  if (by === 'kill') return primary.kill();
  primary.freeze();
  primary.client.client('UNPAUSE').catch(() => {});
}

async function until(condition: () => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + 90_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`This never came to hold: ${condition}`);
    await sleep(25);
  }
}

function untilAll(servers: TestRedis[], holds: (server: TestRedis) => Promise<unknown>) {
  return until(async () => (await Promise.all(servers.map(holds))).every(Boolean));
}

async function stopAll(servers: readonly TestRedis[]): Promise<void> {
  await Promise.all(servers.map((server) => server.stop()));
}

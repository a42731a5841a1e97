// Whether a spec can run on a snapshot. It is found out before anything is touched.
import type { RestoreFrom } from '../../crds/snapshot.ts';
import { readPin } from '../checkpoint/journal.ts';
import { findRestore, type Restore, snapshotNotFound } from '../checkpoint/restore.ts';
import type { Checkpoint, CheckpointStore } from '../checkpoint/store.ts';
import { at, invalidSpec } from '../errors.ts';
import { planChange } from '../migration/change.ts';
import type { Plan } from '../plan/plan.ts';
import type { Preparer } from './preparer.ts';
import { readPlan } from './stored-plan.ts';

export async function vetRestore(
  source: Checkpoint,
  from: RestoreFrom,
  spec: unknown,
  preparer: Preparer,
): Promise<{ restore: Restore; plan: Plan }> {
  const restore = await findRestore(source, from);
  const { manifest } = restore;
  const stored = manifest.plan && (await readPlan(source, manifest.plan.segment));
  const plan = await preparer.plan(spec, stored);
  await at(`on top of snapshot ${from.snapshot}`, () => planChange(stored, plan, manifest));
  return { restore, plan };
}

/** Without an operator to say whose it is: the query's own, or else the only one of that name. */
export async function locateSnapshot(
  store: CheckpointStore,
  ownId: string | undefined,
  from: RestoreFrom,
): Promise<Checkpoint> {
  const open = (id: string): Checkpoint => store.open(id, { durability: 'memory' });
  if (ownId && (await readPin(open(ownId), from.snapshot))) return open(ownId);
  const holders = [];
  for (const { name, id } of await store.list()) {
    // Another query's trouble is no reason to refuse this one.
    const pin = await readPin(open(id), from.snapshot).catch(() => undefined);
    if (pin?.pinned?.origin === 'request') holders.push({ name, id });
  }
  const [holder, ...others] = holders;
  if (!holder) throw snapshotNotFound(from);
  if (others.length === 0) return open(holder.id);
  const names = holders.map(({ name }) => name).join(', ');
  throw invalidSpec(
    `spec.restoreFrom.snapshot: several checkpoints have a snapshot ${from.snapshot} (${names}). Take one with a name of its own`,
  );
}

// Whether a spec can run on a snapshot. It is found out before anything is touched.
import type { RestoreFrom } from '../../crds/snapshot.ts';
import { findRestore, type Restore } from '../checkpoint/restore.ts';
import type { Checkpoint } from '../checkpoint/store.ts';
import { at } from '../errors.ts';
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

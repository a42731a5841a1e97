// Which step of the new Plan inherits each stored step's state: the one of its name, unless
// entries rename or discard it.
import type { MigrationSpec } from '../../crds/migration.ts';
import { isStateful, type Plan } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import type { Stateful } from './passage.ts';
import type { Objection } from './refusal.ts';

export interface Succession {
  /** For each stateful step of the new Plan. */
  readonly heirs: readonly Heir[];
  /** Stored steps that nothing inherits, each by the name that it has come to have. */
  readonly orphans: readonly Estate[];
  readonly discarded: readonly Estate[];
  readonly objections: readonly Objection[];
}

export interface Heir {
  readonly next: Stateful;
  readonly old: Stateful | undefined;
  /** The entries that set, keep or reset its columns. */
  readonly entries: readonly MigrationSpec[];
}

export interface Estate {
  readonly old: Stateful;
  /** Its name now, and then the ones before. */
  readonly names: [string, ...string[]];
}

export function settle(stored: Plan, plan: Plan, pending: readonly MigrationSpec[]): Succession {
  const estates = stored.nodes
    .filter(isStateful)
    .map((old): Estate => ({ old, names: [old.step] }));
  const discarded: Estate[] = [];
  const objections: Objection[] = [];
  const object = ({ id, step }: MigrationSpec, cause: string): void =>
    void objections.push({ place: `step ${step}`, cause: `migration ${id} ${cause}`, faulty: id });
  // A renamed estate goes to the end. So when two steps swap names, each rename finds the one that
  // has not moved yet, and each heir the one that has.
  const take = (name: string): Estate | undefined => {
    const index = estates.findIndex((estate) => isNamed(estate, name));
    return index < 0 ? undefined : estates.splice(index, 1)[0];
  };

  const entries = pending.flatMap(({ step, ...entry }) => (step ? [{ ...entry, step }] : []));
  for (const entry of entries) {
    const { step, renamedFrom, discard } = entry;
    const estate = renamedFrom ? take(renamedFrom) : discard && take(step);
    if (estate && discard) discarded.push(estate);
    else if (estate) estates.push({ ...estate, names: [step, ...estate.names] });
    else if (renamedFrom && !findNamed(stored.steps, renamedFrom))
      object(entry, `renames ${renamedFrom}, but the stored query has no such step`);
    else if (discard && !findNamed([...stored.steps, ...plan.steps], step))
      object(entry, 'names it, but there is no such step');
  }

  const operations = plan.nodes.filter(isStateful);
  const estateOf = (name: string): Estate | undefined =>
    estates.findLast((estate) => isNamed(estate, name));
  const heirOf = (name: string): Stateful | undefined =>
    operations.find(({ step }) => sameName(step, name)) ??
    operations.find(({ step }) => estateOf(step)?.names.some((each) => sameName(each, name)));

  const carrying = entries.filter(({ set, keep, reset }) => set ?? keep ?? reset);
  for (const entry of carrying) {
    if (heirOf(entry.step) || discarded.some((estate) => isNamed(estate, entry.step))) continue;
    const lack = findNamed(plan.steps, entry.step) ? 'it keeps no state' : 'there is no such step';
    object(entry, `names it, but ${lack}`);
  }
  const heirs = operations.map((next) => ({
    next,
    old: estateOf(next.step)?.old,
    entries: carrying.filter(({ step }) => heirOf(step) === next),
  }));
  const orphans = estates.filter((estate) => !heirs.some(({ old }) => old === estate.old));
  return { heirs, orphans, discarded, objections };
}

function isNamed({ names }: Estate, name: string): boolean {
  return sameName(names[0], name);
}

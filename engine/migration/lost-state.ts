// Refuses a change under which a stored operator's state has nowhere to go, unless an entry discards it.
import { findNamed, sameName } from '../sql/columns.ts';
import { familyOf, type Matching } from './matching.ts';
import { changeOperator } from './operator-change.ts';
import { discardEntry, type MigrationContext } from './operator-migration.ts';
import type { Conflict } from './refusal.ts';
import {
  isRebuildable,
  operatorsOf,
  operatorTitle,
  type StoredOperator,
} from './stored-operators.ts';

export async function lostStateConflicts(
  context: MigrationContext,
  matching: Matching,
): Promise<Conflict[]> {
  const { stored, plan } = context;
  const lost = matching.stored.filter(
    (each) =>
      !each.discardedWith &&
      !matching.matches.some(({ old }) => old === each) &&
      !isRebuildable(each.node),
  );
  // A new step, or one that now has several operators, may be where the state was meant to go.
  const candidates = matching.matches.filter(
    ({ old, next: { step } }) =>
      !old && (!findNamed(stored.steps, step) || operatorsOf(plan, step).length > 1),
  );
  const takeSuccessor = async (old: StoredOperator): Promise<string | undefined> => {
    const alike = candidates.filter(
      ({ next }) => familyOf(next) === familyOf(old.node) && !sameName(next.step, old.names[0]),
    );
    for (const match of alike) {
      const { conflicts = [] } = (await changeOperator(context, { ...match, old })).migration ?? {};
      const fits =
        alike.length === 1 ? !conflicts.some(({ fix }) => fix?.discard) : !conflicts.length;
      if (fits) return candidates.splice(candidates.indexOf(match), 1)[0]?.next.step;
    }
    return undefined;
  };

  const conflicts: Conflict[] = [];
  for (const old of lost) {
    const [name] = old.names;
    const isAlone = operatorsOf(stored, old.node.step).length === 1;
    const place = `step ${isAlone ? name : operatorTitle(stored, old.node)}`;
    const lastResort = discardEntry(context, old);
    const hasState = operatorsOf(plan, name).length > 0;
    const rebuild = hasState ? ({ step: name, rebuild: true } as const) : undefined;
    const cause = `${whyLost(context, matching, old)}, and what it has stored would be lost`;
    const step = hasState ? undefined : await takeSuccessor(old);
    conflicts.push(
      step === undefined
        ? { place, cause, fix: lastResort, rebuild }
        : {
            place,
            cause: `${cause}. Rename it if it is now ${step}, or else discard it`,
            fix: { step, renamedFrom: name },
            lastResort,
          },
    );
  }
  return conflicts;
}

function whyLost(
  { stored, plan }: MigrationContext,
  { matches }: Matching,
  { node, names: [name] }: StoredOperator,
): string {
  const ofStep = matches.filter(({ next }) => sameName(next.step, name));
  if (ofStep.length === 0)
    return findNamed(plan.steps, name) ? 'it no longer keeps state' : 'it is gone';
  if (ofStep.every(({ old }) => old && old.node.step !== node.step))
    return 'another step takes its name';
  const [only, ...others] = ofStep;
  return only && others.length === 0 && operatorsOf(stored, node.step).length === 1
    ? `its operation changes from ${node.summary.operation} to ${only.next.summary.operation}`
    : 'the step no longer has this operator';
}

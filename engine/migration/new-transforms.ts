// A backfill sends stored rows through transforms again. One that was there when a row came has already
// applied `onError` to it, and must not report it twice. One that an edit made has to report it.
import type { Plan, StatefulOperation } from '../plan/plan.ts';
import type { OperatorChange } from './operator-change.ts';
import { identitiesOf } from './operator-identity.ts';

/** `stillNew` has the stored Plan's transforms that have not run on the stored rows either. */
export function findNewTransforms(
  stored: Plan,
  plan: Plan,
  operators: readonly OperatorChange[],
  stillNew: readonly string[] = [],
): string[] {
  const before = identitiesOf(stored, (node) => `${node.id} ${emitsOpenRows(node)}`);
  const after = identitiesOf(plan, (node) => {
    const change = operators.find((each) => each.node === node);
    return change?.rewrite ? undefined : `${change?.stored?.id} ${emitsOpenRows(node)}`;
  });
  const known = new Set(
    stored.nodes.filter(({ name }) => !stillNew.includes(name)).map(({ name }) => before.get(name)),
  );
  return plan.nodes
    .filter(({ kind, name }) => kind === 'transform' && !known.has(after.get(name)))
    .map(({ name }) => name);
}

/** An aggregate emits its open groups only if something reads them. */
function emitsOpenRows(node: StatefulOperation): boolean {
  return node.kind !== 'aggregate' || node.modes.some((mode) => mode !== 'append');
}

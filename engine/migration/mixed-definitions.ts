// Finds the kept state that was made of other rows or values than the new query gives it, for `weir plan`.
// Both specs are planned afresh, so that a difference between two releases' planners counts for nothing.
import type { Compiled } from '../plan/compile.ts';
import { isStateful, type Plan, type StatefulOperation } from '../plan/plan.ts';
import { ref } from '../plan/tree/make.ts';
import type { Rel } from '../plan/tree/nodes.ts';
import { Provenance, type RowFactor } from '../plan/tree/provenance.ts';
import { isOver, itemsOf } from '../plan/tree/walk.ts';
import { findNamed, foldName, sameName } from '../sql/columns.ts';
import type { Expression } from '../sql/syntax.ts';
import { conjunctsOf } from '../sql/tree.ts';
import type { Change } from './change.ts';
import type { OperatorChange } from './operator-change.ts';
import { isAmong } from './operator-migration.ts';
import { replan } from './replan.ts';
import { isRebuildable, isSinkCopy } from './stored-operators.ts';

/** What an operator's state is made of. */
interface Ingredients {
  readonly factors: readonly RowFactor[];
  /** Its keys and aggregates, or its stored columns. `key` is how the operator knows each. */
  readonly values: readonly { key: string; title: string; digest: string }[];
}

const HELD: Partial<Record<StatefulOperation['kind'], string>> = {
  aggregate: 'stored totals',
  deduplicate: 'seen keys',
  process: 'stored state',
};

/** The change, with a note on each operator whose state will mix two definitions. */
export async function withMixedDefinitions(
  stored: Plan,
  plan: Plan,
  change: Change,
): Promise<Change> {
  const isKept = ({ node, stored: old }: OperatorChange): boolean =>
    old !== undefined && !isRebuildable(node) && !isSinkCopy(node);
  if (!change.operators.some(isKept)) return change;
  const [before, after] = [await replan(stored), await replan(plan)];
  if (!before || !after) return change;

  const [ofOld, ofNew] = [ingredientsIn(before), ingredientsIn(after)];
  const pending = plan.spec.migrations.filter(({ id }) =>
    change.applies.some((each) => each.id === id),
  );
  const operators = change.operators.map((operator) => {
    const { node, stored: old, notes } = operator;
    const [was, is] = [old && ofOld(old), ofNew(node)];
    if (!isKept(operator) || !was || !is) return operator;
    const converted = pending
      .filter(({ step = '' }) => sameName(step.replace(/#.*/, ''), node.step))
      .flatMap(({ set = {}, reset = [] }) => [...Object.keys(set), ...reset])
      .map((name) => name.replace(/^.*\./, ''));
    const steps = [node.step, old?.step ?? ''];
    const causes = differences(was, is, steps, converted).join(', and ');
    if (!causes) return operator;
    const note = `${causes}, so its ${HELD[node.kind] ?? 'stored rows'} will mix two definitions. A rebuild corrects that`;
    return { ...operator, notes: [...notes, note] };
  });
  return { ...change, operators };
}

/** `steps` are the operator's own, now and before. `converted` are the columns that entries set or reset. */
function differences(
  old: Ingredients,
  next: Ingredients,
  steps: readonly string[],
  converted: readonly string[],
): string[] {
  const onlyIn = (own: Ingredients, other: Ingredients): RowFactor[] =>
    own.factors.filter(({ digest }) => !other.factors.some((each) => each.digest === digest));
  const [added, removed] = [onlyIn(next, old), onlyIn(old, next)];
  // What replaces a factor tells where the change is, under the names of the new query.
  const changed = [
    ...added,
    ...removed.filter(({ kind }) => !added.some((each) => each.kind === kind)),
  ]
    // The operator's own windows have rules of their own.
    .filter(({ kind, owner }) => kind !== 'windows' || !isAmong(steps, owner));
  const describe = ({ kind, owner }: RowFactor): string => {
    const isOwn = isAmong(steps, owner);
    if (kind === 'source') return `source ${owner} reads or decodes other records`;
    if (kind === 'operation' || kind === 'windows')
      return isOwn ? 'the SQL before it changes' : `step ${owner} changes`;
    return `a ${kind} changes${isOwn ? '' : ` in step ${owner}`}`;
  };
  // Another lookup also changes every condition and value that reads it.
  if (changed.some(({ kind }) => kind === 'lookup'))
    return [
      ...new Set(
        changed.filter(({ kind }) => kind === 'lookup' || kind === 'source').map(describe),
      ),
    ];

  const recomputed = next.values.filter(({ key, title, digest }) => {
    const stored = old.values.filter((each) => each.key === key);
    const isOther = stored.length > 0 && !stored.some((each) => each.digest === digest);
    return isOther && !isAmong(converted, title);
  });
  return [
    ...new Set([
      ...changed.map(describe),
      ...recomputed.map(({ title }) => `${title} is made of other values`),
    ]),
  ];
}

/** Gives undefined for an operator that this release no longer plans. */
function ingredientsIn({
  plan,
  definitions,
  plannedFor,
}: Compiled): (operator: StatefulOperation) => Ingredients | undefined {
  const provenance = new Provenance(definitions, plan.spec.tables);
  return ({ id, kind, step }) => {
    const operation = plan.nodes.filter(isStateful).find((each) => each.id === id);
    const planned = operation?.kind === kind && plannedFor.get(operation.name);
    if (!planned) return undefined;
    const { node } = planned;
    // What an operator stores of a changing input is backfilled, but for an as-of join's versions.
    const inputs = planned.inputs
      .filter(({ properties }) => !properties.changing || kind === 'asOfJoin')
      .map((input) => input.node);
    // A row that fails a condition on its own side of a join may not be stored.
    const conditions = conjunctsOf('condition' in node ? node.condition : null).filter((each) =>
      inputs.some(({ fields }) => isOver(each, fields)),
    );
    const factors = [
      ...inputs.flatMap((input) => provenance.factorsOf(input, step)),
      ...provenance.filtersOf(conditions, step),
    ];
    const columns = operation.inputs.flatMap((input) => input.columns);
    const values =
      kind === 'aggregate' || kind === 'deduplicate'
        ? groupedBy(node).map(({ title, expression }) => ({
            key: provenance.digestOf(expression, true),
            title,
            digest: provenance.digestOf(expression),
          }))
        : inputs
            .flatMap(({ fields }) => fields.filter(({ name }) => findNamed(columns, name)))
            .map((field) => ({
              key: foldName(field.name),
              title: field.name,
              digest: provenance.digestOf(ref(field)),
            }));
    return { factors, values };
  };
}

/** The keys and aggregates of a GROUP BY, or the keys of a DISTINCT. */
function groupedBy(node: Rel): { title: string; expression: Expression }[] {
  if (node.kind === 'distinct' && node.on)
    return node.on.map((expression) => ({ title: 'a key', expression }));
  if (node.kind !== 'aggregate')
    return itemsOf(node).map(({ field, expression }) => ({ title: field.name, expression }));
  return [...node.keys, ...node.calls].map(({ field, label, usedBy, expression }) => ({
    title: label ?? usedBy[0] ?? field.name,
    expression,
  }));
}

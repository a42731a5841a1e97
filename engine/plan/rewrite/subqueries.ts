// Turns the common forms of subquery into joins, which have better operators. The others stay `Apply`
// nodes, which are recomputed by the keys that they are correlated on.
import { anyOf, call, compare, integerConstant, isNotNull } from '../../sql/build.ts';
import type { Column } from '../../sql/columns.ts';
import type { Expression } from '../../sql/syntax.ts';
import { conjunctsOf } from '../../sql/tree.ts';
import { isRepeatable } from '../traits.ts';
import { aggregate, filter, join, project, ref } from '../tree/make.ts';
import type { Apply, Field, Filter, Item, Join, Rel } from '../tree/nodes.ts';
import { idOf, idsIn, isOver, mapInputs, outerIdsOf, readsStream } from '../tree/walk.ts';
import { asJoinToGroups } from './correlated-aggregates.ts';
import type { KeyOf } from './join-order.ts';

export type NewField = (column: Column) => Field;

export function decorrelate(root: Rel, newField: NewField, keyOf: KeyOf): Rel {
  const node = mapInputs(root, (input) => decorrelate(input, newField, keyOf));
  if (node.kind === 'apply') return asCrossJoin(node) ?? asJoinToGroups(node, keyOf) ?? node;
  if (node.kind !== 'filter') return node;
  return asSemiJoin(node, newField) ?? withCorrelationOnTop(node);
}

/** The conditions that are not correlated then belong to the subquery's input, which stores fewer rows. */
function withCorrelationOnTop({ inputs: [input], condition }: Filter): Rel {
  const conditions = conjunctsOf(condition);
  const own = conditions.filter((each) => isOver(each, input.fields));
  return filter(
    filter(input, own),
    conditions.filter((each) => !own.includes(each)),
  );
}

/** A scalar subquery that is not correlated, and has exactly one row. */
function asCrossJoin({ inputs: [input, subquery], test, result }: Apply): Rel | undefined {
  const [value] = subquery.fields;
  if (test.subquery_type !== 'SCALAR' || !value || !hasOneRow(subquery) || isCorrelated(subquery))
    return undefined;
  return join('INNER', input, project(subquery, [{ field: result, expression: ref(value) }]), []);
}

function hasOneRow(node: Rel): boolean {
  if (node.kind === 'project') return hasOneRow(node.inputs[0]);
  return node.kind === 'aggregate' && node.keys.length === 0;
}

/** `WHERE [NOT] EXISTS (...)` and `WHERE x [NOT] IN (...)`. */
function asSemiJoin({ inputs: [apply], condition }: Filter, newField: NewField): Rel | undefined {
  if (apply.kind !== 'apply' || apply.test.subquery_type === 'SCALAR') return undefined;
  const isNegated = condition.class === 'OPERATOR' && condition.type === 'OPERATOR_NOT';
  if (idOf((isNegated && condition.children[0]) || condition) !== apply.result.id) return undefined;
  const {
    inputs: [input, subquery],
    test,
  } = apply;
  const { rows, values, conditions } = pullUp(subquery) ?? {};
  if (!rows || !values || !conditions || !readsStream(input)) return undefined;
  if (!test.child) return join(isNegated ? 'ANTI' : 'SEMI', input, rows, conditions);

  const [value, ...others] = values;
  if (!value || others.length > 0 || !isRepeatable(test.child)) return undefined;
  const matches = compare(test.comparison_type, test.child, value);
  if (!isNegated) return pushDown(join('SEMI', input, rows, [matches, ...conditions]));
  if (conditions.length > 0) return undefined;

  // NOT IN is also false for every row once the subquery has a null, and for a null once it has any row.
  const count = (...args: Expression[]): Item => ({
    field: newField({ name: 'count', type: 'BIGINT' }),
    expression: call(args.length > 0 ? 'count' : 'count_star', ...args),
  });
  const [all, known] = [count(), count(value)];
  const counts = aggregate(rows, [], [all, known]);
  const flag = (name: string, other: Expression): Item => ({
    field: newField({ name, type: 'BOOLEAN' }),
    expression: compare('COMPARE_EQUAL', ref(all.field), other),
  });
  const [isEmpty, hasNoNull] = [
    flag('is empty', integerConstant(0)),
    flag('has no null', ref(known.field)),
  ];
  const passes = [ref(hasNoNull.field), anyOf([ref(isEmpty.field), isNotNull(test.child)])];
  return join(
    'INNER',
    join('ANTI', input, rows, [matches]),
    project(counts, [isEmpty, hasNoNull]),
    passes,
  );
}

/** A subquery as rows that are not correlated, its outputs over those, and its correlated conditions. */
function pullUp(
  subquery: Rel,
): { rows: Rel; values: Expression[]; conditions: Expression[] } | undefined {
  if (!isCorrelated(subquery))
    return { rows: subquery, values: subquery.fields.map(ref), conditions: [] };
  const [below] = subquery.kind === 'project' ? subquery.inputs : [];
  if (subquery.kind !== 'project' || below?.kind !== 'filter' || isCorrelated(below.inputs[0]))
    return undefined;
  const values = subquery.items.map(({ expression }) => expression);
  return { rows: below.inputs[0], values, conditions: conjunctsOf(below.condition) };
}

/** A semi join filters its left rows, so it can go before the inner joins that they take part in. */
function pushDown(semi: Join): Rel {
  const [top, right] = semi.inputs;
  const ids = idsIn(semi.condition ?? []).filter(
    (id) => !right.fields.some((field) => field.id === id),
  );
  const covers = (node: Rel): boolean =>
    readsStream(node) &&
    !isCorrelated(node) &&
    ids.every((id) => node.fields.some((field) => field.id === id));
  const isInnerJoin = (node: Rel): boolean =>
    node.kind === 'join' && node.type === 'INNER' && !node.isAsOf;
  const place = (node: Rel): Rel => {
    const isPassable = isInnerJoin(node) || (node.kind === 'filter' && isInnerJoin(node.inputs[0]));
    const target = isPassable ? node.inputs.find(covers) : undefined;
    if (target) return mapInputs(node, (input) => (input === target ? place(input) : input));
    return { ...semi, inputs: [node, right], fields: node.fields };
  };
  return place(top);
}

function isCorrelated(node: Rel): boolean {
  return outerIdsOf(node).length > 0;
}

// Moves WHERE's conditions into the joins that they belong to, and orders inner joins so that each
// has a condition. A join of streams can then shuffle by its equal keys and forget by its time bound.
import { allOf, anyOf } from '../../sql/build.ts';
import type { Expression } from '../../sql/syntax.ts';
import { conjunctsOf, expressionsIn, fingerprint } from '../../sql/tree.ts';
import { clockReadsIn, hasSubquery, isRepeatable, isVolatile } from '../traits.ts';
import { filter, join } from '../tree/make.ts';
import type { Field, Join, Rel } from '../tree/nodes.ts';
import { fieldIn, idsIn, isOver, mapInputs, outerIdsOf, readsStream } from '../tree/walk.ts';

/** The ids of a relation's primary key, if it has one. */
export type KeyOf = (rel: Rel) => readonly string[] | undefined;

export function orderJoins(node: Rel, keyOf: KeyOf, conditions: readonly Expression[] = []): Rel {
  if (node.kind === 'filter' && joinsStreams(node.inputs[0])) {
    // A filter can follow the clock row by row, where a join would be recomputed whole at each tick.
    const all = conjunctsOf(node.condition);
    const timed = all.filter((each) => clockReadsIn(each).length > 0);
    const others = all.filter((each) => !timed.includes(each));
    return filter(orderJoins(node.inputs[0], keyOf, [...others, ...conditions]), timed);
  }
  if (node.kind !== 'join' || !joinsStreams(node))
    return filter(
      mapInputs(node, (input) => orderJoins(input, keyOf)),
      conditions,
    );
  if (isInner(node)) return orderInnerJoins(node, keyOf, conditions);

  // An outer, semi or anti join keeps its left rows as they are, so conditions on those can go first.
  const [left, right] = node.inputs;
  const canGoFirst = ['LEFT', 'SEMI', 'ANTI'].includes(node.type) && joinsStreams(left);
  const first = conditions.filter((each) => canGoFirst && isMovable(each, left));
  const inputs = [orderJoins(left, keyOf, first), orderJoins(right, keyOf)] as const;
  return filter(
    { ...node, inputs },
    conditions.filter((each) => !first.includes(each)),
  );
}

function orderInnerJoins(root: Join, keyOf: KeyOf, filters: readonly Expression[]): Rel {
  const { relations, conditions: written } = flatten(root);
  const tables = relations.filter((rel) => keyOf(rel));
  const pending = new Set([...written, ...filters].flatMap((each) => withImplied(each, tables)));
  const take = (rel: Rel): Expression[] =>
    [...pending].filter((each) => isMovable(each, rel) && pending.delete(each));

  // A relation that is itself a join of streams takes the conditions that lie within it.
  const rest = relations.map((rel) => orderJoins(rel, keyOf, joinsStreams(rel) ? take(rel) : []));
  const isReady = (rel: Rel, joined?: Rel): boolean =>
    !rest.some((other) => other !== rel && other !== joined && refersTo(rel, other));
  let joined = rest.find((rel) => readsStream(rel) && isReady(rel)) ?? root.inputs[0];
  if (!rest.includes(joined)) return filter(root, filters);
  rest.splice(rest.indexOf(joined), 1);

  while (rest.length > 0) {
    const left = joined;
    const ready = rest.filter((rel) => isReady(rel, left));
    const linksOf = (rel: Rel): Expression[] =>
      [...pending].filter((each) => connects(each, left, rel));
    // A join on a table's primary key never multiplies rows, and with a filter it drops some.
    const byKey = ready.filter((rel) => {
      const linked = idsIn(linksOf(rel).filter(isEquality));
      return keyOf(rel)?.every((id) => linked.includes(id));
    });
    const next =
      byKey.find((rel) => [...pending].some((each) => isOver(each, rel.fields))) ??
      byKey[0] ??
      ready.find((rel) => refersTo(rel, left) || linksOf(rel).some(isEquality)) ??
      ready.find((rel) => linksOf(rel).length > 0) ??
      ready[0];
    if (!next) return filter(root, filters);
    rest.splice(rest.indexOf(next), 1);
    joined = join('INNER', left, next, take(join('INNER', left, next, [])));
  }
  return filter(joined, [...pending]);
}

function flatten(node: Rel): { relations: Rel[]; conditions: Expression[] } {
  if (node.kind !== 'join' || !isInner(node)) return { relations: [node], conditions: [] };
  const parts = node.inputs.map(flatten);
  return {
    relations: parts.flatMap(({ relations }) => relations),
    conditions: [...parts.flatMap(({ conditions }) => conditions), ...conjunctsOf(node.condition)],
  };
}

/**
 * An OR, after the conditions that it implies. `(a AND b) OR (a AND c)` implies `a`, which may be a join's
 * key. `(a AND b) OR (c AND d)` implies `a OR c`, which filters one of these tables if both read only that.
 */
function withImplied(condition: Expression, tables: readonly Rel[]): Expression[] {
  if (condition.class !== 'CONJUNCTION' || condition.type !== 'CONJUNCTION_OR') return [condition];
  const branches = condition.children.map(conjunctsOf);
  const isCommon = (factor: Expression): boolean =>
    !isVolatile(factor) &&
    branches.every((factors) => factors.some((each) => fingerprint(each) === fingerprint(factor)));
  const filters = tables.flatMap(({ fields }) => {
    const isOwn = (factor: Expression): boolean =>
      isPlainComparison(factor, fields) && !isCommon(factor);
    const own = branches.flatMap((factors) => allOf(factors.filter(isOwn)) ?? []);
    return own.length === branches.length && !isOver(condition, fields) ? [anyOf(own)] : [];
  });
  return [...(branches[0] ?? []).filter(isCommon), ...filters, condition];
}

/**
 * Whether it compares one of these fields with constants. Anything more could fail on a row that the rest
 * of its branch keeps out, and so could `text = 5`, which casts the column.
 */
function isPlainComparison(condition: Expression, fields: readonly Field[]): boolean {
  const isIn = condition.class === 'OPERATOR' && condition.type === 'COMPARE_IN';
  if (!isIn && condition.class !== 'COMPARISON' && condition.class !== 'BETWEEN') return false;
  const [, ...parts] = expressionsIn(condition);
  const [column, ...others] = parts.flatMap((part) => fieldIn(fields, part) ?? []);
  const constants = parts.filter((part) => !fieldIn(fields, part));
  if (!column || others.length > 0 || idsIn(constants).length > 0) return false;
  if (column.type === 'VARCHAR')
    return constants.every((part) => part.class === 'CONSTANT' && part.literal.kind === 'STRING');
  const mayHoldText = /\b(VARCHAR|JSON|VARIANT|ENUM)\b/.test(column.type);
  return !mayHoldText && isRepeatable(condition) && !hasSubquery(condition);
}

function isInner({ type, isAsOf }: Join): boolean {
  return type === 'INNER' && !isAsOf;
}

function joinsStreams(node: Rel): boolean {
  return node.kind === 'join' && (node.inputs.every(readsStream) || node.inputs.some(joinsStreams));
}

function isMovable(condition: Expression, rel: Rel): boolean {
  return !hasSubquery(condition) && !isVolatile(condition) && isOver(condition, rel.fields);
}

function connects(condition: Expression, left: Rel, right: Rel): boolean {
  const touches = ({ fields }: Rel): boolean =>
    idsIn(condition).some((id) => fields.some((field) => field.id === id));
  return touches(left) && touches(right) && isOver(condition, [...left.fields, ...right.fields]);
}

function isEquality(condition: Expression): boolean {
  return condition.class === 'COMPARISON' && condition.type === 'COMPARE_EQUAL';
}

/** Whether `rel` is a lateral table that names fields of `other`. */
function refersTo(rel: Rel, other: Rel): boolean {
  return outerIdsOf(rel).some((id) => other.fields.some((field) => field.id === id));
}

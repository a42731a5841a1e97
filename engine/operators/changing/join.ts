// Joins of changing relations.
//
// Stores both sides' rows by key, for as long as they exist, and no output.
// A pair's count is the product of its rows' counts, so it changes only if one of its rows does. A
// batch therefore joins each side's changed rows to the other side, and emits no pair that never was.
//
// Outer, semi and anti joins also give rows by themselves, according to whether they have a match.
// That can change only for a row that changes, or under a key at which the other side does. Such rows
// are tested against the other side as it was and as it is, and the difference is emitted.
import {
  type AliasedInput,
  filtersLeft,
  type IncrementalJoin,
  pairColumn,
  preservedSides,
} from '../../plan/plan.ts';
import { findNamed } from '../../sql/columns.ts';
import { isRowError } from '../../sql/exhaustion.ts';
import { quoteName } from '../../sql/quote.ts';
import { outputsOf } from '../join/sides.ts';
import { list, namesOf, type Operator, type ReduceContext } from '../operator.ts';
import { rejectFailingPairs, withoutFailingPairs } from './failures.ts';
import {
  AFTER,
  applyInput,
  BEFORE,
  countedTable,
  emitCounts,
  hashIn,
  identityOf,
  mapWeights,
  type Relation,
} from './z-set.ts';

type Sides<T> = readonly [left: T, right: T];

/** The names of the common tables that hold the rows of each side that a batch has to look at. */
const TOUCHED: Sides<string> = ['"#left rows"', '"#right rows"'];

export function incrementalJoinOperator(node: IncrementalJoin): Operator {
  const [left, right] = node.inputs;

  return {
    tables: [countedTable('left', left.carried), countedTable('right', right.carried)],

    map: (rows) => mapWeights(rows.index === 0 ? left : right, rows),

    async reduce(context) {
      const sides = [
        await applyInput(context, 'left', left, 0),
        await applyInput(context, 'right', right, 1),
      ] as const;
      if (!context.emitsWhole && !sides.some(({ changed }) => changed))
        return context.emitNothing();
      const countsSql = node.type === 'INNER' ? innerCounts : countsByMatch;
      const emit = (condition: string): Promise<void> =>
        emitCounts(context, node.columns, `(${countsSql({ ...node, condition }, context, sides)})`);
      try {
        await emit(node.condition);
      } catch (error) {
        if (!isRowError(error)) throw error;
        const failing = { aliases: [left.alias, right.alias], condition: node.condition } as const;
        await rejectFailingPairs(context, failing, ...sides);
        await emit(withoutFailingPairs(failing));
      }
    },
  };
}

/** A SELECT of the pairs to emit, with their counts. */
function innerCounts(
  node: IncrementalJoin,
  { emitsWhole }: ReduceContext,
  [left, right]: Sides<Relation>,
): string {
  if (emitsWhole) return pairsSql(node, left.all(), right.all());
  return unionOf([
    left.changed && pairsSql(node, left.changed, right.all(hashIn([left.changed]))),
    right.changed && pairsSql(node, left.unchanged(hashIn([right.changed])), right.changed),
  ]);
}

/** The same for an outer, semi or anti join. Each side's state is read once, into a common table. */
function countsByMatch(
  node: IncrementalJoin,
  { emitsWhole }: ReduceContext,
  sides: Sides<Relation>,
): string {
  const preserved = preservedSides(node.type);
  const touchedRows = (index: 0 | 1): string => {
    const [own, other] = [sides[index], sides[opposite(index)]];
    if (emitsWhole) return own.all();
    // If the other side's rows are tested for a match, that takes all of this side's rows for their keys.
    const isTouched = hashIn([other.changed, preserved[opposite(index)] && own.changed]);
    return (isTouched === undefined && own.changed) || own.all(isTouched);
  };
  const [left, right] = TOUCHED;
  const where = (rows: string, test: '=' | '<>'): string =>
    `(FROM ${rows} WHERE ${BEFORE} ${test} ${AFTER})`;
  const pairs = emitsWhole
    ? [pairsSql(node, left, right)]
    : [
        sides[0].changed && pairsSql(node, where(left, '<>'), right),
        sides[1].changed && pairsSql(node, where(left, '='), where(right, '<>')),
      ];
  const singles = ([0, 1] as const).map(
    (index) => preserved[index] && singlesSql(node, index, sides[opposite(index)]),
  );
  return `WITH ${left} AS (FROM ${touchedRows(0)}), ${right} AS (FROM ${touchedRows(1)})
    ${unionOf([...(filtersLeft(node.type) ? [] : pairs), ...singles])}`;
}

function pairsSql(node: IncrementalJoin, leftRows: string, rightRows: string): string {
  const [a, b] = node.inputs.map(({ alias }) => quoteName(alias));
  const outputs = node.inputs.flatMap((input) => outputsOf(node, input));
  const counts = [BEFORE, AFTER].map((count) => `${a}.${count} * ${b}.${count} AS ${count}`);
  return `SELECT ${list(outputs, counts)} FROM ${leftRows} AS ${a} JOIN ${rightRows} AS ${b} ON ${node.condition}`;
}

/** A SELECT of one side's rows that have no match, or in a semi join of those that have one. */
function singlesSql(node: IncrementalJoin, index: 0 | 1, other: Relation): string {
  const input = node.inputs[index];
  const [own, others] = [quoteName(input.alias), quoteName(node.inputs[opposite(index)].alias)];
  const tested = (counts: string, isPresent: string): string => `
    SELECT ${list(outputsOf(node, input), counts)} FROM (FROM ${TOUCHED[index]} WHERE ${isPresent}) AS ${own}
    ${node.type === 'SEMI' ? 'SEMI' : 'ANTI'} JOIN (FROM ${TOUCHED[opposite(index)]} WHERE ${isPresent}) AS ${others}
    ON ${node.condition}`;
  if (!other.changed) return tested(`${own}.${BEFORE}, ${own}.${AFTER}`, 'true');

  const columns = outputColumnsOf(node, input);
  const sums = [BEFORE, AFTER].map((count) => `sum(${count})::BIGINT AS ${count}`);
  return `
    SELECT ${list(namesOf(columns), sums)} FROM (
      ${tested(`${own}.${BEFORE}, 0 AS ${AFTER}`, `${BEFORE} > 0`)}
      UNION ALL ${tested(`0, ${own}.${AFTER}`, `${AFTER} > 0`)})
    GROUP BY ${list(identityOf(columns)) || '()'}`;
}

function outputColumnsOf(
  { columns }: IncrementalJoin,
  { alias, carried }: AliasedInput,
): IncrementalJoin['columns'] {
  return carried.flatMap(({ name }) => findNamed(columns, pairColumn(alias, name)) ?? []);
}

/** By name, so that a row with no match has nulls for the other side. */
function unionOf(selects: readonly (string | false | undefined)[]): string {
  return selects.filter(Boolean).join(' UNION ALL BY NAME ');
}

function opposite(index: 0 | 1): 0 | 1 {
  return index === 0 ? 1 : 0;
}

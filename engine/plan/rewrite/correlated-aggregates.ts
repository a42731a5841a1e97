// A correlated count, sum or average over changing tables becomes a LEFT JOIN to the same aggregate,
// grouped by the correlated columns. That stores a few numbers for each key in place of all its rows,
// and a batch then costs nothing for the rows that it does not change.
import { coalesce, integerConstant } from '../../sql/build.ts';
import type { Expression } from '../../sql/syntax.ts';
import { conjunctsOf } from '../../sql/tree.ts';
import { isExactNumber } from '../../sql/types.ts';
import { hasSubquery, isRepeatable } from '../traits.ts';
import { aggregate, join, kept, project, ref } from '../tree/make.ts';
import type { Apply, Field, Item, Rel } from '../tree/nodes.ts';
import { fieldIn, outerIdsOf, readsStream, relsIn, substitute } from '../tree/walk.ts';
import type { KeyOf } from './join-order.ts';

const COUNTS = ['count', 'count_star'];

/** Undefined if the subquery has any other form. */
export function asJoinToGroups(apply: Apply, keyOf: KeyOf): Rel | undefined {
  const [outer, subquery] = apply.inputs;
  if (apply.test.subquery_type !== 'SCALAR' || subquery.kind !== 'project') return undefined;
  const [[totals], [value]] = [subquery.inputs, subquery.items];
  if (totals.kind !== 'aggregate' || totals.keys.length > 0) return undefined;
  const [matching] = totals.inputs;
  if (matching.kind !== 'filter' || !value || !readsStream(outer)) return undefined;
  const [rows] = matching.inputs;
  const conditions = conjunctsOf(matching.condition);
  const keys = conditions.flatMap((each) => correlatedColumn(each, outer, rows) ?? []);
  const applies =
    keys.length === conditions.length &&
    outerIdsOf(rows).length === 0 &&
    relsIn(rows).every((node) => node.kind !== 'scan' || keyOf(node)) &&
    totals.calls.every((call) => isLinearCall(call, rows)) &&
    isRepeatable(value.expression) &&
    !hasSubquery(value.expression);
  if (!applies) return undefined;

  // A key with no rows has no group. Its sum is null anyway, but its count has to be 0.
  const expression = substitute(value.expression, (id) => {
    const count = totals.calls.find((call) => call.field.id === id && isCount(call.expression));
    return count && coalesce(ref(count.field), integerConstant(0));
  });
  const groups = aggregate(rows, [...new Set(keys)].map(kept), totals.calls);
  return project(join('LEFT', outer, groups, conditions), [
    ...outer.fields.map(kept),
    { field: apply.result, expression },
  ]);
}

/** The subquery's column in `inner = outer`. With a cast between them, a row could match several groups. */
function correlatedColumn(condition: Expression, outer: Rel, rows: Rel): Field | undefined {
  if (condition.class !== 'COMPARISON' || condition.type !== 'COMPARE_EQUAL') return undefined;
  const columnOf = ({ fields }: Rel): Field | undefined =>
    fieldIn(fields, condition.left) ?? fieldIn(fields, condition.right);
  const inner = columnOf(rows);
  return inner?.type === columnOf(outer)?.type ? inner : undefined;
}

/** Its argument has to be a column, since an expression could fail for a key that no outer row asks for. */
function isLinearCall({ expression: call }: Item, { fields }: Rel): boolean {
  if (call.class !== 'FUNCTION' || call.distinct || call.filter) return false;
  const columns = call.arguments.map(({ expression }) => fieldIn(fields, expression));
  if (call.order_bys.orders.length > 0 || columns.includes(undefined)) return false;
  const isSum = ['sum', 'avg'].includes(call.function_name);
  return isCount(call) || (isSum && isExactNumber(columns[0]?.type ?? ''));
}

function isCount(call: Expression): boolean {
  return call.class === 'FUNCTION' && COUNTS.includes(call.function_name);
}

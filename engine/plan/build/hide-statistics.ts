// A retraction has to fail an expression exactly if its insert did. But DuckDB simplifies expressions by
// their columns' minimum and maximum: in a batch whose ids are all low, `text::INTEGER > 0 OR id < 100`
// is just true, and in another batch the same row fails the cast. `try(column)` is the column without
// its statistics, so expressions with branches read changing rows through that.
import { tried } from '../../sql/build.ts';
import type { Expression } from '../../sql/syntax.ts';
import { expressionsIn, rewrite } from '../../sql/tree.ts';
import { idOf } from '../tree/walk.ts';
import { INPUT } from './fragment.ts';

export function hideStatistics(expression: Expression): Expression {
  if (!expressionsIn(expression).some(hasBranches)) return expression;
  return rewrite(expression, (node) => (isInputColumn(node) ? tried(node) : undefined));
}

/** The AND at the top of a condition needs none, since a row that fails is left out as a false one is. */
export function hideStatisticsInCondition(condition: Expression): Expression {
  return condition.class === 'CONJUNCTION' && condition.type === 'CONJUNCTION_AND'
    ? { ...condition, children: condition.children.map(hideStatisticsInCondition) }
    : hideStatistics(condition);
}

function hasBranches(node: Expression): boolean {
  const isIf = node.class === 'FUNCTION' && node.function_name === 'if';
  return node.class === 'CONJUNCTION' || node.class === 'CASE' || isIf;
}

function isInputColumn(node: Expression): boolean {
  return node.class === 'COLUMN_REF' && (node.column_names[0] === INPUT || !!idOf(node));
}

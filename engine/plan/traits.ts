// What some kinds of expression do that planning has to allow for.
import type { Expression } from '../sql/syntax.ts';
import { expressionsIn, isExpression, isTable, nodesIn } from '../sql/tree.ts';

const VOLATILE = ['random', 'uuid', 'uuidv4', 'uuidv7', 'gen_random_uuid'];

/** Whether working it out twice for one row can give two values. */
export function isVolatile(syntax: object): boolean {
  return nodesIn(syntax)
    .filter(isExpression)
    .some((node) => node.class === 'FUNCTION' && VOLATILE.includes(node.function_name));
}

/** A collation makes values equal that have different hashes, and so different state. */
export function isCollated(tree: object): boolean {
  return nodesIn(tree).some((node) => isExpression(node) && node.class === 'COLLATE');
}

export function hasSubquery(expression: Expression): boolean {
  return expressionsIn(expression).some((node) => node.class === 'SUBQUERY');
}

/** Whether TRY can go around it. DuckDB counts `error()` as volatile. */
export function canBeTried(expression: Expression): boolean {
  const raises = expressionsIn(expression).some((node) => nameOf(node) === 'error');
  return !raises && !hasSubquery(expression) && !isVolatile(expression);
}

export function isUnnest(expression: Expression): boolean {
  return expression.class === 'FUNCTION' && ['unnest', 'unlist'].includes(expression.function_name);
}

const NOW = ['now', 'current_timestamp', 'get_current_timestamp', 'transaction_timestamp'];
const TODAY = ['current_date', 'today'];
const OTHER_CLOCKS = [
  'ago',
  'current_time',
  'get_current_time',
  'localtime',
  'localtimestamp',
  'current_localtime',
  'current_localtimestamp',
];

/** Whether it gives the same value for a row in every batch. A table can be refreshed in between. */
export function isRepeatable(syntax: object): boolean {
  const readsTable = nodesIn(syntax).some((node) => isTable(node) && node.type === 'BASE_TABLE');
  return !readsTable && !isVolatile(syntax) && clockReadsIn(syntax).length === 0;
}

export function clockReadsIn(syntax: object): Expression[] {
  // With one argument, `age` counts from today.
  const isAge = (node: Expression): boolean =>
    node.class === 'FUNCTION' && node.function_name === 'age' && node.arguments.length === 1;
  return nodesIn(syntax)
    .filter(isExpression)
    .filter(
      (node) => isNow(node) || isToday(node) || isAge(node) || OTHER_CLOCKS.includes(nameOf(node)),
    );
}

export function isNow(expression: Expression): boolean {
  return NOW.includes(nameOf(expression));
}

export function isToday(expression: Expression): boolean {
  return TODAY.includes(nameOf(expression));
}

/** A name that binding left as it was, such as `current_date`, is a call without brackets. */
function nameOf(node: Expression): string {
  if (node.class === 'COLUMN_REF') return node.column_names.join('.').toLowerCase();
  return node.class === 'FUNCTION' ? node.function_name : '';
}

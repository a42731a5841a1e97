// Which way a value can move as its row is updated, and so whether a condition that holds can stop holding.
import type { Expression } from '../sql/syntax.ts';
import { childrenOf, isExpression } from '../sql/tree.ts';
import { clockReadsIn, isNow, isToday, isVolatile } from './traits.ts';
import type { Field } from './tree/nodes.ts';
import { fieldIn, idOf, idsIn } from './tree/walk.ts';

/** A value that rises never falls. For a condition, it never goes from true to false. */
export type Trend = 'fixed' | 'rises' | 'falls' | 'varies';

/** By the field's id. A field that is not there is fixed. */
export type Trends = ReadonlyMap<string, Trend>;

const OPPOSITE = { fixed: 'fixed', rises: 'falls', falls: 'rises', varies: 'varies' } as const;

const words = (text: string): string[] => text.split(' ');
const RISING = words('count count_star count_if countif approx_count_distinct max bool_or');
const FALLING = words('min bool_and');
/** Functions that keep the order of each argument. */
const MONOTONIC = words('+ floor ceil round epoch epoch_ms epoch_us');

/** The trend of a value that moves with each of these. */
export function together(trends: readonly Trend[]): Trend {
  const [first = 'fixed', other] = new Set(trends.filter((trend) => trend !== 'fixed'));
  return other ? 'varies' : first;
}

export function trendOf(expression: Expression, trends: Trends): Trend {
  const of = (part: Expression): Trend => trendOf(part, trends);
  const difference = (a: Expression, b: Expression): Trend => together([of(a), OPPOSITE[of(b)]]);
  const id = idOf(expression);
  if (id) return trends.get(id) ?? 'fixed';
  if (isNow(expression) || isToday(expression)) return 'rises';
  if (isFixed(expression, trends)) return 'fixed';
  if (expression.class === 'CONJUNCTION') return together(expression.children.map(of));
  if (expression.class === 'OPERATOR') {
    const operand = together(expression.children.map(of));
    if (expression.type === 'OPERATOR_NOT') return OPPOSITE[operand];
    // A value that moves one way may start as null, but never goes back to it.
    if (expression.type === 'OPERATOR_IS_NOT_NULL' && operand !== 'varies') return 'rises';
  }
  if (expression.class === 'COMPARISON') {
    const { type, left, right } = expression;
    if (type.startsWith('COMPARE_GREATERTHAN')) return difference(left, right);
    if (type.startsWith('COMPARE_LESSTHAN')) return difference(right, left);
  }
  if (expression.class === 'CAST') {
    const type = expression.type_expr.class === 'TYPE' ? expression.type_expr.type_name : '';
    if (/^(\w*int(eger)?|double|float|decimal)$/i.test(type)) return of(expression.child);
  }
  if (expression.class !== 'FUNCTION') return 'varies';
  const { function_name: name } = expression;
  const parts = expression.arguments.map((each) => each.expression);
  const [first, second] = parts;
  if (MONOTONIC.includes(name)) return together(parts.map(of));
  if (!first || !second) return 'varies';
  if (name === '-') return difference(first, second);
  if (['*', '/', '//'].includes(name) && isUnsignedConstant(second)) return of(first);
  return name === '*' && isUnsignedConstant(first) ? of(second) : 'varies';
}

export function isFixed(syntax: object, trends: Trends): boolean {
  const moves = (id: string): boolean => (trends.get(id) ?? 'fixed') !== 'fixed';
  return !idsIn(syntax).some(moves) && !isVolatile(syntax) && clockReadsIn(syntax).length === 0;
}

/** The trend of an aggregate call, as rows with these fields are added to its group. */
export function trendOfCall(call: Expression, fields: readonly Field[]): Trend {
  if (call.class !== 'FUNCTION') return 'varies';
  const argument = call.arguments[0]?.expression;
  if (RISING.includes(call.function_name)) return 'rises';
  if (FALLING.includes(call.function_name)) return 'falls';
  const addsUp = call.function_name === 'sum' && argument && isNeverNegative(argument, fields);
  return addsUp ? 'rises' : 'varies';
}

function isNeverNegative(value: Expression, fields: readonly Field[]): boolean {
  const holds = (part: Expression): boolean => isNeverNegative(part, fields);
  switch (value.class) {
    case 'CONSTANT':
      return isUnsignedConstant(value);
    case 'COLUMN_REF':
      return /^(U[A-Z]*INT(EGER)?|BOOLEAN)$/.test(fieldIn(fields, value)?.type ?? '');
    case 'COMPARISON':
    case 'BETWEEN':
    case 'CONJUNCTION':
      return true;
    case 'CAST':
      return holds(value.child);
    case 'CASE':
      return resultsOf(value).every(holds);
    case 'FUNCTION': {
      const parts = value.arguments.map((each) => each.expression);
      if (value.function_name === 'greatest') return parts.some(isUnsignedConstant);
      if (value.function_name === 'if') return parts.slice(1).every(holds);
      if (['+', '*'].includes(value.function_name)) return parts.every(holds);
      return words('abs len length strlen').includes(value.function_name);
    }
    default:
      return false;
  }
}

/** The expressions after each THEN, and after ELSE. */
function resultsOf(syntax: object): Expression[] {
  const condition = 'when_expr' in syntax ? syntax.when_expr : undefined;
  return childrenOf(syntax)
    .filter((child) => child !== condition)
    .flatMap((child) => (isExpression(child) ? [child] : resultsOf(child)));
}

/** A number that is not below zero, or null. */
function isUnsignedConstant(value: Expression): boolean {
  if (value.class !== 'CONSTANT' || value.literal.kind === 'STRING') return false;
  return !value.literal.text?.startsWith('-');
}

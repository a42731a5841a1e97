// SQL that turns a value into its column's type only when nothing is lost. DuckDB's own casts
// round 1.7 to 2, drop a decimal's last digits, and read 01/02/26 as a day of the year 1.
import { INSTANT } from '../../sql/columns.ts';
import { quoteName, quoteText } from '../../sql/quote.ts';
import { isFloat, isInteger, scaleOf } from '../../sql/types.ts';
import { indexOfName } from './names.ts';
import { type Shape, typeOf } from './shapes.ts';
import {
  dateFromText,
  instantFromText,
  instantFromTime,
  type TimeRules,
} from './time-conversion.ts';

/** Makes a scalar of type `to` from one of type `from`. Null when it does not fit. */
export type ScalarConversion = (value: string, from: string, to: string) => string;

export interface Conversion {
  /** SQL for the converted value. Evaluate it only where `mismatch` is false. */
  readonly value: string;
  /** SQL that is true if the input does not fit the type. It is never null. */
  readonly mismatch: string;
}

export function convert(
  input: string,
  from: Shape,
  to: Shape,
  scalar: ScalarConversion,
): Conversion {
  // The input's length makes a distinct name for each level of nesting, so no lambda shadows
  // another.
  const item = `item${input.length}`;
  const each = (list: string, body: string): string =>
    `list_transform(${list}, lambda ${item}: ${body})`;
  const any = (list: string, body: string): string =>
    `coalesce(list_contains(${each(list, body)}, true), false)`;

  if (to.kind === 'scalar') {
    const value =
      from.kind === 'scalar'
        ? scalar(input, from.type, to.type)
        : scalar(`to_json(${input})`, 'JSON', to.type);
    return { value, mismatch: `(${input} IS NOT NULL AND ${value} IS NULL)` };
  }
  if (to.kind === 'list' && from.kind === 'list') {
    const inner = convert(item, from.item, to.item, scalar);
    const wrongLength = to.length ? `coalesce(len(${input}) <> ${to.length}, false)` : 'false';
    return {
      value: each(input, inner.value),
      mismatch: `(${wrongLength} OR ${any(input, inner.mismatch)})`,
    };
  }
  if (to.kind === 'map' && from.kind === 'map') {
    const entries = `map_entries(${input})`;
    const key = convert(`${item}.key`, from.key, to.key, scalar);
    const value = convert(`${item}.value`, from.value, to.value, scalar);
    const keysLost = `list_unique(${each(entries, key.value)}) <> cardinality(${input})`;
    return {
      value: `map_from_entries(${each(entries, `{key: ${key.value}, value: ${value.value}}`)})`,
      mismatch: `(coalesce(${keysLost}, false) OR ${any(entries, value.mismatch)})`,
    };
  }
  if (to.kind === 'struct' && from.kind === 'struct') {
    const names = from.fields.map((field) => field.name);
    const fields = to.fields.map(({ name, shape }) => {
      const found = from.fields[indexOfName(names, name)];
      const inner = found
        ? convert(fieldIn(input, found.name), found.shape, shape, scalar)
        : { value: nullOf(shape), mismatch: 'false' };
      return { value: `${quoteName(name)} := ${inner.value}`, mismatch: inner.mismatch };
    });
    const packed = `struct_pack(${fields.map((field) => field.value).join(', ')})`;
    return {
      value: `CASE WHEN ${input} IS NOT NULL THEN ${packed} END`,
      mismatch: `(${fields.map((field) => field.mismatch).join(' OR ')})`,
    };
  }
  return { value: nullOf(to), mismatch: `(${input} IS NOT NULL)` };
}

export function fieldIn(struct: string, name: string): string {
  return `struct_extract(${struct}, ${quoteText(name)})`;
}

export function nullOf(shape: Shape): string {
  return `NULL::${typeOf(shape)}`;
}

export function losslessCast(rules: TimeRules): ScalarConversion {
  return (value, from, to) => {
    if (from === to) return value;
    if (to === INSTANT && /^(TIMESTAMP|DATE)/.test(from)) return instantFromTime(value, from);
    if (isInteger(from) && isInteger(to)) return `try_cast(${value} AS ${to})`;
    if (to === 'DATE' && from.startsWith('TIMESTAMP')) {
      return `CASE WHEN ${value}::DATE = ${value} THEN ${value}::DATE END`;
    }
    if (to === 'JSON' && from !== 'VARCHAR') return `to_json(${value})`;
    if (from === 'BLOB' && to === 'VARCHAR') return `try(decode(${value}))`;
    const text = from === 'VARCHAR' ? value : `${value}::VARCHAR`;
    return fromText(text, to, rules);
  };
}

/** Accepts standard spellings only. `normalize` turns others into these. */
function fromText(text: string, type: string, rules: TimeRules): string {
  const cast = `try_cast(${text} AS ${type})`;
  const castWhen = (condition: string): string => `CASE WHEN ${condition} THEN ${cast} END`;
  const matches = (pattern: string): string => `regexp_full_match(${text}, '${pattern}')`;
  const scale = scaleOf(type);

  if (type === 'VARCHAR') return text;
  if (isInteger(type)) {
    return `coalesce(${plainInteger(text, type)}, ${castWhen(matches('[+-]?[0-9]+(\\.0*)?'))})`;
  }
  if (scale !== undefined) return castWhen(matches(`[+-]?[0-9]+(\\.[0-9]{0,${scale}}0*)?`));
  if (isFloat(type)) {
    const named = matches('(?i)[+-]?(nan|inf|infinity)');
    return castWhen(`(isfinite(${cast}) AND NOT contains(${text}, '_')) OR ${named}`);
  }
  if (type === INSTANT) return instantFromText(text, rules);
  if (type === 'DATE') return dateFromText(text, rules.timestampFormat);
  if (type === 'BLOB') {
    return `CASE WHEN ${matches(BASE64)} THEN from_base64(${text}) END`;
  }
  return cast;
}

const BASE64 = '([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?';

/** Casts text that is an integer spelled just as DuckDB would print it. Null for any other text. */
function plainInteger(text: string, type: string): string {
  const cast = `try_cast(${text} AS ${type})`;
  return `CASE WHEN ${cast}::VARCHAR = ${text} THEN ${cast} END`;
}

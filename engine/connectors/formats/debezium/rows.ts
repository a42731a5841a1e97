// The readers of an event's `before` and `after`, for one schema of Kafka Connect or for none. The
// commonest encoded values are read in place. Any other is rewritten as plain JSON (values.ts).
import { INSTANT } from '../../../sql/columns.ts';
import { hasFraction, isFloat, isNumber } from '../../../sql/types.ts';
import { BadRecord, MAX_NESTING } from '../decoding.ts';
import type { ChunkBuilder, Column } from '../json-decoder/chunk.ts';
import { calling, type Code, noneUsual, unless, type ValueReader } from '../json-decoder/code.ts';
import {
  exactCode,
  exactTypeOf,
  MAX_EXACT_POWER,
  POWERS_OF_TEN,
  setFloat,
} from '../json-decoder/numbers.ts';
import { FieldReader, ObjectReader } from '../json-decoder/object-reader.ts';
import {
  type Input,
  nextSpecial,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  skipValue,
  UNUSUAL,
  wordOf,
} from '../json-decoder/syntax.ts';
import { dateCode, epochCode } from '../json-decoder/times.ts';
import { named, type ValueEncoding, valueReader } from '../json-decoder/value-readers.ts';
import { parseJson, printJson } from '../json.ts';
import { typeOf } from '../shapes.ts';
import { isPattern } from '../time-conversion.ts';
import {
  fieldSchema,
  isPlaceholder,
  isTemporal,
  logicalTypeOf,
  type MaybeSchema,
  plainValue,
} from './values.ts';

export interface RowReaders {
  readonly after: ObjectReader;
  /** Those of `after`'s fields that are the primary key. */
  readonly newKey: readonly FieldReader[];
  /** Reads only the primary key. */
  readonly before: ObjectReader;
  /** `after` adds the name of each column whose unchanged value Debezium left out. */
  readonly unavailable: string[];
}

export function rowReaders(chunk: ChunkBuilder, schema: MaybeSchema): RowReaders {
  const columns = chunk.columns.filter(({ target }) => !target.metadata);
  const readerOf = (column: Column, part: string): ValueReader =>
    valueReader(
      column,
      chunk,
      encodingOf(fieldSchema(fieldSchema(schema, part), column.target.name)),
    );
  const unavailable: string[] = [];
  const after = columns.map((column) => {
    const reader = unlessUnavailable(readerOf(column, 'after'), column, unavailable);
    return new FieldReader(column.target.name, reader);
  });
  const before = columns
    .filter(({ target }) => target.isKey)
    .map((column) => new FieldReader(column.target.name, readerOf(column, 'before')));
  return {
    after: new ObjectReader(after),
    newKey: after.filter((_, index) => columns[index]?.target.isKey),
    before: new ObjectReader(before),
    unavailable,
  };
}

function unlessUnavailable(
  { usual, unusual }: ValueReader,
  { target, vector }: Column,
  unavailable: string[],
): ValueReader {
  const isPlaceholderAt: Code = (bind) => {
    const openings = PLACEHOLDER_OPENINGS.map((word) => `view.getInt32(at, true) === ${word}`);
    const mayBe = [`bytes[at] !== ${QUOTE}`, ...openings.slice(0, STRING_OPENINGS)].join(' || ');
    return `(${mayBe}) && ${bind(hasPlaceholder)}(input, at)`;
  };
  return {
    // No number or time is spelled like a placeholder.
    usual: vector.kind === 'fixed' ? usual : unless(isPlaceholderAt, usual),
    unusual(input, at, index) {
      if (!hasPlaceholder(input, at)) return unusual(input, at, index);
      unavailable.push(target.name);
      return skipValue(input, at);
    },
  };
}

/** A placeholder's first bytes. Those past `STRING_OPENINGS` only ever start a list's first item. */
const PLACEHOLDER_OPENINGS = ['"__d', '"X19', '"{\\"', '"b68', '95,9', '95, '].map(wordOf);
const STRING_OPENINGS = 3;
const MAX_PLACEHOLDER_BYTES = 1024;

function hasPlaceholder(input: Input, start: number): boolean {
  const { bytes, view } = input;
  const isNested = bytes[start] === OPEN_ARRAY || bytes[start] === OPEN_OBJECT;
  const word = view.getInt32(isNested ? skipSpace(bytes, start + 1) : start, true);
  const end = PLACEHOLDER_OPENINGS.includes(word) ? skipValue(input, start) : start;
  if (end <= start || end - start > MAX_PLACEHOLDER_BYTES) return false;
  return isPlaceholder(parseJson(bytes.toString('utf8', start, end)));
}

function encodingOf(schema: MaybeSchema): ValueEncoding {
  return {
    usual: (column, plain) => usualCode(column, schema, plain),
    toPlain(json, { target }) {
      const { name, shape } = target;
      if (!schema && hasFraction(typeOf(shape)) && isAmbiguousNumber(json)) {
        throw new BadRecord(
          `${name}: ${json} may be a number or a decimal in base64; set value.converter.schemas.enable=true in Debezium, or declare the column as VARCHAR and cast it`,
        );
      }
      const value = parseJson(json);
      // This throws for a value that is too deep to be rewritten.
      if (json.length > MAX_NESTING) named(name, () => printJson(value));
      const plain = plainValue(value, schema, target);
      return named(name, () => printJson(plain));
    },
    within(step) {
      if (typeof step !== 'string') return encodingOf(fieldSchema(schema, step.field));
      return encodingOf(step === 'item' ? schema?.items : schema?.values);
    },
  };
}

/**
 * Whether a string is both a number and base64, as "1e10" and "+123" are. Digits alone do not count,
 * since `decimal.handling.mode=string` sends those. It never sends a plus sign or an exponent.
 */
function isAmbiguousNumber(json: string): boolean {
  return json.length % 4 === '""'.length && /^"(\+\d+|\+?\d+e\+?\d+)"$/i.test(json);
}

/** The days from 1970 to the years 1 and 9999. */
const DAYS = { scale: 0, min: -719_162n, max: 2_932_896n };

function usualCode(column: Column, schema: MaybeSchema, plain: Code): Code {
  const { target } = column;
  const type = typeOf(target.shape);
  const logicalType = logicalTypeOf(schema);
  const hasPattern = isPattern(target.timestampFormat);
  if (logicalType === 'Decimal') return decimalCode(column, Number(schema?.scale));
  if (isTemporal(logicalType) && !isNumber(type)) {
    if (hasPattern) return noneUsual;
    if (logicalType === 'Date' && type === 'DATE') return unquoted(exactCode(column, DAYS));
    // These are local times.
    const scale = ['MicroTimestamp', 'Timestamp'].indexOf(logicalType) * 3;
    const isCount = scale >= 0 && type === INSTANT && target.timeZone === 'UTC';
    return isCount ? unquoted(epochCode(column, scale)) : noneUsual;
  }
  if (type === 'JSON' || schema?.items || logicalType === 'VariableScaleDecimal') return noneUsual;
  if (type === 'DATE') return dateCode(column, true);
  // Only a float's code reads an exponent, and so could take base64 for a number.
  if (schema || !isFloat(type)) return plain;
  return unless((bind) => `bytes[at] === ${QUOTE} && ${bind(hasLetter)}(input, at)`, plain);
}

function unquoted(code: Code): Code {
  return unless(() => `bytes[at] === ${QUOTE}`, code);
}

const LETTER_A = 0x41;

/** `start` is a string's opening quote. */
function hasLetter({ bytes, view }: Input, start: number): boolean {
  const close = nextSpecial(view, start + 1);
  for (let at = start; at < close; at++) if ((bytes[at] ?? 0) >= LETTER_A) return true;
  return false;
}

const BASE64_DIGITS = Int8Array.from({ length: 256 }, (_, byte) =>
  'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'.indexOf(
    String.fromCharCode(byte),
  ),
);
const POWERS_OF_TWO = Float64Array.from({ length: 49 }, (_, power) => 2 ** power);
const EQUALS = 0x3d;

/** For a decimal of Kafka Connect that has at most six bytes, and so is exact in a DOUBLE. */
function decimalCode({ target, vector }: Column, scale: number): Code {
  const type = typeOf(target.shape);
  const exact = exactTypeOf(type, vector.width);
  const factor = POWERS_OF_TEN[exact ? exact.scale - scale : scale];
  if (!factor || (!exact && (!isFloat(type) || scale > MAX_EXACT_POWER))) return noneUsual;
  const least = Math.max(Number(exact?.min), Number.MIN_SAFE_INTEGER);
  const most = Math.min(Number(exact?.max), Number.MAX_SAFE_INTEGER);

  return calling(({ bytes }, start, index) => {
    if (bytes[start] !== QUOTE) return UNUSUAL;
    let at = start + 1;
    let value = 0;
    for (let digit; (digit = BASE64_DIGITS[bytes[at] ?? 0] ?? -1) >= 0; at++)
      value = value * 64 + digit;
    const padding = bytes[at] !== EQUALS ? 0 : bytes[at + 1] !== EQUALS ? 1 : 2;
    const length = (at += padding) - start - 1;
    if ((length !== 4 && length !== 8) || bytes[at] !== QUOTE) return UNUSUAL;
    value /= 1 << (2 * padding);
    if (!Number.isInteger(value)) return UNUSUAL;
    const range = POWERS_OF_TWO[length * 6 - padding * 8] ?? NaN;
    if (value >= range / 2) value -= range;

    if (!exact) return setFloat(vector, index, value / factor) ? at + 1 : UNUSUAL;
    value *= factor;
    if (value < least || value > most) return UNUSUAL;
    vector.setInteger(index, value);
    return at + 1;
  });
}

// Builds the code that reads a column's values, from its type. A value in a usual spelling goes
// straight into the vector. Any other is normalized and left for DuckDB to convert (conversion.ts),
// which alone decides whether a value fits.
import { INSTANT } from '../../../sql/columns.ts';
import { isFloat } from '../../../sql/types.ts';
import { BadRecord, describeMismatch, MAX_NESTING } from '../decoding.ts';
import { unquote } from '../json.ts';
import { normalize } from '../normalize.ts';
import { typeOf } from '../shapes.ts';
import type { ChunkBuilder, Column } from './chunk.ts';
import { calling, type Code, compileValue, noneUsual, type ValueReader } from './code.ts';
import { nestedReader, type PathStep } from './nested.ts';
import { exactCode, exactTypeOf, floatCode, storeInteger } from './numbers.ts';
import { base64Reader, jsonReader, textCode, UNUSED_TEXT, uuidReader } from './strings.ts';
import {
  FAILED,
  inputOfText,
  QUOTE,
  type Read,
  skipValue,
  TRUE_WORD,
  FALS_WORD,
} from './syntax.ts';
import { dateCode, instantCode } from './times.ts';

/** How values are written where they are not plain JSON, as in CSV or in Debezium's events. */
export interface ValueEncoding {
  /** The code for a scalar's usual spellings, given that for plain JSON. */
  usual(column: Column, plain: Code): Code;
  /** Any value as plain JSON. May throw `BadRecord`. */
  toPlain(json: string, column: Column): string;
  /** The encoding of a part of a nested value. Without one, the part is plain JSON. */
  within?(step: PathStep): ValueEncoding;
}

export function valueReader(
  column: Column,
  chunk: ChunkBuilder,
  encoding?: ValueEncoding,
): ValueReader {
  const { shape } = column.target;
  const partReader = (part: Column, step: PathStep): ValueReader =>
    step === 'key' ? keyReader(part, chunk) : valueReader(part, chunk, encoding?.within?.(step));
  const plain =
    shape.kind === 'scalar'
      ? scalarCode(column, shape.type, chunk)
      : calling(nestedReader(column, shape, chunk, partReader));
  if (!encoding) return { usual: plain, unusual: unusualReader(chunk, deferring(column, chunk)) };

  let readPlain: Read | undefined;
  return {
    usual: shape.kind === 'scalar' ? encoding.usual(column, plain) : plain,
    unusual: unusualReader(chunk, (json, index) => {
      readPlain ??= compileValue(valueReader(column, chunk));
      return readPlain(inputOfText(encoding.toPlain(json, column)), 0, index) >= 0;
    }),
  };
}

function scalarCode(column: Column, type: string, chunk: ChunkBuilder): Code {
  const { vector, isStored } = column;
  if (type === 'VARCHAR') return isStored ? textCode(vector) : UNUSED_TEXT;
  if (type === 'JSON') return isStored ? calling(jsonReader(vector)) : UNUSED_TEXT;
  if (type === 'BLOB') return calling(base64Reader(vector));
  if (type === 'UUID') return calling(uuidReader(vector));
  if (type === 'BOOLEAN') return booleanCode(column);
  if (isFloat(type)) return floatCode(column);
  if (type === 'DATE') return dateCode(column, false);
  if (type === INSTANT) return instantCode(column, chunk);
  const exact = exactTypeOf(type, vector.width);
  return exact ? exactCode(column, exact) : noneUsual;
}

function booleanCode(column: Column): Code {
  return (bind) => `
    const word = view.getInt32(at, true);
    const isFalse = bytes[at + 4] === ${'e'.charCodeAt(0)} && word === ${FALS_WORD};
    if (word !== ${TRUE_WORD} && !isFalse) break unusual;
    const value = isFalse ? 0 : 1;
    at += 5 - value;
    ${storeInteger(column, bind)}`;
}

/** A map's key is a string whatever its type. It is not normalized, so that no two become one. */
function keyReader(column: Column, chunk: ChunkBuilder): ValueReader {
  const { shape } = column.target;
  const isPlain = shape.kind === 'scalar' && shape.type !== 'JSON';
  return {
    usual: isPlain ? scalarCode(column, shape.type, chunk) : noneUsual,
    unusual: unusualReader(chunk, (json, index) => {
      if (shape.kind !== 'scalar') throw new BadRecord(describeMismatch(column.target, json));
      chunk.defer(column, index, json, String);
      return true;
    }),
  };
}

/** Takes a value as JSON text. Throws `BadRecord`, or returns false having set the chunk's error. */
type Take = (json: string, index: number) => boolean;

function unusualReader(chunk: ChunkBuilder, take: Take): Read {
  return (input, at, index) => {
    const end = skipValue(input, at);
    try {
      return end >= 0 && take(input.bytes.toString('utf8', at, end), index) ? end : FAILED;
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      return chunk.fail(error.message);
    }
  };
}

function deferring(column: Column, chunk: ChunkBuilder): Take {
  const { target } = column;
  const { name, shape, timestampFormat } = target;
  const type = typeOf(shape);
  const normalized = (json: string): string => {
    const text = json.charCodeAt(0) === QUOTE ? unquote(json) : json;
    const standard = named(name, () => normalize(text, type, { timestampFormat }));
    return standard === text ? json : JSON.stringify(standard);
  };
  return (json, index) => {
    // Any value that is not too deep is usual for these types.
    if (type === 'VARCHAR' || type === 'JSON')
      throw new BadRecord(`${name}: nested deeper than the limit of ${MAX_NESTING} levels`);
    if (shape.kind !== 'scalar') throw new BadRecord(describeMismatch(target, json));
    chunk.defer(column, index, json, normalized);
    return true;
  };
}

/** Puts the column's name before the message of any `BadRecord` that `work` throws. */
export function named<T>(column: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof BadRecord) error.message = `${column}: ${error.message}`;
    throw error;
  }
}

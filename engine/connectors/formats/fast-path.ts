// The fast path for CSV, text and Parquet is one INSERT, in which DuckDB reads a whole file. Its SQL
// raises an error at the first value that it might misread. A failed statement inserts nothing, so
// the caller falls back to the slow path, which checks each record.
import { messageOf } from '../../errors.ts';
import { quoteText } from '../../sql/quote.ts';
import type { ReadTarget } from '../source.ts';
import type { ColumnExpression } from './columnwise.ts';
import { convert, losslessCast, nullOf, type ScalarConversion } from './conversion.ts';
import { MAX_RECORD_BYTES, type Metadata, metadataText, type Target } from './decoding.ts';
import { isJson } from './json.ts';
import { asText, type Shape, TEXT, typeOf } from './shapes.ts';

/** DuckDB lets a record of up to twice its limit through. */
export const FAST_RECORD_BYTES = MAX_RECORD_BYTES / 2;

export const FALL_BACK = `error('a record needs the slow path')`;

/** SQL for a value as the file has it, before it is cast. */
export interface Input {
  readonly sql: string;
  readonly shape: Shape;
}

/** Where a column's value comes from, when the record does not hold it. */
export function metadataInput(target: Target, metadata: Metadata): Input | undefined {
  const text = metadataText(target, metadata);
  if (text === undefined) return undefined;
  if (target.shape.kind === 'scalar' || !isJson(text)) return { sql: quoteText(text), shape: TEXT };
  const shape = asText(target.shape);
  return { sql: `try_cast(${quoteText(text)}::JSON AS ${typeOf(shape)})`, shape };
}

/** As `losslessCast`, but also null for rare spellings whose SQL is slow to plan. */
export function fastCast(target: Target): ScalarConversion {
  return losslessCast({ ...target, fast: true });
}

export function valueOrFallBack(
  target: Target,
  input: Input | undefined,
  scalar: ScalarConversion = fastCast(target),
): string {
  if (!input) return target.required ? FALL_BACK : nullOf(target.shape);
  const { value, mismatch } = convert(input.sql, input.shape, target.shape, scalar);
  if (target.shape.kind !== 'scalar')
    return `CASE WHEN ${mismatch} THEN ${FALL_BACK} ELSE ${value} END`;
  if (target.required) return `coalesce(${value}, ${FALL_BACK})`;
  if (value === input.sql) return value;
  return `coalesce(${value}, CASE WHEN ${input.sql} IS NOT NULL THEN ${FALL_BACK} END)`;
}

/** What `sql` makes of the input, for `Columnwise`. */
export function expressionOver(
  { sql: input, shape }: Input,
  sql: (input: Input) => string,
): ColumnExpression {
  return { input, inputType: typeOf(shape), sql: (each) => sql({ sql: each, shape }) };
}

/** How many rows the SELECT inserted, or undefined if the input needs the slow path. */
export async function tryInsert(into: ReadTarget, select: string): Promise<number | undefined> {
  try {
    return await into.connection.run(`INSERT INTO ${into.rows} ${select}`);
  } catch (error) {
    if (/^(Invalid Input|Conversion|Out of Range) Error/.test(messageOf(error))) return undefined;
    throw error;
  }
}

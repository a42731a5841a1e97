// Parquet has types of its own. Columns are found by name and converted without loss, as text is.
import { messageOf } from '../../errors.ts';
import { type Column, INSTANT } from '../../sql/columns.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteText } from '../../sql/quote.ts';
import { scalarsOf, shapeOf, withScalars } from '../../sql/shape.ts';
import { instantOfLocal } from '../../sql/time.ts';
import type { ReadCounts, ReadTarget } from '../source.ts';
import { Columnwise } from './columnwise.ts';
import { convert, losslessCast, nullOf, type ScalarConversion } from './conversion.ts';
import { type Decoding, describeMismatch, type Metadata, type Target } from './decoding.ts';
import {
  expressionOver,
  type Input,
  metadataInput,
  tryInsert,
  valueOrFallBack,
} from './fast-path.ts';
import { indexOfName } from './names.ts';
import { decodedShapeOf } from './shapes.ts';

interface ParquetRows {
  readonly path: string;
  /** What to call the file in a bad record's position. */
  readonly name: string;
  readonly start: number;
  readonly end: number;
  readonly metadata: Metadata;
}

export interface RowGroup {
  readonly rows: number;
  /** An estimate of their size once decoded. */
  readonly bytes: number;
}

/** DuckDB takes any path for a glob. */
function quotePath(path: string): string {
  return quoteText(path.replace(/[*?[]/g, '[$&]'));
}

export function readParquet(path: string, int96As = 'timestamp'): string {
  return `read_parquet(${quotePath(path)}, hive_partitioning = false, int96_as = '${int96As}')`;
}

export async function parquetColumns(path: string, connection: Connection): Promise<Column[]> {
  return connection.describe(`FROM ${readParquet(path)}`);
}

/** Spark, Hive and Impala write instants as INT96, which DuckDB reads as timestamps without a zone. */
const INT96 = 'INT96';

/** The file's columns, with `INT96` as the type of each part that is stored so. */
async function storedColumns(path: string, connection: Connection): Promise<Column[]> {
  const columns = await parquetColumns(path, connection);
  if (!columns.some(({ type }) => scalarsOf(shapeOf(type)).includes('TIMESTAMP'))) return columns;
  // The INT96 parts are those whose type changes with the option int96_as.
  const others = await connection.describe(`FROM ${readParquet(path, 'timestamp_ns')}`);
  return columns.map(({ name, type }, index) => {
    const parts = scalarsOf(shapeOf(others[index]?.type ?? type));
    return {
      name,
      type: withScalars(shapeOf(type), (part) => (part === parts.shift() ? part : INT96)),
    };
  });
}

function conversionFor(target: Target): ScalarConversion {
  const scalar = losslessCast(target);
  return (value, from, to) => {
    if (from !== INT96) return scalar(value, from, to);
    return to === INSTANT ? instantOfLocal(value, 'UTC') : scalar(value, 'TIMESTAMP', to);
  };
}

/** The names of the scalar columns that the statistics show to be always null. */
export async function emptyColumnsOf(path: string, connection: Connection): Promise<Set<string>> {
  const rows = await connection.rows(
    `SELECT path_in_schema AS name FROM parquet_metadata(${quotePath(path)})
     GROUP BY name HAVING bool_and(stats_null_count IS NOT DISTINCT FROM num_values)`,
  );
  return new Set(rows.map(({ name }) => String(name)));
}

export async function rowGroupsOf(path: string, connection: Connection): Promise<RowGroup[]> {
  // Dictionary encoding makes long values look small, so the length of the maximum value counts
  // too.
  const groups = await connection.rows(
    `SELECT any_value(row_group_num_rows) AS rows,
       sum(greatest(total_uncompressed_size, num_values * greatest(8, strlen(stats_max_value)))) AS bytes
     FROM parquet_metadata(${quotePath(path)}) GROUP BY row_group_id ORDER BY row_group_id`,
  );
  return groups.map(({ rows, bytes }) => ({ rows: Number(rows), bytes: Number(bytes) }));
}

/** What is wrong with the file, if the error comes from its content and not from the machine. */
export function parquetDamage(error: unknown): string | undefined {
  const message = messageOf(error);
  if (!/^(Invalid|Invalid Input|Not implemented|Conversion) Error/.test(message)) return undefined;
  return `cannot be read as Parquet: ${message.split('\n')[0]}`;
}

export async function insertParquet(
  part: ParquetRows,
  decoding: Decoding,
  into: ReadTarget,
): Promise<ReadCounts> {
  const columns = await storedColumns(part.path, into.connection);
  const names = columns.map((column) => column.name);
  const stored = columns.map(({ name, type }) => ({ name, shape: decodedShapeOf(type) }));
  decoding.missingColumns?.noteFile(part.name, stored, decoding.fields);
  const inputOf = (target: Target): Input | undefined => {
    if (target.metadata === '_offset') return { sql: '(n + 1)', shape: decodedShapeOf('BIGINT') };
    if (target.metadata) return metadataInput(target, part.metadata);
    const index = indexOfName(names, target.name);
    const column = stored[index];
    return column && { sql: `c${index}`, shape: column.shape };
  };
  const aliases = names.map((_, index) => `c${index}`).join(', ');
  const input = `(SELECT ${aliases}, file_row_number AS n FROM ${readParquet(part.path)} AS file(${aliases})
    WHERE file_row_number >= ${part.start} AND file_row_number < ${part.end})`;

  const values = decoding.targets.map((target) => {
    const value = (from?: Input): string => valueOrFallBack(target, from, conversionFor(target));
    const from = inputOf(target);
    return from ? expressionOver(from, value) : value();
  });
  const columnwise = new Columnwise(values.length, part.end - part.start);
  const allRows = await tryInsert(into, columnwise.select(values, input));
  if (allRows !== undefined) return { rows: allRows, badRecords: 0 };

  const hint = decoding.spec.schema ? '' : '; that type came from other files, so add a schema';
  const checked = decoding.targets.map((target) => checkedColumn(target, inputOf(target), hint));
  const error = `CASE ${checked.map(({ when }) => when).join(' ')} END`;
  const record = names.map((name, index) => `${quoteText(name)}, c${index}`).join(', ');
  // This reads the most columns, so it goes first: damage has to show before anything is appended.
  const badRecords = await into.connection.run(
    `INSERT INTO ${into.badRecords}
     SELECT ${quoteText(`${part.name}, row `)} || (n + 1), json_object(${record}), ${error} AS why
     FROM ${input} WHERE why IS NOT NULL`,
  );
  const rows = await into.connection.run(
    `INSERT INTO ${into.rows} SELECT ${checked.map(({ value }) => value).join(', ')}
     FROM ${input} WHERE ${error} IS NULL`,
  );
  return { rows, badRecords };
}

/** The column's value, and the WHEN clauses that say what is wrong with it. */
function checkedColumn(
  target: Target,
  input: Input | undefined,
  hint: string,
): { value: string; when: string } {
  const { value, mismatch } = input
    ? convert(input.sql, input.shape, target.shape, conversionFor(target))
    : { value: nullOf(target.shape), mismatch: 'false' };
  const [before = '', after = ''] = describeMismatch(target, '\0').split('\0');
  const shown = `left(to_json(${input?.sql ?? 'NULL'}), 80)`;
  const missing = `WHEN ${value} IS NULL THEN ${quoteText(describeMismatch(target, undefined))}`;
  return {
    value,
    when: `WHEN ${mismatch} THEN concat(${quoteText(before)}, ${shown}, ${quoteText(after + hint)})
      ${target.required ? missing : ''}`,
  };
}

// How DuckDB is asked to read JSON Lines.
import { quoteText } from '../../sql/quote.ts';
import { type Field, typeOf } from './shapes.ts';

/** A file that DuckDB may read as it is. */
export interface BulkFile {
  readonly path: string;
  readonly bytes: number;
}

/** The arguments that all readers of JSON Lines share. DuckDB buffers twice `maxRecordBytes`. */
export function jsonLinesArguments(path: string, maxRecordBytes: number): string {
  return `${quoteText(path)}, format = 'newline_delimited', compression = 'uncompressed',
    hive_partitioning = false, maximum_object_size = ${Math.max(maxRecordBytes, 2 ** 16)}`;
}

/**
 * A SELECT of each line as `json`, and of its `fields` as the struct `record`, with numbers as they
 * were written. DuckDB keeps them so only when it is asked for a decimal, hence the extra field.
 */
export function selectRecords(
  path: string,
  maxRecordBytes: number,
  fields: readonly Field[],
): string {
  const structure = JSON.stringify(
    Object.fromEntries([
      ...fields.map(({ name, shape }) => [name, typeOf(shape)]),
      ['weir keeps digits', 'DECIMAL(38, 0)'],
    ]),
  );
  return `SELECT json, from_json(json, ${quoteText(structure)}) AS record
    FROM read_json_objects(${jsonLinesArguments(path, maxRecordBytes)})`;
}

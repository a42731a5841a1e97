// CSV and lines of text on the fast path.
import { quoteText } from '../../sql/quote.ts';
import { isNumber } from '../../sql/types.ts';
import type { ReadTarget } from '../source.ts';
import { Columnwise } from './columnwise.ts';
import type { ScalarConversion } from './conversion.ts';
import type { CsvDialect } from './csv-layout.ts';
import type { Decoding, Metadata } from './decoding.ts';
import {
  expressionOver,
  FAST_RECORD_BYTES,
  FALL_BACK,
  metadataInput,
  fastCast,
  tryInsert,
  valueOrFallBack,
} from './fast-path.ts';
import type { BulkFile } from './spool.ts';
import type { DecimalSeparator } from './normalize.ts';
import { holdsText, TEXT } from './shapes.ts';

export interface CsvFile extends BulkFile {
  readonly hasHeader: boolean;
}

export function fitsFastPath({ spaced, forSpreadsheets, width, nullValue }: CsvDialect): boolean {
  // With a `nullstr` set, DuckDB skips the empty lines of a file of one column.
  return !spaced && !forSpreadsheets && (width > 1 || nullValue === '');
}

export async function insertCsv(
  file: CsvFile,
  dialect: CsvDialect,
  decoding: Decoding,
  metadata: Metadata,
  into: ReadTarget,
): Promise<number | undefined> {
  const values = decoding.targets.map((target) => {
    if (target.metadata) return valueOrFallBack(target, metadataInput(target, metadata));
    const index = dialect.indexes[decoding.fields.indexOf(target)] ?? -1;
    const scalar = withSeparator(dialect.decimalSeparator, fastCast(target));
    const sql = holdsText(target.shape) ? `c${index}` : `value${index}`;
    if (index < 0) return valueOrFallBack(target, undefined);
    return expressionOver({ sql, shape: TEXT }, (input) => valueOrFallBack(target, input, scalar));
  });
  const names = Array.from({ length: dialect.width }, (_, index) => `c${index}`);
  const nullValue = quoteText(dialect.nullValue);
  const options = `delim = ${quoteText(dialect.delimiter)}, quote = '"', escape = '"',
    nullstr = ${nullValue}, allow_quoted_nulls = false`;
  // In a column that is not text, an empty field and the null value are null even when quoted.
  const nonText = [
    ...new Set(dialect.indexes.filter((index, at) => index >= 0 && !dialect.areText?.[at])),
  ].map(
    (index) =>
      `CASE WHEN c${index} <> ''${dialect.nullValue && ` AND c${index} <> ${nullValue}`} THEN c${index} END AS value${index}`,
  );
  const columnwise = await Columnwise.forLines(dialect.width, file);
  const rows = `(
    SELECT ${['*', ...nonText].join(', ')} FROM ${readCsv(file, names, options)}
    WHERE ${isRecord(names, dialect, columnwise)})`;
  return tryInsert(into, columnwise.select(values, rows));
}

/**
 * A condition that drops blank rows, and falls back on a row that the slow path might read
 * differently.
 */
function isRecord(names: readonly string[], dialect: CsvDialect, columnwise: Columnwise): string {
  const { escape = '"', nullValue, keepsBlankRows, width } = dialect;
  const any = (sql: (name: string) => string): string =>
    columnwise.any(names.map((input) => ({ input, inputType: 'VARCHAR', sql })));
  // DuckDB has rules of its own for spaces before a quote, for escapes, and for empty lines.
  const padded = any((name) => `(starts_with(${name}, ' ') AND contains(${name}, '"'))`);
  const escaped =
    escape === '"' ? 'false' : any((name) => `contains(${name}, ${quoteText(escape)})`);
  const allNull = width === 1 ? FALL_BACK : keepsBlankRows || nullValue !== '';
  return `CASE
    WHEN ${padded} OR ${escaped} THEN ${FALL_BACK}
    WHEN ${any((name) => `${name} >= '!'`)} THEN true
    WHEN ${any((name) => `trim(${name}, ' \t') <> ''`)} THEN true
    WHEN coalesce(${names.join(', ')}) IS NULL THEN ${allNull}
    ELSE ${FALL_BACK}
  END`;
}

export function insertLines(
  file: BulkFile,
  decoding: Decoding,
  metadata: Metadata,
  into: ReadTarget,
): Promise<number | undefined> {
  const line = { sql: `coalesce(c0, '')`, shape: TEXT };
  const values = decoding.targets.map((target) =>
    valueOrFallBack(target, target.metadata ? metadataInput(target, metadata) : line),
  );
  // read_csv needs a delimiter, so it gets an unlikely one. A line that has it falls back.
  const options = `delim = '\x1f\x1e\x1d\x1c', quote = '', escape = ''`;
  const input = readCsv({ ...file, hasHeader: false }, ['c0'], options);
  return tryInsert(into, `SELECT ${values.join(', ')} FROM ${input}`);
}

function readCsv(file: CsvFile, names: readonly string[], options: string): string {
  const lineBytes = Math.min(Math.max(file.bytes + 16, 2 ** 16), FAST_RECORD_BYTES / 4);
  return `read_csv(${quoteText(file.path)}, ${options}, header = ${file.hasHeader},
    columns = {${names.map((name) => `${name}: 'VARCHAR'`).join(', ')}},
    auto_detect = false, strict_mode = true, compression = 'uncompressed', hive_partitioning = false,
    max_line_size = ${lineBytes}, buffer_size = ${lineBytes * 4})`;
}

function withSeparator(separator: DecimalSeparator, scalar: ScalarConversion): ScalarConversion {
  return (text, from, to) => {
    if (to === 'JSON') return 'NULL::JSON';
    if (!isNumber(to) || separator === '.' || separator === 'probably .') {
      return scalar(text, from, to);
    }
    const usual = separator === ',' ? `replace(${text}, ',', '.')` : text;
    return `CASE WHEN NOT contains(${text}, '.') THEN ${scalar(usual, from, to)} END`;
  };
}

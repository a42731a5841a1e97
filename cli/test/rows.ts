// Reads expected and actual rows with a source's decoder, into the sink's column types, so that two
// spellings of one value compare as equal.
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { ConnectorContext } from '../../engine/connectors/context.ts';
import { readFiles } from '../../engine/connectors/file/source/table.ts';
import { parseCsv } from '../../engine/connectors/formats/csv-fields.ts';
import { type Decoding, decodingOf } from '../../engine/connectors/formats/decoding.ts';
import { rowAsJson } from '../../engine/connectors/formats/encode-values.ts';
import { textOf as decodeText } from '../../engine/connectors/formats/encodings.ts';
import { isDecodable } from '../../engine/connectors/formats/json-decoder/vector.ts';
import { isJson } from '../../engine/connectors/formats/json.ts';
import { layoutOf } from '../../engine/connectors/formats/layout.ts';
import { indexOfName } from '../../engine/connectors/formats/names.ts';
import { decodedShapeOf } from '../../engine/connectors/formats/shapes.ts';
import { jsonValues } from '../../engine/connectors/formats/splitters.ts';
import { BAD_RECORD_COLUMNS } from '../../engine/connectors/source.ts';
import { invalidSpec } from '../../engine/errors.ts';
import { type Column, columnDefinitions } from '../../engine/sql/columns.ts';
import type { Connection } from '../../engine/sql/database.ts';
import { quoteName } from '../../engine/sql/quote.ts';
import { formatOf } from '../formats.ts';

/** Maps each column's name to its JSON member, `"name":value`. */
export type Row = ReadonlyMap<string, string>;

export function textOf(row: Row, columns: readonly Column[]): string {
  return `{${columns.map(({ name }) => row.get(name)).join()}}`;
}

export interface Expected {
  readonly rows: readonly Row[];
  /** The columns that the files mention. */
  readonly names: ReadonlySet<string>;
  /** Unknown columns and values of the wrong type, which no output could match. */
  readonly problems: readonly string[];
}

export class RowReader {
  readonly #connection: Connection;
  readonly #context: ConnectorContext;
  readonly #columns: readonly Column[];

  constructor(connection: Connection, context: ConnectorContext, columns: readonly Column[]) {
    this.#connection = connection;
    this.#context = context;
    this.#columns = columns.map((column) =>
      isDecodable(decodedShapeOf(column.type)) ? column : { ...column, type: 'JSON' },
    );
  }

  async written(files: readonly string[]): Promise<Row[]> {
    const { rows, misfits } = await this.#read(files.map((file) => [file, this.#decoding('json')]));
    if (misfits[0]) throw new Error(`output could not be read back: ${misfits[0].message}`);
    return rows;
  }

  async expected(files: readonly string[]): Promise<Expected> {
    const known = this.#columns.map(({ name }) => name);
    const names = new Set<string>();
    const problems: string[] = [];
    const readable: [string, Decoding][] = [];
    for (const file of files) {
      if (formatOf(file) === 'parquet' || /\.(gz|zst)$/i.test(file))
        throw invalidSpec(
          `--expect: ${file} is not plain text. Use JSON Lines, a JSON array or CSV`,
        );
      const text = decodeText(await readFile(file), 'utf-8')?.trim();
      if (text === undefined)
        throw invalidSpec(`--expect: the encoding of ${file} is not UTF-8. Save it as UTF-8`);
      if (text === '') continue;
      const format = formatOf(file) ?? (/^[[{]/.test(text) ? 'json' : 'csv');
      const decoding = this.#decoding(format);
      readable.push([resolve(file), decoding]);
      for (const name of format === 'csv' ? headerOf(text, decoding) : fieldsOf(text)) {
        const column = known[indexOfName(known, name)];
        if (column) names.add(column);
        else
          problems.push(
            `${file} has a column ${name}, and the output has only ${known.join(', ')}`,
          );
      }
    }
    const { rows, misfits } = await this.#read(readable);
    const broken = misfits.find(({ isBroken }) => isBroken);
    if (broken) throw invalidSpec(`--expect: ${broken.message}`);
    return { rows, names, problems: [...problems, ...misfits.map(({ message }) => message)] };
  }

  #decoding(format: Decoding['spec']['format']): Decoding {
    return decodingOf({ format }, this.#columns, { sampled: true });
  }

  async #read(
    files: readonly [string, Decoding][],
  ): Promise<{ rows: Row[]; misfits: { message: string; isBroken: boolean }[] }> {
    const connection = this.#connection;
    await connection.run(`CREATE OR REPLACE TABLE sample (${columnDefinitions(this.#columns)})`);
    const misfits = [];
    for (const [file, decoding] of files) {
      await connection.run(`CREATE OR REPLACE TABLE bad (${BAD_RECORD_COLUMNS})`);
      await readFiles(
        file,
        decoding,
        { connection, rows: 'sample', badRecords: 'bad' },
        this.#context,
      );
      for (const { position, record, error } of await connection.rows('FROM bad')) {
        const isBroken = decoding.spec.format === 'json' && !isJson(String(record));
        misfits.push({ message: `${String(position)}: ${String(error)}`, isBroken });
      }
    }
    const members = this.#columns.map(
      (column) => `${rowAsJson([column])}[2:-2] AS ${quoteName(column.name)}`,
    );
    const rows = await connection.rows(`SELECT ${members.join(', ')} FROM sample`);
    return {
      rows: rows.map(
        (row) => new Map(Object.entries(row).map(([name, text]) => [name, String(text)])),
      ),
      misfits,
    };
  }
}

function headerOf(text: string, decoding: Decoding): string[] {
  const bytes = Buffer.from(text);
  const layout = layoutOf(bytes, true, decoding);
  const [header, delimiter] =
    layout.kind === 'csv'
      ? [bytes.toString('utf8', layout.headerStart, layout.bodyStart), layout.dialect.delimiter]
      : [text.trim().replace(/[\r\n][^]*/, ''), ','];
  return parseCsv(header.trim(), { delimiter })
    .fields.map((name) => name.trim())
    .filter(Boolean);
}

function fieldsOf(text: string): Set<string> {
  const bytes = Buffer.from(text);
  const names = new Set<string>();
  for (let start = 0, end = 0; end >= 0; start = end) {
    start = jsonValues.skipGap(bytes, start);
    end = jsonValues.end(bytes, start, true);
    const record = bytes.toString('utf8', start, end);
    if (record.startsWith('{') && isJson(record))
      for (const name of Object.keys(JSON.parse(record))) names.add(name);
  }
  return names;
}

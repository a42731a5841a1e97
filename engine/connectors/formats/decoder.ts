// Decodes a source's text records. JSON goes to the decoder in json-decoder/. DuckDB reads a whole file
// of CSV or text in one statement, which is the fast path. Where that fails, each record's fields go
// to the same decoder, as an object of strings.
import { isNumber } from '../../sql/types.ts';
import type { ReadCounts, ReadTarget } from '../source.ts';
import { csvTexts } from './csv-layout.ts';
import { tombstoneRow } from './debezium/tombstone.ts';
import { BadRecord, type Decoding, MAX_RECORD_BYTES, type Metadata } from './decoding.ts';
import { decodeText } from './encodings.ts';
import { type CsvFile, fitsFastPath, insertCsv, insertLines } from './fast-csv.ts';
import { JsonDecoder, type Place, type RecordWriter } from './json-decoder/json-decoder.ts';
import { named } from './json-decoder/value-readers.ts';
import type { Layout } from './layout.ts';
import { type DecimalSeparator, normalize } from './normalize.ts';
import { TEXT } from './shapes.ts';
import { CR, LF, withoutLineEnd } from './splitters.ts';

const OVERSIZED_EXCERPT_BYTES = 1024;

export class Decoder {
  readonly decoding: Decoding;
  readonly #json: JsonDecoder;
  /** For each field, the JSON before its value, such as `"id":`. */
  readonly #keys: readonly string[];
  #lastLayout: Layout | undefined;

  /** With `fieldsAreText`, records come as fields, and not as JSON. */
  constructor(decoding: Decoding, fieldsAreText = decoding.spec.format !== 'json') {
    this.decoding = decoding;
    this.#json = new JsonDecoder(decoding, fieldsAreText);
    this.#keys = decoding.fields.map(({ name }) => `${JSON.stringify(name)}:`);
  }

  /** Files with the same key may be concatenated for `insertFast`. Undefined if it cannot read them. */
  fastKey(layout: Layout): string | undefined {
    if (layout.newline !== LF) return undefined;
    if (layout.kind !== 'csv') return layout.kind === 'text' ? 'text' : undefined;
    return fitsFastPath(layout.dialect) ? JSON.stringify(layout.dialect) : undefined;
  }

  /**
   * Inserts all rows of a UTF-8 file of CSV or text, and returns their count. Returns undefined,
   * having inserted nothing, if the file has to be read record by record.
   */
  async insertFast(
    file: CsvFile,
    layout: Layout,
    metadata: Metadata,
    into: ReadTarget,
  ): Promise<number | undefined> {
    if (file.bytes === 0) return 0;
    this.#noteHeader(layout, metadata);
    return layout.kind === 'csv'
      ? insertCsv(file, layout.dialect, this.decoding, metadata, into)
      : insertLines(file, this.decoding, metadata, into);
  }

  /** Appends the rows and the bad records of all that `fill` adds to the writer. */
  write(into: ReadTarget, fill: (writer: RecordWriter) => Promise<void>): Promise<ReadCounts> {
    return this.#json.write(into, fill);
  }

  /** Whole lines of JSON, in UTF-8. */
  addJsonLines(writer: RecordWriter, lines: Buffer, place: Place): void {
    for (let at = 0; at < lines.length && this.decoding.missingColumns?.isChecking;) {
      const end = lines.indexOf(LF, at) + 1 || lines.length;
      this.#noteJson(lines.subarray(at, end));
      at = end;
    }
    writer.addLines(lines, place);
  }

  /** One record of JSON, in UTF-8. */
  addJson(writer: RecordWriter, record: Buffer, place: Place): void {
    this.#noteJson(record);
    writer.addRecord(record, place);
  }

  addRecord(writer: RecordWriter, bytes: Buffer, layout: Layout, place: Place): void {
    this.#noteHeader(layout, place.metadata);
    if (bytes.length > MAX_RECORD_BYTES) return rejectOversized(writer, bytes, place);
    let text: string | undefined;
    try {
      if (layout.kind === 'jsonLines' || layout.kind === 'jsonValues') {
        const { encoding } = layout;
        const record = encoding === 'utf-8' ? bytes : Buffer.from(decodeText(bytes, encoding));
        const endsLine = record[record.length - 1] === LF || record[record.length - 1] === CR;
        return this.addJson(writer, endsLine ? record.subarray(0, -1) : record, place);
      }
      if (layout.kind === 'unreadable') {
        if (bytes.toString().trim() === '') return;
        throw new BadRecord(layout.cause);
      }
      const whole = decodeText(bytes, layout.encoding);
      text = layout.kind === 'text' && layout.keepsLineEnd ? whole : withoutLineEnd(whole);
      if (layout.kind !== 'csv') return this.addTexts(writer, [text], text, place);
      const texts = csvTexts(text, layout.dialect);
      if (texts) this.addTexts(writer, texts, text, place, layout.dialect.decimalSeparator);
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      writer.reject(text ?? withoutLineEnd(bytes.toString()), error.message, place);
    }
  }

  /** Takes a text for each field. Throws `BadRecord` for a number that the separator does not fit. */
  addTexts(
    writer: RecordWriter,
    texts: readonly (string | undefined)[],
    record: string,
    place: Place,
    decimalSeparator?: DecimalSeparator,
  ): void {
    const spelling = { timestampFormat: undefined, decimalSeparator };
    const members = this.decoding.fields.map(({ name, shape }, index) => {
      const text = texts[index];
      const plain =
        text && decimalSeparator && shape.kind === 'scalar' && isNumber(shape.type)
          ? named(name, () => normalize(text, shape.type, spelling))
          : text;
      return this.#keys[index] + JSON.stringify(plain ?? null);
    });
    writer.addObject(`{${members.join()}}`, record, place);
  }

  addTombstone(writer: RecordWriter, key: Buffer | null, place: Place): void {
    const shown = key?.toString() ?? '';
    try {
      if (!key) throw new BadRecord('a tombstone with no key');
      const columns = this.decoding.fields.filter(({ isKey }) => isKey);
      const text = columns.length > 0 ? decodeText(key, 'utf-8') : '';
      writer.addObject(tombstoneRow(text, columns), shown, place, 'tombstone');
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      writer.reject(shown, error.message, place);
    }
  }

  #noteJson(json: Buffer): void {
    const { missingColumns, fields, spec } = this.decoding;
    missingColumns?.noteRecord(() => {
      const record = JSON.parse(json.toString().trim());
      if (!spec.envelope) return record;
      const { after } = record.payload ?? record;
      if (!after) throw new BadRecord('the event has no row');
      return after;
    }, fields);
  }

  #noteHeader(layout: Layout, metadata: Metadata | undefined): void {
    if (layout.kind !== 'csv' || layout === this.#lastLayout) return;
    this.#lastLayout = layout;
    const present = layout.names.map((name) => ({ name, shape: TEXT }));
    this.decoding.missingColumns?.noteFile(metadata?._file ?? '', present, this.decoding.fields);
  }
}

/** `start` is the record's first bytes. */
export function rejectOversized(writer: RecordWriter, start: Buffer, place: Place): void {
  const text = `${start.toString('utf8', 0, OVERSIZED_EXCERPT_BYTES)}...`;
  writer.reject(text, `larger than the limit of ${MAX_RECORD_BYTES / 2 ** 20} MiB`, place);
}

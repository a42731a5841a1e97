// Reads Debezium's change events into rows. An event's `op` usually comes last, so `after` and
// `source` are read as they come, and taken back in the rare case that the event needs other rows.
import { COMMIT_LSN, COMMIT_TIME, LSN, UNAVAILABLE } from '../../../sql/change-columns.ts';
import { BadRecord, excerpt } from '../decoding.ts';
import type { ChunkBuilder, Column } from '../json-decoder/chunk.ts';
import { calling, type Code, compileValue, unless } from '../json-decoder/code.ts';
import { exactCode } from '../json-decoder/numbers.ts';
import { FieldReader, ObjectReader } from '../json-decoder/object-reader.ts';
import { SKIP } from '../json-decoder/strings.ts';
import {
  CLOSE_OBJECT,
  FAILED,
  type Input,
  NULL_WORD,
  OPEN_OBJECT,
  QUOTE,
  type Read,
  skipSpace,
  skipValue,
  wordOf,
} from '../json-decoder/syntax.ts';
import { parseJson, textOf } from '../json.ts';
import { type RowReaders, rowReaders } from './rows.ts';
import { connectSchemaOf } from './values.ts';

/** Where an event's rows go. */
export interface RecordRows {
  readonly chunk: ChunkBuilder;
  /** Completes the present row. False, with the chunk's error set, if it lacks a required value. */
  finishRow(input: Input, op?: string): boolean;
}

/** A schema is most of a record, and seldom changes, so it is known by its bytes. */
interface KnownSchema {
  /** All of a record before its payload's value. */
  readonly head: Buffer;
  readonly readers: RowReaders;
}

const MAX_SCHEMAS = 16;
const POSITIONS = { scale: 0, min: 0n, max: 10n ** 18n - 1n };
/** `sequence` is a string of JSON: the last commit's LSN, and then the event's. */
const SEQUENCE_OPENING = wordOf('"[\\"');

export class EventReader {
  readonly #rows: RecordRows;
  readonly #chunk: ChunkBuilder;
  readonly #unavailable: Column | undefined;
  readonly #withoutSchema: RowReaders;
  readonly #bySchema = new Map<string, RowReaders>();
  /** The newest first. */
  #known: KnownSchema[] = [];
  /** Those of the present event. */
  #readers: RowReaders;
  #isAfterBad = false;

  readonly #position: ObjectReader;
  /** Only finds the key's values in `before`, since the others may be made up. */
  readonly #oldKey: ObjectReader;
  readonly #op = new FieldReader('op');
  readonly #schema = new FieldReader('schema');
  readonly #payload = new FieldReader('payload');
  readonly #before = objectField('before', (input, at, row) => this.#oldKey.read(input, at, row));
  readonly #after = objectField('after', (input, at, row) => this.#readAfter(input, at, row));
  readonly #source = objectField('source', (input, at, row) => this.#position.read(input, at, row));
  readonly #event = new ObjectReader(
    [this.#op, this.#before, this.#after, this.#source, this.#schema, this.#payload],
    'exact',
  );

  constructor(rows: RecordRows) {
    const { chunk } = rows;
    this.#rows = rows;
    this.#chunk = chunk;
    this.#unavailable = chunk.columns.find(({ target }) => target.name === UNAVAILABLE);
    this.#readers = this.#withoutSchema = rowReaders(chunk, undefined);
    this.#oldKey = new ObjectReader(this.#readers.newKey.map(({ name }) => new FieldReader(name)));
    this.#position = positionReader(chunk.columns);
  }

  /** Reads a record, which may have Kafka Connect's `{schema, payload}` around its event. */
  read(input: Input, start: number): number {
    const { bytes } = input;
    for (const { head, readers } of this.#known) {
      const payload = start + head.length;
      if (payload > bytes.length || head.compare(bytes, start, payload) !== 0) continue;
      const end = this.#readEvent(input, skipSpace(bytes, payload), readers);
      if (end < 0) return FAILED;
      if (bytes[skipSpace(bytes, end)] === CLOSE_OBJECT) return skipSpace(bytes, end) + 1;
      this.#chunk.discardRecord();
    }
    return this.#readEvent(input, start, undefined);
  }

  /** `readers` is undefined for a whole record, and set for a payload. */
  #readEvent(input: Input, start: number, readers: RowReaders | undefined): number {
    const chunk = this.#chunk;
    const event = this.#event;
    // A tombstone says nothing that the delete before it has not.
    if (input.view.getInt32(start, true) === NULL_WORD) return start + 4;
    if (input.bytes[start] !== OPEN_OBJECT) return chunk.fail('not a JSON object');
    this.#readers = readers ?? this.#withoutSchema;
    const end = event.read(input, start, chunk.row);
    if (end < 0) return FAILED;

    const op = event.has(this.#op) ? opAt(input, this.#op) : undefined;
    if (op !== undefined) return this.#finishEvent(input, op) ? end : FAILED;
    if (readers || !event.has(this.#schema) || !event.has(this.#payload))
      return chunk.fail('not a Debezium event, as it has no op. For plain rows, remove envelope');
    chunk.discardRecord();
    const described = this.#learnSchema(input, start);
    return described && this.#readEvent(input, this.#payload.start, described) >= 0 ? end : FAILED;
  }

  /** A delete has only its key, and a truncate nothing. An update of the key gives two rows. */
  #finishEvent(input: Input, op: string): boolean {
    const chunk = this.#chunk;
    const hasAfter = this.#hasObject(input, this.#after);
    if (op === 'c' || op === 'r' || op === 'u') {
      if (!hasAfter) return this.#fail(`after: an event with op ${op} needs the row here`);
      if (this.#isAfterBad) return false;
      if (op === 'u' && this.#changesKey(input)) {
        this.#restartRow(input);
        if (!this.#finishDelete(input)) return false;
        chunk.repeatRecord();
        this.#readSource(input);
        this.#readAfter(input, this.#after.start, chunk.row);
      }
      const { unavailable } = this.#readers;
      if (unavailable.length > 0)
        this.#unavailable?.vector.setText(chunk.row, JSON.stringify(unavailable));
      return this.#rows.finishRow(input, op);
    }
    if (op === 'm') {
      chunk.discardRecord();
      return true;
    }
    if (hasAfter) this.#restartRow(input);
    if (op === 't') return this.#rows.finishRow(input, op);
    if (op !== 'd') return this.#fail(`op: "${excerpt(op)}" is none of c, r, u, d and t`);
    if (this.#hasObject(input, this.#before)) return this.#finishDelete(input);
    return this.#fail('before: an event with op d needs the row here');
  }

  /** A value that does not fit counts only once `op` has said that the row is needed. */
  #readAfter(input: Input, start: number, index: number): number {
    const { after, unavailable } = this.#readers;
    if (unavailable.length > 0) unavailable.length = 0;
    const end = after.read(input, start, index);
    this.#isAfterBad = end < 0;
    return end < 0 ? skipValue(input, start) : end;
  }

  #finishDelete(input: Input): boolean {
    const end = this.#readers.before.read(input, this.#before.start, this.#chunk.row);
    return end >= 0 && this.#rows.finishRow(input, 'd');
  }

  #restartRow(input: Input): void {
    this.#chunk.discardRecord();
    this.#readSource(input);
  }

  #readSource(input: Input): void {
    if (this.#hasObject(input, this.#source))
      this.#position.read(input, this.#source.start, this.#chunk.row);
  }

  #changesKey(input: Input): boolean {
    if (!this.#hasObject(input, this.#before)) return false;
    const { after, newKey } = this.#readers;
    let differs = false;
    for (const [index, old] of this.#oldKey.fields.entries()) {
      if (!this.#oldKey.has(old) || input.view.getInt32(old.start, true) === NULL_WORD)
        return false;
      const now = newKey[index];
      differs ||= !now || !after.has(now) || !haveSameValue(input.bytes, old, now);
    }
    return differs;
  }

  /** Undefined, with the chunk's error set, if the record's schema is none. */
  #learnSchema({ bytes }: Input, start: number): RowReaders | undefined {
    const text = bytes.toString('utf8', this.#schema.start, this.#schema.end);
    let readers = this.#bySchema.get(text);
    try {
      readers ??= rowReaders(this.#chunk, connectSchemaOf(parseJson(text)));
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      this.#chunk.fail(error.message);
      return undefined;
    }
    if (this.#bySchema.size >= MAX_SCHEMAS) this.#bySchema.clear();
    this.#bySchema.set(text, readers);
    if (this.#schema.start < this.#payload.start) {
      const head = Buffer.from(bytes.subarray(start, this.#payload.start));
      const others = this.#known.filter((known) => !known.head.equals(head));
      this.#known = [{ head, readers }, ...others].slice(0, MAX_SCHEMAS);
    }
    return readers;
  }

  #hasObject({ bytes }: Input, field: FieldReader): boolean {
    return this.#event.has(field) && bytes[field.start] === OPEN_OBJECT;
  }

  #fail(error: string): false {
    this.#chunk.fail(error);
    return false;
  }
}

/** A member that is read if it is an object, and otherwise skipped. */
function objectField(name: string, read: Read): FieldReader {
  const usual = unless(() => `bytes[at] !== ${OPEN_OBJECT}`, calling(read));
  return new FieldReader(name, { ...SKIP, usual });
}

/** Reads Postgres's position from `source`. What is no position is null. */
function positionReader(columns: readonly Column[]): ObjectReader {
  const members = { lsn: LSN, ts_ms: COMMIT_TIME, sequence: COMMIT_LSN };
  const fields = Object.entries(members).flatMap(([member, name]) => {
    const column = columns.find(({ target }) => target.name === name);
    if (!column) return [];
    const integer = { ...SKIP, usual: exactCode(column, POSITIONS) };
    if (name !== COMMIT_LSN) return [new FieldReader(member, integer)];
    // Whatever this reads, the string is then skipped as a whole.
    const usual: Code = (bind) => `
      if (view.getInt32(at, true) === ${SEQUENCE_OPENING}) ${bind(compileValue(integer))}(input, at + 4, index);
      break unusual;`;
    return [new FieldReader(member, { ...SKIP, usual })];
  });
  return new ObjectReader(fields, 'exact');
}

function opAt({ bytes }: Input, { start, end }: FieldReader): string | undefined {
  if (end - start === 3 && bytes[start] === QUOTE)
    return String.fromCharCode(bytes[start + 1] ?? 0);
  return textOf(parseJson(bytes.toString('utf8', start, end)));
}

function haveSameValue(bytes: Buffer, a: FieldReader, b: FieldReader): boolean {
  const length = a.end - a.start;
  if (length !== b.end - b.start) return false;
  for (let at = 0; at < length; at++) if (bytes[a.start + at] !== bytes[b.start + at]) return false;
  return true;
}

// Finds schema columns that the input lacks. They are null, which is right for a rare or new field,
// but hides a misspelled name, so each is reported once.
//
// CSV and Parquet files are checked by their column names. Other records are checked one by one,
// until every column has been seen or `MAX_RECORDS` have been checked.
import type { Log } from '../../log.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteText } from '../../sql/quote.ts';
import type { ColumnCheck, MissingColumn, ReadTarget } from '../source.ts';
import { excerpt, METADATA_NAMES } from './decoding.ts';
import { indexesOfNames, looseName } from './names.ts';
import type { Field, Shape } from './shapes.ts';

/** The field names seen at one level of nesting, each with the names inside it. */
type Names = Map<string, Names>;

interface Absence {
  readonly path: string;
  readonly name: string;
  /** The input's names at the same level that match no column. One may be what was meant. */
  readonly unmatched: readonly string[];
  /** A struct that has never held anything says nothing about its fields, so the check goes on. */
  readonly isEmptyStruct?: true;
}

/** Past these, names are data, such as ids. */
const MAX_NAMES = 4000;
const MAX_LIST_DEPTH = 8;
/** Checking stops after this many records, as it is much slower than decoding. */
const MAX_RECORDS = 100_000;
const MAX_WARNINGS_AT_ONCE = 20;
/** By Jaro-Winkler, where 1 is the same name. */
const MISSPELLING_SIMILARITY = 0.85;

export class MissingColumns {
  readonly #input: string;
  readonly #log: Log;
  readonly #reported = new Set<string>();
  readonly #unreportedFiles: { readonly file: string; readonly absent: readonly Absence[] }[] = [];
  /** Undefined once records are no longer checked. */
  #inRecords: Names | undefined = new Map();
  #namesSeen = 0;
  #records = 0;
  /** Set when records have brought new names since the last read ended. */
  #absentFromRecords: readonly Absence[] | undefined;
  #missingFromRecords: ColumnCheck['missing'] | undefined;

  /** `input` is the source or table, as a message names it. */
  constructor(input: string, log: Log) {
    this.#input = input;
    this.#log = log;
  }

  get isChecking(): boolean {
    return this.#inRecords !== undefined;
  }

  noteFile(file: string, present: readonly Field[], wanted: readonly Field[]): void {
    const absent = this.#firstTime(absences(wanted, namesOf(present), ''));
    if (absent.length > 0) this.#unreportedFiles.push({ file, absent });
  }

  /** `read` gives the record as JSON would, and is called only while some column is unseen. */
  noteRecord(read: () => unknown, wanted: readonly Field[]): void {
    const names = this.#inRecords;
    if (!names) return;
    let record: unknown;
    try {
      record = read();
    } catch {
      // The decoder reports a broken record.
      return;
    }
    if (++this.#records >= MAX_RECORDS) this.#inRecords = undefined;
    const before = this.#namesSeen;
    this.#add(record, names, wanted);
    if (this.#namesSeen === before) return;
    this.#absentFromRecords = this.#namesSeen > MAX_NAMES ? [] : absences(wanted, names, '');
    if (this.#absentFromRecords.length === 0) this.#inRecords = undefined;
  }

  /** Reports the missing columns found so far. Call it at the end of each read. */
  async report({ connection, onColumnCheck }: ReadTarget): Promise<void> {
    for (const { file, absent } of this.#unreportedFiles.splice(0))
      this.#warn(describeMissing(await withNearest(absent, connection), `${file} has no column`));

    const absent = this.#absentFromRecords;
    this.#absentFromRecords = undefined;
    if (absent) this.#missingFromRecords = await withNearest(absent, connection);
    const missing = this.#missingFromRecords;
    if (!missing) return;
    if (onColumnCheck) onColumnCheck({ records: this.#records, missing });
    else this.#warn(describeMissing(this.#firstTime(missing)));
  }

  #warn(warnings: readonly string[]): void {
    for (const warning of warnings) this.#log('warn', `${this.#input}: ${warning}`);
  }

  #firstTime<T extends { readonly path: string }>(columns: readonly T[]): T[] {
    const unreported = columns.filter(({ path }) => !this.#reported.has(path));
    for (const { path } of unreported) this.#reported.add(path);
    return unreported;
  }

  #add(value: unknown, names: Names, wanted: readonly Field[]): void {
    const structs = wanted.filter(({ shape }) => fieldsOf(shape).length > 0);
    for (const object of [value].flat(MAX_LIST_DEPTH)) {
      if (typeof object !== 'object' || object === null) continue;
      for (const [name, inner] of Object.entries(object)) {
        let within = names.get(name);
        if (!within) {
          names.set(name, (within = new Map()));
          this.#namesSeen++;
        }
        const struct = structs.find((field) => looseName(field.name) === looseName(name));
        if (struct) this.#add(inner, within, fieldsOf(struct.shape));
      }
    }
  }
}

export function describeMissing(
  columns: readonly MissingColumn[],
  lack = 'no record checked in this run has the column',
): string[] {
  const warnings = columns.slice(0, MAX_WARNINGS_AT_ONCE).map(({ path, nearest }) => {
    const hint = nearest === undefined ? '' : `. The nearest name is ${JSON.stringify(nearest)}`;
    return `${lack} ${JSON.stringify(path)}, so it is null${hint}`;
  });
  const more = columns.length - warnings.length;
  return more > 0 ? [...warnings, `${more} more columns are missing`] : warnings;
}

/** The fields of a struct, or of a list's structs. */
function fieldsOf(shape: Shape): readonly Field[] {
  if (shape.kind === 'list') return fieldsOf(shape.item);
  return shape.kind === 'struct' ? shape.fields : [];
}

function namesOf(fields: readonly Field[]): Names {
  return new Map(fields.map(({ name, shape }) => [name, namesOf(fieldsOf(shape))]));
}

function absences(wanted: readonly Field[], names: Names, prefix: string): Absence[] {
  const present = [...names.keys()];
  const indexes = indexesOfNames(
    present,
    wanted.map(({ name }) => name),
  );
  const taken = new Set(indexes);
  const unmatched = present.filter((_, index) => !taken.has(index));
  const inner = [...names.values()];
  return wanted.flatMap(({ name, shape }, at): Absence[] => {
    const within = inner[indexes[at] ?? -1];
    if (!within) return [{ path: prefix + name, name, unmatched }];
    if (within.size > 0) return absences(fieldsOf(shape), within, `${prefix}${name}.`);
    return fieldsOf(shape).length > 0
      ? [{ path: prefix + name, name, unmatched, isEmptyStruct: true }]
      : [];
  });
}

async function withNearest(
  absent: readonly Absence[],
  connection: Connection,
): Promise<MissingColumn[]> {
  const missing: MissingColumn[] = [];
  for (const { path, name, unmatched, isEmptyStruct } of absent) {
    // The sample rows of `weir test` may leave out metadata columns.
    if (isEmptyStruct || METADATA_NAMES.some((each) => each === looseName(path))) continue;
    const isShown = unmatched.length > 0 && missing.length < MAX_WARNINGS_AT_ONCE;
    const [best] = isShown ? await mostSimilar(name, unmatched, connection) : [];
    const seemsMisspelled = Number(best?.similarity) >= MISSPELLING_SIMILARITY;
    missing.push({ path, nearest: best?.other?.toString(), seemsMisspelled });
  }
  return missing;
}

function mostSimilar(
  name: string,
  others: readonly string[],
  connection: Connection,
): ReturnType<Connection['rows']> {
  return connection.rows(
    `SELECT other, jaro_winkler_similarity(lower(other), lower(${quoteText(name)})) AS similarity
     FROM unnest([${others.map((other) => quoteText(excerpt(other))).join(', ')}]) AS names(other)
     ORDER BY similarity DESC, other LIMIT 1`,
  );
}

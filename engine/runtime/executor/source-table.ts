// The relation that holds a source's rows for one batch.
import type { SourceSpec } from '../../../crds/source.ts';
import type { ConnectorContext } from '../../connectors/context.ts';
import {
  BAD_RECORD_COLUMNS,
  type ColumnCheck,
  type Range,
  type ReadCounts,
  type ReadTarget,
  type Source,
  sumOfCounts,
} from '../../connectors/source.ts';
import { openSource } from '../../connectors/sources.ts';
import { FINAL_ROW, type Input } from '../../plan/plan.ts';
import { changeColumnsOf } from '../../sql/change-columns.ts';
import { columnDefinitions, sameName } from '../../sql/columns.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteName } from '../../sql/quote.ts';
import { carried } from '../../operators/operator.ts';
import { untilAborted } from '../wakeup.ts';
import type { RowCounts } from './row-counts.ts';

export interface ReadResult extends Required<ReadCounts> {
  /** For each range, its partition and how many records it held, good or bad. */
  readonly records: readonly (readonly [string, number])[];
  readonly badRecordsTable: string;
  readonly columnCheck: ColumnCheck | undefined;
}

/** A read of the next batch's ranges, in parallel with the present batch. */
interface ReadAhead {
  /** As JSON, to compare with those that the next batch asks for. */
  readonly ranges: string;
  readonly control: AbortController;
  /** Undefined if the read failed. The batch then reads its ranges as usual. */
  readonly result: Promise<ReadResult | undefined>;
}

export class SourceTable {
  readonly spec: SourceSpec;
  readonly #input: Input<SourceSpec>;
  readonly #connection: Connection;
  readonly #context: ConnectorContext;
  readonly #rowCounts: RowCounts;
  readonly #table: string;
  #source: Source | undefined;
  #scanner: Source | undefined;
  #ahead: ReadAhead | undefined;

  constructor(
    input: Input<SourceSpec>,
    connection: Connection,
    context: ConnectorContext,
    rowCounts: RowCounts,
  ) {
    this.spec = input.spec;
    this.#input = { ...input, columns: [...input.columns, ...changeColumnsOf(input.spec)] };
    this.#connection = connection;
    this.#context = context;
    this.#rowCounts = rowCounts;
    this.#table = `${input.spec.name}#read`;
  }

  /** Makes the relation, empty, with its rows' positions starting at `position`. */
  async create(position: number): Promise<void> {
    await this.#clear(this.#connection, this.#table, columnDefinitions(this.#input.columns));
    await this.#connection.run(`
      CREATE OR REPLACE VIEW ${quoteName(this.spec.name)} AS
      SELECT *, ${carried(`${position} + rowid`, FINAL_ROW)} FROM ${quoteName(this.#table)}`);
  }

  async read(ranges: readonly Range[], signal: AbortSignal): Promise<ReadResult> {
    const early = this.#ahead && (await untilAborted(this.#endReadAhead(ranges), signal));
    this.#ahead = undefined;
    this.#rowCounts.beforeWrite(this.spec.name);
    if (early) await this.#swapIn(`${this.#table} ahead`);
    const read = early ?? (await this.#readInto(this.#table, this.#connection, ranges, signal));
    this.#rowCounts.afterWrite(this.spec.name, read.rows);
    return read;
  }

  /** Call it after handling the bad records of `read`, since it may overwrite their table. */
  readAhead(ranges: readonly Range[]): void {
    if (ranges.length === 0) return;
    const control = new AbortController();
    const result = this.#connection
      .withAnother(control.signal, (connection) =>
        this.#readInto(`${this.#table} ahead`, connection, ranges, control.signal),
      )
      .catch(() => undefined);
    this.#ahead = { ranges: JSON.stringify(ranges), control, result };
  }

  async clear(): Promise<void> {
    await this.#clear(this.#connection, this.#table, columnDefinitions(this.#input.columns));
    this.#rowCounts.afterWrite(this.spec.name, 0);
  }

  /** Opens the source a second time, to keep a separate place in files and to skip more columns. */
  async readForScan(
    range: Range,
    { onlyEventTime }: { onlyEventTime: boolean },
    signal: AbortSignal,
  ): Promise<ReadResult> {
    const { spec, columns, unused } = this.#input;
    const skipped = onlyEventTime
      ? columns
          .map(({ name }) => name)
          .filter((name) => !sameName(name, spec.watermark?.column ?? ''))
      : unused;
    // It logs nothing, since the batch that reads the same input will.
    this.#scanner ??= await openSource(spec, columns, { ...this.#context, log: () => {} }, skipped);
    this.#rowCounts.beforeWrite(spec.name);
    return this.#readInto(this.#table, this.#connection, [range], signal, this.#scanner);
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#endReadAhead(), this.#source?.close(), this.#scanner?.close()]);
  }

  /** Waits for the read-ahead, and gives its result if it is of these ranges. Otherwise cancels it. */
  async #endReadAhead(ranges?: readonly Range[]): Promise<ReadResult | undefined> {
    const ahead = this.#ahead;
    if (ahead && ahead.ranges === JSON.stringify(ranges)) return ahead.result;
    ahead?.control.abort();
    await ahead?.result;
    return undefined;
  }

  async #readInto(
    table: string,
    connection: Connection,
    ranges: readonly Range[],
    signal: AbortSignal,
    scanner?: Source,
  ): Promise<ReadResult> {
    const { spec, columns, unused } = this.#input;
    const source =
      scanner ?? (this.#source ??= await openSource(spec, columns, this.#context, unused));
    const bad = `${table} bad`;
    let columnCheck: ColumnCheck | undefined;
    const into: ReadTarget = {
      connection,
      rows: quoteName(table),
      badRecords: quoteName(bad),
      signal,
      onColumnCheck: (check) => {
        columnCheck = check;
      },
    };
    await this.#clear(connection, table, columnDefinitions(columns));
    await this.#clear(connection, bad, BAD_RECORD_COLUMNS);

    const counts: ReadCounts[] = [];
    const records: [string, number][] = [];
    this.#rowCounts.beforeWrite(table, bad);
    for (const range of ranges) {
      signal.throwIfAborted();
      const read = await source.read(range, into);
      counts.push(read);
      records.push([range.partition, read.rows + read.badRecords + (read.passedOver ?? 0)]);
    }
    const total = sumOfCounts(counts);
    this.#rowCounts.afterWrite(table, total.rows);
    this.#rowCounts.afterWrite(bad, total.badRecords);
    return { ...total, records, badRecordsTable: into.badRecords, columnCheck };
  }

  async #swapIn(table: string): Promise<void> {
    const own = quoteName(this.#table);
    this.#rowCounts.beforeWrite(this.#table, table);
    await this.#connection.run(
      `DROP TABLE IF EXISTS ${own}; ALTER TABLE ${quoteName(table)} RENAME TO ${own}`,
    );
  }

  async #clear(connection: Connection, table: string, definitions: string): Promise<void> {
    if (this.#rowCounts.isEmpty(table)) return;
    await connection.run(`CREATE OR REPLACE TABLE ${quoteName(table)} (${definitions})`);
    this.#rowCounts.afterWrite(table, 0);
  }
}

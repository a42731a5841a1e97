// Fills the tables of sources and lookups.
import { durationMs } from '../../../crds/duration.ts';
import type { SourceSpec, TableSpec } from '../../../crds/source.ts';
import type { ConnectorContext } from '../../connectors/context.ts';
import { BAD_RECORD_COLUMNS, type Range, type Source } from '../../connectors/source.ts';
import { openSource, readTable } from '../../connectors/sources.ts';
import { at, messageOf, WeirError } from '../../errors.ts';
import { errorPolicyOf, FINAL_ROW, type Input, type Plan } from '../../plan/plan.ts';
import { microsOf } from '../../plan/window-sql.ts';
import { columnDefinitions, findNamed } from '../../sql/columns.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteName } from '../../sql/quote.ts';
import { carried } from '../../steps/operator.ts';
import type { SourceResult, StageTask } from '../tasks.ts';
import type { Rejects } from './rejects.ts';

const BAD_RECORDS = '"#bad records"';
const LOADING = '"#loading"';

/** Executors read consecutive runs of ranges, so positions keep the order of the source. */
export function firstPosition(slot: number): number {
  return slot * 2 ** 40;
}

export class Inputs {
  readonly #connection: Connection;
  readonly #plan: Plan;
  readonly #context: ConnectorContext;
  readonly #sources = new Map<string, Source>();
  readonly #loadedAtMs = new Map<string, number>();
  #slot: number | undefined;
  #badRecordsAreClear = false;

  constructor(connection: Connection, plan: Plan, context: ConnectorContext) {
    this.#connection = connection;
    this.#plan = plan;
    this.#context = context;
  }

  /** Makes every input's relation, empty. */
  async create(): Promise<void> {
    for (const source of this.#plan.sources) await this.#empty(rawName(source), source);
    for (const table of this.#plan.tables) await this.#empty(quoteName(table.spec.name), table);
    await this.#numberFor(0);
  }

  async read(
    { reads, slot, clockUs }: StageTask,
    rejects: Rejects,
    signal: AbortSignal,
  ): Promise<SourceResult[]> {
    await this.#numberFor(slot);
    for (const table of this.#plan.tables)
      await at(`table ${table.spec.name}`, () => this.#refresh(table));
    const results: SourceResult[] = [];
    for (const input of this.#plan.sources) {
      const { name, onBadRecord } = input.spec;
      const ranges = reads.find(({ source }) => source === name)?.ranges ?? [];
      const result = await at(`source ${name}`, () =>
        this.#readRanges(input, ranges, clockUs, signal),
      );
      const policy = errorPolicyOf(this.#plan.spec, onBadRecord);
      if (result.badRecords > 0)
        await rejects.apply({
          origin: name,
          reason: 'malformed',
          policy,
          select: `FROM ${BAD_RECORDS}`,
        });
      results.push(result);
    }
    return results;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#sources.values()].map((source) => source.close()));
  }

  async #readRanges(
    input: Input<SourceSpec>,
    ranges: readonly Range[],
    clockUs: number,
    signal: AbortSignal,
  ): Promise<SourceResult> {
    const { name } = input.spec;
    const source =
      this.#sources.get(name) ?? (await openSource(input.spec, input.columns, this.#context));
    this.#sources.set(name, source);
    await this.#empty(rawName(input), input);
    await this.#beginReading();

    const total = { rows: 0, badRecords: 0, passedOver: 0 };
    const runs: Run[] = [];
    for (const range of ranges) {
      signal.throwIfAborted();
      const counts = await source.read(range, {
        connection: this.#connection,
        rows: rawName(input),
        badRecords: BAD_RECORDS,
      });
      if (counts.rows > 0) runs.push({ partition: range.partition, from: total.rows });
      total.rows += counts.rows;
      total.badRecords += counts.badRecords;
      total.passedOver += counts.passedOver ?? 0;
    }
    this.#badRecordsAreClear = total.badRecords === 0;
    return {
      source: name,
      ...total,
      highestUs: await highestTimes(this.#connection, input, runs, clockUs),
    };
  }

  /** A table that fails to load again keeps its rows, since old ones serve better than none. */
  async #refresh(table: Input<TableSpec>): Promise<void> {
    const { name, refresh } = table.spec;
    const [loadedAtMs, nowMs] = [this.#loadedAtMs.get(name), this.#context.nowMs()];
    if (loadedAtMs !== undefined && (!refresh || nowMs < loadedAtMs + durationMs(refresh))) return;
    try {
      await this.#load(table);
    } catch (error) {
      if (loadedAtMs === undefined || !(error instanceof WeirError)) throw error;
      this.#context.log('warn', `table ${name} keeps its old rows: ${messageOf(error)}`);
    }
    this.#loadedAtMs.set(name, nowMs);
  }

  async #load(table: Input<TableSpec>): Promise<void> {
    const connection = this.#connection;
    await this.#empty(LOADING, table);
    await this.#beginReading();
    await readTable(
      table.spec,
      table.columns,
      { connection, rows: LOADING, badRecords: BAD_RECORDS },
      this.#context,
    );
    const [bad] = await connection.rows(`FROM ${BAD_RECORDS} LIMIT 1`);
    if (bad)
      throw new WeirError(
        'permanent',
        'BadRecord',
        `${String(bad.position)}: ${String(bad.error)}`,
      );
    await connection.run(
      `CREATE OR REPLACE TABLE ${quoteName(table.spec.name)} AS FROM ${LOADING}; DROP TABLE ${LOADING}`,
    );
  }

  async #beginReading(): Promise<void> {
    if (!this.#badRecordsAreClear)
      await this.#connection.run(`CREATE OR REPLACE TABLE ${BAD_RECORDS} (${BAD_RECORD_COLUMNS})`);
    this.#badRecordsAreClear = false;
  }

  async #empty(table: string, { columns }: Input<unknown>): Promise<void> {
    await this.#connection.run(`CREATE OR REPLACE TABLE ${table} (${columnDefinitions(columns)})`);
  }

  async #numberFor(slot: number): Promise<void> {
    if (slot === this.#slot) return;
    this.#slot = undefined;
    for (const input of this.#plan.sources) {
      await this.#connection.run(`
        CREATE OR REPLACE VIEW ${quoteName(input.spec.name)} AS
        SELECT *, ${carried(`${firstPosition(slot)} + rowid`, FINAL_ROW)} FROM ${rawName(input)}`);
    }
    this.#slot = slot;
  }
}

function rawName({ spec }: Input<SourceSpec>): string {
  return quoteName(`${spec.name}#read`);
}

/** Rows from one range, from this row id on. */
interface Run {
  readonly partition: string;
  readonly from: number;
}

/** A time ahead of the clock counts as the clock's, and one too far ahead does not count. */
async function highestTimes(
  connection: Connection,
  input: Input<SourceSpec>,
  runs: readonly Run[],
  clockUs: number,
): Promise<[string, number][]> {
  const { watermark } = input.spec;
  const column = watermark && findNamed(input.columns, watermark.column);
  if (!column || runs.length === 0) return [];
  const starts = runs.filter((run, index) => run.partition !== runs[index - 1]?.partition);
  const cases = starts.map(({ from }, index) => `WHEN rowid >= ${from} THEN ${index}`).toReversed();
  const rows = await connection.rows(`
    SELECT run, least(max(time), ${clockUs}) AS highest
    FROM (SELECT CASE ${cases.join(' ')} END AS run, ${microsOf(quoteName(column.name))} AS time FROM ${rawName(input)})
    WHERE time <= ${clockUs + durationMs(watermark.maxFutureSkew) * 1000}
    GROUP BY run`);
  return rows.map(({ run, highest }) => [starts[Number(run)]?.partition ?? '', Number(highest)]);
}

// Reads a batch's input into the relations of the sources, and keeps the lookup tables fresh.
import type { ConnectorContext } from '../../connectors/context.ts';
import type { Range } from '../../connectors/source.ts';
import { at } from '../../errors.ts';
import { errorPolicyOf, type Plan } from '../../plan/plan.ts';
import type { Connection } from '../../sql/database.ts';
import type { SourceResult, StageTask } from '../tasks.ts';
import { generatorsOf } from '../watermark-generators.ts';
import type { RowCounts } from './row-counts.ts';
import { LookupTable } from './lookup-table.ts';
import type { ErrorHandler } from './error-handler.ts';
import { type ReadResult, SourceTable } from './source-table.ts';

/** Where an executor's row positions start. Slots read consecutive ranges, so order is kept. */
export function firstPosition(slot: number): number {
  return slot * 2 ** 40;
}

export class Inputs {
  readonly #plan: Plan;
  readonly #sources: readonly SourceTable[];
  readonly #lookups: readonly LookupTable[];
  #slot: number | undefined;

  constructor(connection: Connection, plan: Plan, context: ConnectorContext, rowCounts: RowCounts) {
    this.#plan = plan;
    this.#sources = plan.sources.map(
      (each) => new SourceTable(each, connection, context, rowCounts),
    );
    this.#lookups = plan.tables.map((each) => new LookupTable(each, connection, context));
  }

  /** Makes every input's relation, empty. */
  async create(): Promise<void> {
    for (const lookup of this.#lookups) await lookup.create();
    await this.#useSlot(0);
  }

  async read(task: StageTask, errors: ErrorHandler, signal: AbortSignal): Promise<SourceResult[]> {
    await this.#useSlot(task.slot);
    await this.#refreshLookups();
    const results: SourceResult[] = [];
    for (const table of this.#sources) {
      const { name, onBadRecord } = table.spec;
      const { ranges = [], upcoming = [] } = task.reads.find(({ source }) => source === name) ?? {};
      const startMs = performance.now();
      const read = await at(`source ${name}`, () => table.read(ranges, signal));
      const { badRecordsTable, ...result } = read;
      if (result.badRecords > 0) {
        const policy = errorPolicyOf(this.#plan.spec, onBadRecord);
        const select = `FROM ${badRecordsTable}`;
        await errors.handle({ origin: name, reason: 'malformed', policy, select });
      }
      // Sources are closed once the stage is cancelled, so a read-ahead must not start after that.
      signal.throwIfAborted();
      table.readAhead(upcoming);
      const elapsedMs = performance.now() - startMs;
      results.push({ source: name, ...result, elapsedMs });
    }
    return results;
  }

  /** Leaves one range in its source's relation, at positions from 0, and the other sources empty. */
  async readForScan(source: string, range: Range, signal: AbortSignal): Promise<ReadResult> {
    await this.#useSlot(0);
    await this.#refreshLookups();
    const scanned = this.#sources.find(({ spec }) => spec.name === source);
    if (!scanned) throw new Error(`the Plan has no source ${source}`);
    for (const table of this.#sources) if (table !== scanned) await table.clear();
    const feedsStepWatermark = generatorsOf(this.#plan).some(
      ({ origin, sources }) => origin !== source && sources.includes(source),
    );
    return scanned.readForScan(range, { onlyEventTime: !feedsStepWatermark }, signal);
  }

  async close(): Promise<void> {
    await Promise.all(this.#sources.map((table) => table.close()));
  }

  async #refreshLookups(): Promise<void> {
    for (const lookup of this.#lookups)
      await at(`table ${lookup.spec.name}`, () => lookup.refresh());
  }

  /** Creates the sources' relations anew if the slot has changed, since positions depend on it. */
  async #useSlot(slot: number): Promise<void> {
    if (slot === this.#slot) return;
    this.#slot = undefined;
    for (const table of this.#sources) await table.create(firstPosition(slot));
    this.#slot = slot;
  }
}

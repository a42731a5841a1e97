// The driver's side of the sources: what each batch is to read.
import type { SourceSpec } from '../../../crds/source.ts';
import { applyChanges, readLedger } from '../../checkpoint/ledger.ts';
import type { Manifest, SourceRecord } from '../../checkpoint/manifest.ts';
import type { Checkpoint } from '../../checkpoint/store.ts';
import type { ConnectorContext } from '../../connectors/context.ts';
import type { BatchLimits, Position, Range, Source, SourceBatch } from '../../connectors/source.ts';
import { openSource } from '../../connectors/sources.ts';
import { at, messageOf } from '../../errors.ts';
import type { Json } from '../../json.ts';
import type { Input, Plan } from '../../plan/plan.ts';
import { findNamed } from '../../sql/columns.ts';
import { resourcesFor } from '../resources.ts';

export interface PlannedRead extends SourceBatch {
  readonly spec: SourceSpec;
  readonly record: SourceRecord;
  readonly ledger: ReadonlyMap<string, Json>;
}

interface Reader {
  readonly source: Source;
  readonly ledger: Map<string, Json>;
  sealed: boolean;
}

export class Readers {
  readonly #plan: Plan;
  readonly #checkpoint: Checkpoint;
  readonly #context: ConnectorContext;
  readonly #readers = new Map<string, Reader>();
  readonly #batchBytes: number;

  constructor(plan: Plan, checkpoint: Checkpoint, context: ConnectorContext) {
    this.#plan = plan;
    this.#checkpoint = checkpoint;
    this.#context = context;
    this.#batchBytes = resourcesFor(plan.spec).batchBytes;
  }

  /** With `seal`, nothing that arrives after the first such call is ever planned. */
  async plan(parent: Manifest, executors: number, seal: boolean): Promise<PlannedRead[]> {
    const bytes = Math.ceil((this.#batchBytes * executors) / this.#plan.sources.length);
    return this.#planWithin({ bytes, readers: executors }, parent, seal);
  }

  /** About how many rows each source has unread: what the smallest batch would take and leave. */
  async survey(parent: Manifest): Promise<Map<string, number>> {
    const reads = await this.#planWithin({ bytes: 1, readers: 1 }, parent, false);
    return new Map(
      reads.map(({ spec, ranges, backlogRows }) => [spec.name, ranges.length + backlogRows]),
    );
  }

  async #planWithin(limits: BatchLimits, parent: Manifest, seal: boolean): Promise<PlannedRead[]> {
    const purpose = this.#plan.spec.trigger.availableNow ? 'availableNow' : 'drain';
    const reads: PlannedRead[] = [];
    for (const input of this.#plan.sources) {
      const { spec } = input;
      const record = findNamed(parent.sources, spec.name);
      if (!record) throw new Error(`the manifest has no record of source ${spec.name}`);
      const read = await at(`source ${spec.name}`, async () => {
        const reader = this.#readers.get(spec.name) ?? (await this.#open(input, record));
        const position: Position = { offset: record.offset, ledger: reader.ledger };
        if (seal && !reader.sealed) await reader.source.seal(position, purpose);
        reader.sealed ||= seal;
        return {
          ...(await reader.source.plan(position, limits)),
          spec,
          record,
          ledger: reader.ledger,
        };
      });
      reads.push(read);
    }
    return reads;
  }

  committed(reads: readonly PlannedRead[]): void {
    const { log } = this.#context;
    for (const { spec, offset, ledgerChanges, losses = [] } of reads) {
      const reader = this.#readers.get(spec.name);
      if (reader && ledgerChanges) applyChanges(reader.ledger, ledgerChanges);
      for (const loss of losses) log('warn', `source ${spec.name} passed over lost input: ${loss}`);
      reader?.source.committed?.(offset).catch((error: unknown) => {
        log('warn', `source ${spec.name} could not mirror its offsets: ${messageOf(error)}`);
      });
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#readers.values()].map(({ source }) => source.close()));
  }

  async #open({ spec, columns }: Input<SourceSpec>, record: SourceRecord): Promise<Reader> {
    const ledger = await readLedger(this.#checkpoint, record.ledger);
    const reader = {
      source: await openSource(spec, columns, this.#context),
      ledger,
      sealed: false,
    };
    this.#readers.set(spec.name, reader);
    return reader;
  }
}

export function hasMoved({ record, offset, ledgerChanges }: PlannedRead): boolean {
  return JSON.stringify(offset) !== JSON.stringify(record.offset) || (ledgerChanges?.size ?? 0) > 0;
}

/** Cuts ranges into consecutive runs of about equal size, one for each executor. */
export function shareRanges(ranges: readonly Range[], executors: number): Range[][] {
  const weightOf = ({ bytes }: Range): number => Math.max(bytes, 1);
  const total = ranges.reduce((sum, range) => sum + weightOf(range), 0);
  const shares = Array.from({ length: executors }, (): Range[] => []);
  let before = 0;
  for (const range of ranges) {
    shares[Math.floor(((before + weightOf(range) / 2) / total) * executors)]?.push(range);
    before += weightOf(range);
  }
  return shares;
}

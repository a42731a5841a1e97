// The file source. To plan a batch, it:
//   1. refreshes the listing of the files under the path (listing.ts),
//   2. compares that with the ledger, which records how far each file has been read (ledger.ts), to
//      find the files with unread data (enumerator.ts),
//   3. takes splits of those files until the batch is full, and divides them among readers (batch.ts).
// Executors then read the splits (text/reader.ts, parquet.ts). A replay is planned in replay.ts.
import { resolve } from 'node:path';
import { durationMs } from '../../../../crds/duration.ts';
import type { SourceSpec } from '../../../../crds/source.ts';
import { WeirError } from '../../../errors.ts';
import type { ConnectorContext } from '../../context.ts';
import { acceptLoss } from '../../data-loss.ts';
import type { Decoding } from '../../formats/decoding.ts';
import type {
  BatchLimits,
  Position,
  Range,
  ReadCounts,
  ReadTarget,
  SealPurpose,
  Source,
  SourceBatch,
} from '../../source.ts';
import { startOf } from '../../start-from.ts';
import { FileBatch } from './batch.ts';
import { FileComparer } from './comparer.ts';
import { DirtyNames, enumerateFiles } from './enumerator.ts';
import { FileFormats } from './formats.ts';
import { historyAt } from './history.ts';
import { Ledger, unreadEntry } from './ledger.ts';
import type { ListedFile } from './listed-file.ts';
import { Listing } from './listing.ts';
import type { PlanContext } from './matching.ts';
import { missingPath, nameOf } from './paths.ts';
import { FileReplay } from './replay.ts';
import { firstWordOf } from './rotated-names.ts';
import { fileSplit, MAX_ATTEMPTS, USUAL_ROW_BYTES } from './split.ts';

/** An idle source that has more folders and dirty names than this to check backs off between plans. */
const BACKOFF_NAMES = 1000;
const BACKOFF_MS_PER_NAME = 0.1;

const fileSplits = fileSplit.array();

type FileSourceSpec = Pick<SourceSpec, 'startFrom' | 'maxRowsPerTrigger' | 'onDataLoss'> & {
  readonly file: NonNullable<SourceSpec['file']>;
};

interface Seal {
  readonly atMs: number;
  /** Whether the query stops after the sealed input. */
  readonly isEnding: boolean;
  /** The files that were present at the seal, and have since been deleted rather than rotated. */
  readonly removed: ListedFile[];
}

export class FileSource implements Source {
  readonly #spec: FileSourceSpec;
  readonly #context: ConnectorContext;
  readonly #formats: FileFormats;
  readonly #listing: Listing;
  readonly #comparer: FileComparer;
  readonly #minAgeMs: number;
  readonly #warned = new Set<string>();
  readonly #dirtyNames = new DirtyNames();
  #planning: Promise<unknown> = Promise.resolve();
  #seal: Seal | undefined;
  #replay: FileReplay | undefined;
  /** Files are ordered by their listed times, so any change to the listing may reorder them. */
  #orderVersion = 0;
  /** The last empty batch, which is returned again for the same offset during the backoff. */
  #idle: { readonly at: string; readonly untilMs: number; readonly batch: SourceBatch } | undefined;
  #rowsPerByte = 1 / USUAL_ROW_BYTES;

  constructor(spec: FileSourceSpec, decoding: Decoding, context: ConnectorContext) {
    this.#spec = spec;
    this.#context = context;
    this.#minAgeMs = durationMs(spec.file.minFileAge);
    this.#formats = new FileFormats(decoding, context.folder);
    this.#comparer = new FileComparer(this.#formats, context.folder);
    this.#listing = new Listing(spec.file.path, context, (name) => {
      this.#orderVersion++;
      this.#dirtyNames.add(name);
    });
  }

  /** Plans run one at a time, because they share the listing and each refreshes it. */
  plan(position: Position, limits: BatchLimits): Promise<SourceBatch> {
    const planned = this.#planning.then(
      () => this.#replay?.plan(position, limits) ?? this.#planWithBackoff(position, limits),
    );
    this.#planning = planned.catch(() => undefined);
    return planned;
  }

  async seal(position: Position, purpose: SealPurpose): Promise<void> {
    await this.#planning;
    if (this.#seal || this.#replay) return;
    const [{ path }, { folder, log }] = [this.#spec.file, this.#context];
    await this.#listing.refresh('full');
    // After a rotation, the log may not have been created again yet.
    const isRotated =
      position.ledger.size > 0 &&
      this.#listing.rotationsOf(nameOf(resolve(folder, path), folder)).length > 0;
    if (!this.#listing.exists && !isRotated && purpose === 'availableNow') {
      throw missingPath(path, folder);
    }
    this.#seal = { atMs: this.#context.nowMs(), isEnding: purpose !== 'backlog', removed: [] };
    this.#idle = undefined;
    const young = [...this.#listing.files.values()].filter((file) => !this.#isOldEnough(file));
    if (young.length > 0 && this.#seal.isEnding) {
      log('warn', 'Files younger than minFileAge are left unread', { path, files: young.length });
    }
  }

  async replayTo(end: Position, fromMs: number | undefined): Promise<void> {
    await this.#planning;
    const { file, startFrom } = this.#spec;
    this.#replay ??= new FileReplay(file.path, this.#formats, this.#context);
    const start = startOf(startFrom, this.#context.timeZone);
    this.#replay.setEnd(historyAt(end, start, fromMs));
  }

  read(range: Range, into: ReadTarget): Promise<ReadCounts> {
    return this.#formats.read(fileSplits.parse(range.extent), into);
  }

  close(): Promise<void> {
    this.#listing.close();
    this.#replay?.close();
    return this.#formats.close();
  }

  async #planWithBackoff(position: Position, limits: BatchLimits): Promise<SourceBatch> {
    const [at, nowMs] = [JSON.stringify(position.offset), this.#context.nowMs()];
    if (this.#idle && this.#idle.at === at && nowMs < this.#idle.untilMs) return this.#idle.batch;
    if (!this.#seal) await this.#listing.refresh('incremental');
    const batch = await this.#planWithRetries(position, limits);

    const names = this.#listing.folderCount + (this.#dirtyNames.at(batch.offset)?.size ?? 0);
    const backsOff = batch.ledgerChanges?.size === 0 && names > BACKOFF_NAMES && !this.#seal;
    const untilMs = nowMs + Math.min(names * BACKOFF_MS_PER_NAME, 1000);
    this.#idle = backsOff ? { at, untilMs, batch } : undefined;
    return batch;
  }

  /** A listing taken during a rotation can look like data loss, so a second one has to confirm it. */
  async #planWithRetries(position: Position, limits: BatchLimits): Promise<SourceBatch> {
    for (let attempt = 1; ; attempt++) {
      try {
        const batch = await this.#planOnce(position, limits);
        const { losses = [] } = batch;
        if (losses.length === 0 || attempt > 1) {
          for (const loss of losses) acceptLoss(this.#spec.onDataLoss, loss);
          return batch;
        }
      } catch (error) {
        const hasChanged = error instanceof WeirError && error.reason === 'InputChanged';
        if (!hasChanged || attempt === MAX_ATTEMPTS) throw error;
      }
      await this.#listAgain();
    }
  }

  /** Even a sealed source lists again, because rotation may have renamed the sealed input. */
  async #listAgain(): Promise<void> {
    const { files } = this.#listing;
    const before = new Map(files);
    await this.#listing.refresh('full');
    if (!this.#seal) return;
    const added = [...files.values()].filter(({ name }) => !before.has(name));
    const traces = new Set(added.flatMap(({ name, identity }) => [identity, firstWordOf(name)]));
    for (const [name, file] of before) {
      const mayBeRotated = traces.has(file.identity) || traces.has(firstWordOf(name));
      if (files.has(name) || mayBeRotated) continue;
      if (this.#isOldEnough(file)) this.#seal.removed.push(file);
    }
  }

  async #planOnce(position: Position, limits: BatchLimits): Promise<SourceBatch> {
    const { file: settings, maxRowsPerTrigger: rows = Infinity, startFrom } = this.#spec;
    const nowMs = this.#seal?.atMs ?? this.#context.nowMs();
    const ledger = new Ledger(position, nowMs);
    const context: PlanContext = {
      ledger,
      listing: this.#listing,
      comparer: this.#comparer,
      dirtyNames: this.#dirtyNames.at(position.offset),
      nowMs,
      forgetAfterMs: durationMs(settings.forgetAfter),
      isEnding: this.#seal?.isEnding ?? false,
      losses: [],
      warn: (message, file) => this.#warnOnce(message, file),
    };
    const start = ledger.isNew ? startOf(startFrom, this.#context.timeZone) : 'earliest';
    const { unread, dirty } = await enumerateFiles(context, start);
    this.#reportRemoved(context);

    const batch = new FileBatch(context, this.#formats, {
      rows,
      ...limits,
      files: settings.maxFilesPerTrigger ?? Infinity,
      defersChangedFiles: !this.#seal && this.#minAgeMs > 0,
      ageMs: (file) => this.#ageMs(file),
    });
    const left = await batch.fill(unread.filter((file) => this.#isOldEnough(file)));
    this.#rowsPerByte = batch.rowsPerByte ?? this.#rowsPerByte;

    const { offset } = ledger;
    this.#dirtyNames.set(position.offset, dirty);
    this.#dirtyNames.set(offset, [...dirty, ...ledger.changes.keys()]);
    const missing = this.#listing.exists
      ? undefined
      : missingPath(settings.path, this.#context.folder).message;
    if (missing) this.#warnOnce(missing, settings.path);
    return {
      ranges: batch.ranges(),
      offset,
      ledgerChanges: ledger.changes,
      hasUnread: left !== undefined,
      endsAtFileLimit: batch.isAtFileLimit,
      orderVersion: this.#orderVersion,
      backlogRows: left ? Math.max(1, Math.round(left.rows + left.bytes * this.#rowsPerByte)) : 0,
      losses: context.losses,
      missing,
    };
  }

  /** Sealed files that were deleted unread are data loss. Each gets an entry, to be reported once. */
  #reportRemoved({ ledger, nowMs, isEnding, losses }: PlanContext): void {
    for (const file of (isEnding && this.#seal?.removed) || []) {
      if (ledger.has(file.name) || this.#listing.files.has(file.name)) continue;
      ledger.set(file.name, { ...unreadEntry(file), goneSinceMs: nowMs });
      losses.push(`${file.name} was removed before it had been read`);
    }
  }

  #isOldEnough(file: ListedFile): boolean {
    return this.#minAgeMs === 0 || this.#ageMs(file) >= this.#minAgeMs;
  }

  #ageMs({ changedMs }: ListedFile): number {
    return (this.#seal?.atMs ?? this.#context.nowMs()) - changedMs;
  }

  #warnOnce(message: string, file: string): void {
    if (this.#warned.has(message + file)) return;
    this.#warned.add(message + file);
    this.#context.log('warn', message, { file });
  }
}

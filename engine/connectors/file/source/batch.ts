// Fills one batch with splits, each from its file's offset in the ledger.
import { inputChanged } from '../../data-loss.ts';
import type { BatchLimits, Range } from '../../source.ts';
import { timeSlicer } from './disk.ts';
import type { FileFormats } from './formats.ts';
import type { InputFile } from './input.ts';
import { type Entry, historyOf, isSkipped, lastSeen, wholeFileEntry } from './ledger.ts';
import type { ListedFile } from './listed-file.ts';
import type { PlanContext } from './matching.ts';
import { costOf, type PlannedSplit, rangesOf } from './ranges.ts';
import { type SplitPlan, WRITER_IDLE_MS, type WriterState } from './split.ts';

/**
 * A batch that ends inside a file holds the watermark back, which keeps more rows in state. So a
 * batch may exceed its bytes by this factor, if that lets it end at `maxFilesPerTrigger`.
 */
const MAX_OVERSHOOT = 1.25;
const WRITER_FINISHED_MS = 3_600_000;
/** A buffered writer flushes whole blocks, so a file that ends on a block probably has more to come. */
const BLOCK_BYTES = 4096;

/**
 * The files that had nothing left but an unfinished record, with the offset and writer state at the
 * time. They are not scanned again until one of those changes, or the file does.
 */
const unfinished = new WeakMap<ListedFile, string>();

interface BatchOptions extends BatchLimits {
  readonly rows: number;
  readonly files: number;
  /** Whether a file that has changed since it was listed must wait out `minFileAge` again. */
  readonly defersChangedFiles: boolean;
  readonly ageMs: (file: ListedFile) => number;
}

export class FileBatch {
  /** An estimate from the last file that was planned. */
  rowsPerByte: number | undefined;
  readonly #context: PlanContext;
  readonly #formats: FileFormats;
  readonly #options: BatchOptions;
  readonly #splits: PlannedSplit[] = [];
  #bytes = 0;
  #rows = 0;

  constructor(context: PlanContext, formats: FileFormats, options: BatchOptions) {
    this.#context = context;
    this.#formats = formats;
    this.#options = options;
  }

  /** Whether it has `maxFilesPerTrigger` files, each to its end. */
  get isAtFileLimit(): boolean {
    return this.#splits.length >= this.#options.files && this.#splits.at(-1)?.plan.rest !== 'ready';
  }

  /** Returns what did not fit, if anything: the rows left in the last file, and the others' bytes. */
  async fill(files: readonly ListedFile[]): Promise<{ rows: number; bytes: number } | undefined> {
    const { ledger, comparer } = this.#context;
    const yieldIfDue = timeSlicer();
    const bytesFrom = (index: number): number =>
      files
        .slice(index)
        .reduce(
          (sum, { name, size }) => sum + Math.max(0, size - (ledger.get(name)?.relied ?? 0)),
          0,
        );

    for (const [index, listed] of files.entries()) {
      if (!this.#hasRoomFor(listed)) return { rows: 0, bytes: bytesFrom(index) };
      const plan = await comparer.open(listed, (file) => this.#add(file, listed));
      if (plan?.rest === 'ready') return { rows: plan.rowsLeft, bytes: bytesFrom(index + 1) };
      await yieldIfDue();
    }
    return undefined;
  }

  ranges(): Range[] {
    return rangesOf(this.#splits, this.#options.readers);
  }

  /** A file that would fit whole in the next batch waits for it, as whole files are read fastest. */
  #hasRoomFor({ size }: ListedFile): boolean {
    const { bytes, rows, files } = this.#options;
    if (this.#splits.length === 0) return true;
    if (this.#splits.length >= files || this.#rows >= rows || this.#bytes >= bytes) return false;
    return size > bytes || this.#bytes + size <= bytes;
  }

  /** Adds as much of the file as fits. Undefined when it has nothing new. */
  async #add(file: InputFile, listed: ListedFile): Promise<SplitPlan | undefined> {
    const { ledger, isEnding, warn } = this.#context;
    const { name } = listed;
    const entry = ledger.get(name);
    const size = Math.max(listed.size, entry?.relied ?? 0);
    const isAsListed = size === file.size && listed.modifiedMs === file.modifiedMs;
    if (!isAsListed && this.#options.defersChangedFiles) return undefined;
    const ageMs = isAsListed ? this.#options.ageMs(listed) : 0;
    const writer = size === file.size ? writerState(entry, size, ageMs, isEnding) : 'active';
    const attempt = `${entry?.offset} ${writer}`;
    if (unfinished.get(listed) === attempt) return undefined;

    const seen = { ...listed, size };
    if (entry && !file.startsWith(entry)) throw inputChanged(name);
    if (entry && !entry.partial && entry.relied === size) {
      ledger.set(name, { ...entry, ...lastSeen(seen) });
      return undefined;
    }
    const start = entry ? await this.#resumeOffset(file, entry) : 0;
    if (start === undefined) {
      ledger.set(name, wholeFileEntry(seen, file));
      return undefined;
    }

    const { rows, readers } = this.#options;
    const limits = { maxBytes: this.#maxBytes(size - start), maxRows: rows - this.#rows, readers };
    const plan = await this.#formats.of(name).planSplit({ file, size, start, writer, ...limits });
    if (size > 0) this.rowsPerByte = plan.rowsInFile / size;
    const end = plan.boundaries.at(-1) ?? start;
    if (plan.rest === 'unfinished') {
      if (isEnding) warn('An unfinished last record is left for the next run', name);
      if (end === (entry?.offset ?? start)) {
        unfinished.set(listed, attempt);
        return plan;
      }
    }

    const relied = plan.reliesOnBytes;
    const fingerprint = file.fingerprint(relied);
    const marks = plan.checksums ?? entry?.marks;
    const unterminated = end === entry?.offset ? entry.unterminated : plan.unterminated;
    ledger.set(name, {
      ...(entry && historyOf(entry)),
      ...(entry && end > start && { order: ledger.nextNumber() }),
      ...(entry && isSkipped(entry) && { begin: start }),
      ...lastSeen(seen),
      offset: end,
      relied,
      fingerprint,
      ...(marks && { marks }),
      ...(plan.rest !== 'none' && { partial: true }),
      ...(unterminated && { unterminated }),
      ...(!unterminated && growsByLines(entry, size) && { growing: true }),
      ...(entry?.unmatched && { unmatched: true }),
    });
    const version = { size, fingerprint: size === relied ? fingerprint : file.fingerprint(size) };
    this.#splits.push({ split: { name, start: plan.start ?? start, end, ...version }, plan });
    this.#bytes += costOf(plan);
    this.#rows += plan.rows;
    return plan;
  }

  /** How many bytes the next file may add to the batch. */
  #maxBytes(unreadBytes: number): number {
    const { bytes, files } = this.#options;
    const withOvershoot = bytes * MAX_OVERSHOOT - this.#bytes;
    const completesBatch = this.#splits.length + 1 === files && unreadBytes <= withOvershoot;
    return completesBatch ? withOvershoot : bytes - this.#bytes;
  }

  /** Where to resume in a file that may have grown. Undefined when any offset might repeat rows. */
  async #resumeOffset(file: InputFile, entry: Entry): Promise<number | undefined> {
    const { offset } = entry;
    const text = this.#formats.textOf(file);
    if (offset === 0 || (!text && file.size === entry.relied)) return offset;
    if (!text) {
      if (entry.passedOver) return 0;
      this.#context.losses.push(`${file.name} was added to after it was read`);
      return undefined;
    }
    if (offset === undefined) return text.endOfRecords(entry.relied);
    if (!entry.unterminated) return offset;

    const resumed = await text.resumeUnterminated(offset);
    if (resumed.wasTruncated && !entry.passedOver) {
      this.#context.losses.push(
        `${file.name} was read while its last record was half written (file.minFileAge makes the source wait for a slow writer)`,
      );
    }
    return resumed.offset;
  }
}

/**
 * A writer may pause inside a record for any time, yet many finished files lack their last line end.
 * So the wait is short by default, and long when there is a sign that more will come.
 */
function writerState(
  entry: Entry | undefined,
  size: number,
  ageMs: number,
  isEnding: boolean,
): WriterState {
  const growing = growsByLines(entry, size);
  if (ageMs >= WRITER_FINISHED_MS || (isEnding && !growing)) return 'finished';
  return ageMs >= WRITER_IDLE_MS && !growing && size % BLOCK_BYTES !== 0 ? 'idle' : 'active';
}

/** Whether the file's writer has been seen to stop at a line end, and to append more later. */
function growsByLines(entry: Entry | undefined, size: number): boolean {
  if (!entry?.offset || entry.unterminated) return false;
  return entry.growing ?? (!entry.partial && size > entry.size);
}

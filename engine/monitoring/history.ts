// The recent past that the status page shows. It is in this process's memory, and bounded.
import type { Problem } from '../checkpoint/control.ts';
import type { Observer } from './observer.ts';
import type { Figures } from './present.ts';
import { inputRowsOf, type Progress, total } from './progress.ts';

const MAX_SAMPLES = 300;
const MAX_BATCHES = 10;
const MAX_ERRORS = 10;
const MAX_MESSAGE_LENGTH = 2000;

/** Quicker batches share a sample. Just under a second, so that a trigger of 1s has one each. */
const SAMPLE_EVERY_MS = 900;

/** A point of the charts. What only a batch can tell is undefined when there was none. */
export interface Sample {
  readonly atMs: number;
  readonly processingMs: number | undefined;
  readonly intervalMs: number | undefined;
  /** Rows read for each second of the clock, and for each second of processing. */
  readonly inputRate: number | undefined;
  readonly processingRate: number | undefined;
  readonly backlogRows: number;
  readonly stateBytes: number;
  readonly watermarkLagMs: number | undefined;
}

export interface RecentError extends Problem {
  readonly lastAtMs: number;
  readonly times: number;
}

export class History implements Observer {
  /** Oldest first. */
  samples: readonly Sample[] = [];
  /** Newest first, as are the errors. */
  batches: readonly Progress[] = [];
  errors: readonly RecentError[] = [];
  readonly #figures: () => Figures | undefined;
  #unsampled: Progress[] = [];
  #sampledAtMs: number | undefined;

  constructor(figures: () => Figures | undefined) {
    this.#figures = figures;
  }

  onBatch(progress: Progress): void {
    this.batches = [progress, ...this.batches].slice(0, MAX_BATCHES);
    this.#unsampled.push(progress);
    this.#sample(progress.processingMs);
  }

  onIdle(): void {
    this.#sample();
  }

  onHeldUp(): void {
    this.#sample();
  }

  onProblem({ kind, reason, message: whole }: Problem): void {
    const message = whole.slice(0, MAX_MESSAGE_LENGTH);
    const same = this.errors.find((error) => error.message === message);
    const latest = { kind, reason, message, lastAtMs: Date.now(), times: (same?.times ?? 0) + 1 };
    this.errors = [latest, ...this.errors.filter((error) => error !== same)].slice(0, MAX_ERRORS);
  }

  onTermEnded(): void {
    [this.#unsampled, this.#sampledAtMs] = [[], undefined];
  }

  /** A batch counts at its start, since that is when the rows that it reads have all arrived. */
  #sample(agoMs = 0): void {
    const nowMs = performance.now() - agoMs;
    const elapsedMs = this.#sampledAtMs === undefined ? undefined : nowMs - this.#sampledAtMs;
    if (elapsedMs !== undefined && elapsedMs < SAMPLE_EVERY_MS) return;
    const figures = this.#figures();
    if (!figures) return;
    const sample = sampleOf(figures, this.#unsampled, elapsedMs);
    // A quiet spell takes two samples, however long it is, and so pushes no batch out.
    const goesOnQuietly =
      this.samples.length >= 2 && [...this.samples.slice(-2), sample].every(isQuiet);
    this.samples = [...(goesOnQuietly ? this.samples.slice(0, -1) : this.samples), sample].slice(
      -MAX_SAMPLES,
    );
    [this.#unsampled, this.#sampledAtMs] = [[], nowMs];
  }
}

function sampleOf(
  figures: Figures,
  batches: readonly Progress[],
  elapsedMs: number | undefined,
): Sample {
  const atMs = Date.now();
  const rows = total(batches, inputRowsOf);
  const busyMs = total(batches, ({ processingMs }) => processingMs);
  const mean = (sum: number): number | undefined =>
    batches.length > 0 ? sum / batches.length : undefined;
  const perSecond = (ms: number | undefined): number | undefined =>
    ms ? (rows * 1000) / ms : undefined;
  const watermark = figures.report.watermark?.time;
  return {
    atMs,
    processingMs: mean(busyMs),
    intervalMs: mean(total(batches, ({ intervalMs }) => intervalMs)),
    inputRate: perSecond(elapsedMs),
    processingRate: perSecond(busyMs),
    backlogRows: total([...figures.backlogRows.values()], (each) => each),
    stateBytes: figures.stateBytes,
    watermarkLagMs: watermark === undefined ? undefined : atMs - Date.parse(watermark),
  };
}

function isQuiet({ processingMs, backlogRows }: Sample): boolean {
  return processingMs === undefined && backlogRows === 0;
}

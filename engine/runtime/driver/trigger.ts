// When the next batch may start. One that overruns its interval is followed at once, and triggers
// that were missed do not queue.
import { durationMs } from '../../../crds/duration.ts';
import type { QuerySpec } from '../../../crds/streaming-query.ts';

/** Without an interval, sources are asked often after input, and less often the longer there is none. */
const MIN_POLL_MS = 5;
const MAX_POLL_MS = 200;

export interface Firing {
  readonly delayMs: number;
  readonly intervalMs: number;
}

/** Times are on a monotonic clock. */
export class Trigger {
  readonly #intervalMs: number;
  #dueAtMs: number | undefined;
  #lastBatchAtMs: number | undefined;
  #pollMs = MIN_POLL_MS;

  constructor({ processingTime }: QuerySpec['trigger']) {
    this.#intervalMs = processingTime === undefined ? 0 : durationMs(processingTime);
  }

  waitMs(nowMs: number): number {
    return Math.max(0, (this.#dueAtMs ?? nowMs) - nowMs);
  }

  fire(nowMs: number): Firing {
    const lateMs = Math.max(0, nowMs - (this.#dueAtMs ?? nowMs));
    // Keep to the grid through a timer's jitter, but not through an overrun.
    this.#dueAtMs = (lateMs < this.#intervalMs / 10 ? nowMs - lateMs : nowMs) + this.#intervalMs;
    if (this.#intervalMs > 0) return { delayMs: lateMs, intervalMs: this.#intervalMs };
    return { delayMs: 0, intervalMs: nowMs - (this.#lastBatchAtMs ?? nowMs) };
  }

  /** A batch that failed is tried again without waiting for another interval. */
  rearm(): void {
    this.#dueAtMs = undefined;
  }

  ranBatch(startedAtMs: number): void {
    this.#lastBatchAtMs = startedAtMs;
    this.#pollMs = MIN_POLL_MS;
  }

  foundNothing(nowMs: number): void {
    if (this.#intervalMs > 0) return;
    this.#dueAtMs = nowMs + this.#pollMs;
    this.#pollMs = Math.min(this.#pollMs * 2, MAX_POLL_MS);
  }
}

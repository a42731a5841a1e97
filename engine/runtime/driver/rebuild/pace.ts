// Shares the executors' time between a rebuild and the live Plan. Their batches take turns, so a
// replay's batch is kept to about one interval, and is the longest that a live batch has to wait.

const MIB = 1024 * 1024;
const MIN_BYTES = 4 * MIB;
const MIN_BATCH_MS = 500;
const INTERVAL_FILL = 0.8;
/** A batch has a fixed cost, about that of a live one, which must not be most of its time. */
const MIN_TIMES_LIVE = 3;
/** A replay has to read faster than the live Plan does, or it would never catch up. */
const MIN_SHARE = 2;

/** Times are on a monotonic clock. */
export class Pace {
  /** The most input that a replay's batch takes. It changes by halves, so that reading ahead works. */
  maxBytes = MIN_BYTES;
  #liveMs = 0;
  #replaysUntilMs = 0;
  #mayYield = true;

  /** Whether the live Plan may have the next batch. */
  isLiveTurn(nowMs: number): boolean {
    return this.#mayYield && nowMs >= this.#replaysUntilMs;
  }

  noteLive(elapsedMs: number, nowMs: number, replays: number): void {
    this.#liveMs = elapsedMs;
    this.#replaysUntilMs = nowMs + MIN_SHARE * replays * elapsedMs;
    this.#mayYield = false;
  }

  /** A replay that has become level stays so only if the others follow at once. */
  noteReplay(elapsedMs: number, intervalMs: number, replay: 'level' | 'full' | 'behind'): void {
    this.#mayYield = replay !== 'level';
    const wantedMs = Math.max(
      INTERVAL_FILL * intervalMs,
      MIN_TIMES_LIVE * this.#liveMs,
      MIN_BATCH_MS,
    );
    if (elapsedMs > 1.25 * wantedMs) this.maxBytes = Math.max(MIN_BYTES, this.maxBytes / 2);
    else if (replay === 'full' && elapsedMs < 0.6 * wantedMs && this.maxBytes < 2 ** 40)
      this.maxBytes *= 2;
  }
}

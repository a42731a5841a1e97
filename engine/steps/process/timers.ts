/** One key's timers, in milliseconds. */
export class Timers {
  changed = false;
  /** Ascending. Those before `#next` have fired. */
  #times: number[];
  #next = 0;

  constructor(timesMs: number[]) {
    this.#times = timesMs;
  }

  /** Null when there are none. */
  all(): number[] | null {
    return this.#next < this.#times.length ? this.#times.slice(this.#next) : null;
  }

  set(timeMs: number): void {
    const index = this.#indexFor(timeMs);
    if (this.#times[index] === timeMs) return;
    this.#times.splice(index, 0, timeMs);
    this.changed = true;
  }

  clear(timeMs: number): void {
    const index = this.#indexFor(timeMs);
    if (this.#times[index] !== timeMs) return;
    this.#times.splice(index, 1);
    this.changed = true;
  }

  takeDue(limitUs: number): number | undefined {
    const timeMs = this.#times[this.#next];
    if (timeMs === undefined || timeMs * 1000 > limitUs) return undefined;
    this.changed = true;
    if (++this.#next > this.#times.length / 2) {
      this.#times = this.#times.slice(this.#next);
      this.#next = 0;
    }
    return timeMs;
  }

  #indexFor(timeMs: number): number {
    let [low, high] = [this.#next, this.#times.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#times[middle] ?? Infinity) < timeMs) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

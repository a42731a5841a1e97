// A stop that is under way, and the moment at which it stops waiting.
import { durationMs } from '../../../crds/duration.ts';
import type { StopSpec } from '../../../crds/stop.ts';
import { WeirError } from '../../errors.ts';

export class Stopping {
  #reason: string | undefined;
  #sinceMs = 0;
  #abandon = new AbortController();

  /** Undefined unless the query is to stop. */
  get reason(): string | undefined {
    return this.#reason;
  }

  /** Aborts when the batch and the deliveries in flight are to be given up. */
  get signal(): AbortSignal {
    return this.#abandon.signal;
  }

  begin(reason: string): void {
    if (this.#reason !== undefined) return;
    this.#reason = reason;
    this.#sinceMs = performance.now();
  }

  /** Makes the stop immediate if its mode says so, or its time is up. */
  enforce({ mode, timeout }: StopSpec): void {
    const isUp = mode === 'immediate' || performance.now() - this.#sinceMs >= durationMs(timeout);
    if (this.#reason !== undefined && isUp) this.abandon();
  }

  abandon(): void {
    this.#abandon.abort(
      new WeirError('transient', 'Abandoned', 'the work in flight was given up for a stop'),
    );
  }

  cancel(): void {
    this.#reason = undefined;
    if (this.signal.aborted) this.#abandon = new AbortController();
  }
}

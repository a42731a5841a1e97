// The driver: what the executor that holds the lease does besides its share of the work. Its main
// loop follows the desired spec, runs batches and stops; the loops beside it watch the control
// record and the crew, deliver, report and tidy up.
import { durationMs } from '../../../crds/duration.ts';
import { type Desired, readDesired, type Report } from '../../checkpoint/control.ts';
import type { Member } from '../member.ts';
import type { Preparer } from '../preparer.ts';
import { errorOf, isLasting, problemOf } from '../problems.ts';
import { backoffMs, pause, withSignal } from '../wakeup.ts';
import { runBatch } from './batch.ts';
import { Crew } from './crew.ts';
import { Delivery } from './delivery.ts';
import type { Housekeeping } from './housekeeping.ts';
import type { Stopping } from './stopping.ts';
import type { Term } from './term.ts';
import { Versions } from './versions.ts';

const WATCH_EVERY_MS = 200;
const PARTING_DELIVERY_MS = 10_000;

/** How long a candidate waits for sinks to catch up. It may be what mends one that never will. */
const CANDIDATE_PATIENCE_MS = 3000;

export interface DriverOptions {
  readonly member: Member;
  readonly preparer: Preparer;
  /** It outlives a term, so that losing the lease neither forgets a stop nor restarts its timeout. */
  readonly stopping: Stopping;
  /** For `weir run`: return once the query is at rest, and throw what only a person can mend. */
  readonly attended: boolean;
}

export class Driver {
  readonly #term: Term;
  readonly #options: DriverOptions;
  readonly #housekeeping: Housekeeping;
  readonly #delivery: Delivery;
  readonly #versions: Versions;
  readonly #crew: Crew;
  #desired: Desired | undefined;

  constructor(term: Term, options: DriverOptions, housekeeping: Housekeeping) {
    this.#term = term;
    this.#options = options;
    this.#housekeeping = housekeeping;
    this.#delivery = new Delivery(term);
    this.#versions = new Versions(term, options.preparer, this.#delivery);
    this.#crew = new Crew(options.member, term.journal.head.owners, () => {
      const { head } = term.journal;
      const hasWork =
        head.state.layers.length > 0 && !term.status.isAtRest && !this.#versions.isSwitching;
      return hasWork ? this.#versions.parentOf(head) : undefined;
    });
  }

  async run(control: AbortController): Promise<Report> {
    const { signal, status } = this.#term;
    const loops = [
      this.#watch(),
      this.#crew.tend(signal),
      this.#housekeeping.run(),
      status.publish(signal),
    ];
    try {
      await this.#crew.look();
      await this.#readControl();
      await this.#loop();
      return status.report;
    } finally {
      if (!signal.aborted) await this.#part();
      control.abort();
      await Promise.all([...loops, this.#delivery.close(), this.#versions.close()]);
    }
  }

  async #loop(): Promise<void> {
    const { signal, status } = this.#term;
    const { member, attended } = this.#options;
    for (let failures = 0; !(member.description.leaving && this.#crew.isRelieved);) {
      signal.throwIfAborted();
      try {
        await this.#turn();
        failures = 0;
      } catch (error) {
        await this.#recover(error, ++failures);
      }
      if (!attended) continue;
      if (status.report.refusal) throw errorOf(status.report.refusal);
      if (this.#delivery.lastingFailure && !this.#versions.isSwitching)
        throw this.#delivery.lastingFailure;
      if (status.isAtRest) return;
    }
  }

  async #turn(): Promise<void> {
    const { status, signal } = this.#term;
    const { stopping, member, attended } = this.#options;
    if (this.#desired) await this.#versions.follow(this.#desired);
    if (attended && status.report.refusal) return;
    const version = this.#versions.current;
    if (this.#versions.isSwitching) await this.#makeWayForCandidate();
    else if (status.isAtRest) return this.#idle();
    if (!version) return stopping.reason ? this.#comeToRest('stopped') : this.#idle();
    const { stop, trigger, checkpoint } = version.plan.spec;
    member.ttlMs = durationMs(checkpoint.leaseTtl);

    if (stopping.reason) {
      status.update({ state: 'stopping', stopReason: stopping.reason });
      stopping.enforce(stop);
      if (stop.mode !== 'drain' || stopping.signal.aborted) return this.#comeToRest('stopped');
    }
    const ending = stopping.reason !== undefined || trigger.availableNow ? stop : undefined;
    const isDue = (): boolean =>
      ending !== undefined || version.trigger.waitMs(performance.now()) === 0;
    if (!isDue() || !this.#delivery.hasRoom) {
      await this.#versions.settle();
      if (isDue() && this.#delivery.hasRoom) return;
      return this.#idle(isDue() ? undefined : version.trigger.waitMs(performance.now()));
    }

    const hasMore = await withSignal([signal, stopping.signal], (batch) =>
      runBatch({
        term: this.#term,
        crew: this.#crew,
        versions: this.#versions,
        version,
        ending,
        signal: batch.signal,
      }),
    );
    status.clearProblem('batch');
    if (hasMore) return;
    if (ending) return this.#comeToRest(stopping.reason ? 'stopped' : 'completed');
    await this.#versions.settle();
  }

  #idle(limitMs = WATCH_EVERY_MS): Promise<void> {
    return this.#term.events.wait(Math.min(limitMs, WATCH_EVERY_MS), this.#term.signal);
  }

  async #makeWayForCandidate(): Promise<void> {
    this.#crew.cancelHandover();
    const untilMs = performance.now() + CANDIDATE_PATIENCE_MS;
    while (!this.#delivery.hasRoom && performance.now() < untilMs && !this.#term.signal.aborted)
      await this.#idle();
  }

  /** Delivers what is committed, unless the stop has become immediate, and reports the end. */
  async #comeToRest(state: 'stopped' | 'completed'): Promise<void> {
    const { status, signal } = this.#term;
    const { stopping } = this.#options;
    if (this.#versions.isSwitching) await this.#versions.settle();
    // One turn at a time, so that a new spec can still mend a sink that holds the stop up.
    if (!this.#delivery.isDrained && !stopping.signal.aborted) return this.#idle();
    await this.#versions.settle();
    await this.#delivery.close();
    this.#housekeeping.sweepSoon();
    await withSignal([signal, stopping.signal], (tidying) =>
      this.#housekeeping.tidy(tidying.signal),
    ).catch((error: unknown) => {
      if (!stopping.signal.aborted) throw error;
    });
    status.clearProblem('batch');
    status.update({ state, stopReason: stopping.reason });
    await status.write();
  }

  async #recover(error: unknown, failures: number): Promise<void> {
    const { status, signal, triage, journal } = this.#term;
    const { stopping, attended, member } = this.#options;
    const cause = triage(error);
    signal.throwIfAborted();
    this.#housekeeping.sweepSoon();
    this.#versions.current?.trigger.rearm();
    if (problemOf(cause).reason === 'Abandoned') return;
    if (isLasting(problemOf(cause))) {
      if (await this.#versions.fallBack(cause)) return;
      if (attended) throw cause;
    } else if (this.#versions.isSwitching && journal.head.plan) {
      // An outage is no fault of the candidate's, and may last.
      await this.#versions.settle();
    }
    status.noteProblem('batch', cause);

    const untilMs = performance.now() + backoffMs(failures);
    const situation = (): string =>
      [
        this.#desired?.revision,
        stopping.reason,
        stopping.signal.aborted,
        member.description.leaving,
      ].join();
    for (
      const before = situation();
      performance.now() < untilMs && situation() === before && !signal.aborted;
    ) {
      await this.#idle(untilMs - performance.now());
    }
  }

  /** What is committed goes out first, so that the next driver has nothing to repeat. */
  async #part(): Promise<void> {
    const { journal, status, signal } = this.#term;
    await withSignal([signal, AbortSignal.timeout(PARTING_DELIVERY_MS)], (parting) =>
      this.#delivery.drain(parting.signal, ({ failure }) => failure === undefined),
    );
    if (this.#delivery.withoutDelivered(journal.head) !== journal.head) {
      await journal.commit((head) => this.#delivery.withoutDelivered(head)).catch(() => undefined);
    }
    await status.write().catch(() => undefined);
  }

  async #watch(): Promise<void> {
    const { signal, status, triage } = this.#term;
    while (!signal.aborted) {
      await pause(WATCH_EVERY_MS, signal);
      const stop = this.#versions.current?.plan.spec.stop;
      if (stop) this.#options.stopping.enforce(stop);
      if (signal.aborted) return;
      await this.#readControl().then(
        () => status.clearProblem('control'),
        (error: unknown) => status.noteProblem('control', triage(error)),
      );
    }
  }

  async #readControl(): Promise<void> {
    const { stopping, attended } = this.#options;
    const desired = await readDesired(this.#term.journal.checkpoint);
    if (!desired || JSON.stringify(desired) === JSON.stringify(this.#desired)) return;
    if (desired.stop) stopping.begin('Suspended');
    else if (!attended) stopping.cancel();
    this.#desired = desired;
    this.#term.events.notify();
  }
}

// Which version of the query runs. A new spec becomes a candidate, whose first commit is also the
// switch to it. Until then nothing has changed, so if it is refused or fails, the old one runs on.
import type { Desired } from '../../checkpoint/control.ts';
import type { Update } from '../../checkpoint/journal.ts';
import type { Manifest } from '../../checkpoint/manifest.ts';
import { planChange } from '../../migration/change.ts';
import type { Plan } from '../../plan/plan.ts';
import { connectorContext, durabilityOf } from '../environment.ts';
import type { Preparer } from '../preparer.ts';
import { isLasting, problemOf } from '../problems.ts';
import { hashPlan, readPlan } from '../stored-plan.ts';
import type { Parent } from '../tasks.ts';
import { withSignal } from '../wakeup.ts';
import type { Delivery } from './delivery.ts';
import { Readers } from './readers.ts';
import { routesOf } from './route.ts';
import type { Term } from './term.ts';
import { Trigger } from './trigger.ts';
import { followDuckdb, prepareUpgrade } from './upgrade.ts';

const REMOVED_SINK_WAIT_MS = 30_000;

export interface Version {
  readonly plan: Plan;
  readonly readers: Readers;
  readonly trigger: Trigger;
}

interface Candidate extends Version {
  readonly revision: string;
  readonly attempt: string;
  readonly upgrade: Update;
}

export class Versions {
  readonly #term: Term;
  readonly #preparer: Preparer;
  readonly #delivery: Delivery;
  #running: Version | undefined;
  #candidate: Candidate | undefined;
  #followed: string | undefined;
  /** Executors trust their state only within one history, and a dropped candidate was a dead end. */
  #history: string;

  constructor(term: Term, preparer: Preparer, delivery: Delivery) {
    this.#term = term;
    this.#preparer = preparer;
    this.#delivery = delivery;
    this.#history = term.journal.newId();
  }

  /** The version that the next batch is of. */
  get current(): Version | undefined {
    return this.#candidate ?? this.#running;
  }

  get isSwitching(): boolean {
    return this.#candidate !== undefined;
  }

  /** The head, as the current version sees it. */
  get manifest(): Manifest {
    const { head } = this.#term.journal;
    return this.#candidate?.upgrade(head) ?? head;
  }

  parentOf({ plan, state, steps }: Manifest): Parent | undefined {
    return plan && { plan: plan.segment, state, steps, history: this.#history };
  }

  async follow({ revision, spec }: Desired): Promise<void> {
    if (revision === this.#followed) return;
    const { journal, status } = this.#term;
    await this.#dropCandidate();
    const stored =
      this.#running?.plan ??
      (journal.head.plan && (await readPlan(journal.checkpoint, journal.head.plan.segment)));
    // Afresh, since a stop may have sealed its sources and closed its sinks.
    if (stored) await this.#adopt(this.#versionOf(stored));
    if (stored) await followDuckdb(this.#term, stored);
    const wasRefused = status.report.revision === revision && status.report.refusal !== undefined;
    try {
      if (!wasRefused || !stored)
        await this.#propose(revision, await this.#preparer.plan(spec, stored), stored);
    } catch (error) {
      if (!isLasting(problemOf(this.#term.triage(error)))) throw error;
      this.#refuse(revision, error);
    }
    this.#followed = revision;
  }

  /** Commits on top of the switch to the candidate, if there is one. */
  async commit(update: Update = (head) => head): Promise<void> {
    const { journal, events } = this.#term;
    const candidate = this.#candidate;
    await journal.commit((head) =>
      update(this.#delivery.withoutDelivered(candidate?.upgrade(head) ?? head)),
    );
    events.notify();
    if (!candidate) return;
    this.#candidate = undefined;
    journal.end(candidate.attempt);
    await this.#adopt(candidate);
    this.#accept(candidate.revision);
  }

  /** Commits whatever waits for a commit, when no batch is coming to carry it. */
  async settle(): Promise<void> {
    const { head } = this.#term.journal;
    if (this.#candidate || this.#delivery.withoutDelivered(head) !== head) await this.commit();
  }

  /** Goes back to the running version after the candidate has failed. False if there is none. */
  async fallBack(error: unknown): Promise<boolean> {
    if (!this.#candidate || !this.#running) return false;
    this.#refuse(this.#candidate.revision, error);
    await this.#dropCandidate();
    return true;
  }

  async close(): Promise<void> {
    await Promise.all([this.#running?.readers.close(), this.#candidate?.readers.close()]);
  }

  async #propose(revision: string, plan: Plan, stored: Plan | undefined): Promise<void> {
    const { journal, environment } = this.#term;
    if (hashPlan(plan) === journal.head.plan?.hash) return this.#accept(revision);
    const change = await planChange(stored, plan, journal.head);
    const durability = durabilityOf(environment, plan.spec);
    if (!stored || durability !== durabilityOf(environment, stored.spec))
      await environment.verifyStore(durability);
    journal.checkpoint.setDurability(durability);
    await this.#drainRemovedSinks(plan);
    const attempt = journal.begin();
    try {
      const upgrade = await prepareUpgrade(this.#term, attempt, plan, change);
      this.#candidate = { ...this.#versionOf(plan), revision, attempt, upgrade };
    } catch (error) {
      journal.end(attempt);
      throw error;
    }
    // With nothing to go back to, a first version's failures are the query's own.
    if (!stored) this.#accept(revision);
  }

  async #drainRemovedSinks({ spec }: Plan): Promise<void> {
    const { journal, signal, environment } = this.#term;
    const isRemoved = (name: string): boolean =>
      !routesOf(spec, '').some((route) => route.name === name);
    await withSignal([signal, AbortSignal.timeout(REMOVED_SINK_WAIT_MS)], (control) =>
      this.#delivery.drain(
        control.signal,
        ({ route, waiting }) => isRemoved(route.name) && waiting.length > 0,
      ),
    );
    for (const { name, undelivered } of this.#delivery.withoutDelivered(journal.head).sinks) {
      if (isRemoved(name) && undelivered.length > 0) {
        environment.log(
          'warn',
          `sink ${name} is removed with ${undelivered.length} pieces that it would not take`,
        );
      }
    }
  }

  #versionOf(plan: Plan): Version {
    const { journal, environment } = this.#term;
    return {
      plan,
      readers: new Readers(plan, journal.checkpoint, connectorContext(environment, plan.spec)),
      trigger: new Trigger(plan.spec.trigger),
    };
  }

  async #adopt(version: Version): Promise<void> {
    const { journal, environment } = this.#term;
    await this.#running?.readers.close();
    this.#running = version;
    journal.checkpoint.setDurability(durabilityOf(environment, version.plan.spec));
    await environment.database.configure({ timeZone: version.plan.spec.timeZone });
    await this.#delivery.route(version.plan.spec);
    environment.observer?.onPlan?.(version.plan);
  }

  #accept(revision: string): void {
    const { status } = this.#term;
    const afresh =
      status.report.revision === revision
        ? {}
        : ({ state: 'running', stopReason: undefined } as const);
    status.update({ revision, refusal: undefined, ...afresh });
  }

  #refuse(revision: string, error: unknown): void {
    const refusal = problemOf(error);
    this.#accept(revision);
    this.#term.status.update({ refusal });
    this.#term.environment.log('error', refusal.message, { reason: refusal.reason });
  }

  async #dropCandidate(): Promise<void> {
    if (!this.#candidate) return;
    const { journal, environment } = this.#term;
    const { attempt, readers } = this.#candidate;
    this.#candidate = undefined;
    this.#history = journal.newId();
    journal.end(attempt);
    if (this.#running)
      journal.checkpoint.setDurability(durabilityOf(environment, this.#running.plan.spec));
    await readers.close();
  }
}

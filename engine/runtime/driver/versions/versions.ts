// Which version of the query runs. A new spec becomes a candidate, and its first commit is also the
// switch to it. Until then the checkpoint is unchanged, so if it is refused or fails, the old one
// runs on. A spec that needs a rebuild becomes the candidate once that has caught up.
import { isDeepStrictEqual } from 'node:util';
import type { RestoreFrom } from '../../../../crds/snapshot.ts';
import type { Desired } from '../../../checkpoint/control.ts';
import type { Update } from '../../../checkpoint/commit-log.ts';
import type { CommitRecord } from '../../../checkpoint/commit-record.ts';
import { pendingRestore } from '../../../checkpoint/restore.ts';
import { commitChangeToState } from '../../../checkpoint/snapshots.ts';
import { type Change, planChange } from '../../../migration/change.ts';
import type { Replay } from '../../../migration/replay.ts';
import type { Plan } from '../../../plan/plan.ts';
import { connectorContext, durabilityOf } from '../../environment.ts';
import { engineSpec, vetRestore } from '../../spec-compiler.ts';
import { isLasting, problemOf } from '../../problems.ts';
import { resourcesFor } from '../../resources.ts';
import { hashPlan, readPlan } from '../../stored-plan.ts';
import type { Parent } from '../../tasks.ts';
import { Rebuilder } from '../rebuild/rebuilder.ts';
import { checkDestinations } from '../sinks/destination-checks.ts';
import type { SinkWriters } from '../sinks/sink-writers.ts';
import { SourceCoordinator } from '../sources/coordinator.ts';
import { type DriverContext, triage } from '../context.ts';
import { Trigger } from '../trigger.ts';
import { restoreWithMirrors } from './restored-mirrors.ts';
import { followDuckdb, prepareUpgrade, withStore } from './upgrade.ts';

export interface Version {
  readonly plan: Plan;
  readonly sources: SourceCoordinator;
  readonly trigger: Trigger;
}

interface Candidate extends Version {
  readonly desired: Desired;
  readonly attempt: string;
  readonly upgrade: Update;
  /** Whether to take a snapshot before the switch, since that changes stored state. */
  readonly needsSnapshot: boolean;
}

export class Versions {
  readonly #context: DriverContext;
  readonly #sinks: SinkWriters;
  #running: Version | undefined;
  #candidate: Candidate | undefined;
  #rebuilder: Rebuilder | undefined;
  #reconciled: Desired | undefined;
  /**
   * An id that changes when a candidate is dropped or a snapshot restored, so that executors reload
   * their state.
   */
  #history: string;

  constructor(context: DriverContext, sinks: SinkWriters) {
    this.#context = context;
    this.#sinks = sinks;
    this.#history = context.commitLog.newId();
  }

  /** The version that the next batch runs. */
  get current(): Version | undefined {
    return this.#candidate ?? this.#running;
  }

  /** The rebuild that the desired spec waits for, if any. */
  get rebuilder(): Rebuilder | undefined {
    return this.#rebuilder;
  }

  get isSwitching(): boolean {
    return this.#candidate !== undefined;
  }

  /** The last commit record, as it will be once the candidate, if any, is switched to. */
  get head(): CommitRecord {
    const { head } = this.#context.commitLog;
    return this.#candidate?.upgrade(head) ?? head;
  }

  /** For a task of the live Plan, or of the replay with this index. */
  parentOf(
    { plan, state, steps, rebuild, newTransforms }: CommitRecord,
    replay?: number,
  ): Parent | undefined {
    if (!plan) return undefined;
    const live = { plan: plan.segment, steps };
    const replays = rebuild?.replays.map((each) => ({ plan: each.plan, steps: each.steps }));
    const own = replay === undefined ? live : replays?.[replay];
    const sideBySide = replays && [live, ...replays];
    return own && { ...own, state, newTransforms, history: this.#history, sideBySide };
  }

  /** Makes the desired spec the candidate, or reports why it is refused. Does nothing if it has already. */
  async reconcile(desired: Desired): Promise<void> {
    const { revision, snapshotIn } = desired;
    const { status } = this.#context;
    const refusal = status.report.revision === revision ? status.report.refusal : undefined;
    // A refused spec is tried again only if it lacked a snapshot, which the operator has since
    // found.
    const lacksSnapshot = refusal?.reason === 'SnapshotNotFound';
    const isSamePlace = snapshotIn === this.#reconciled?.snapshotIn;
    // Within one revision, the operator may swap a secret in the spec for a reference.
    const isReconciled =
      revision === this.#reconciled?.revision &&
      isDeepStrictEqual(desired.spec, this.#reconciled.spec);
    if (isReconciled && (!lacksSnapshot || isSamePlace)) return;
    await this.#dropCandidate();
    await this.#closeRebuilder();
    const isOpen = await this.#reopen();
    await this.#unlessRefused(revision, async () => {
      if (!isOpen) this.#postpone(revision);
      else if (!refusal || lacksSnapshot || !this.#running) await this.#consider(desired);
    });
    this.#reconciled = desired;
  }

  /** Makes the rebuilt version the candidate. No batch may have run since its replays became level. */
  async finishRebuild(): Promise<void> {
    const rebuilder = this.#rebuilder;
    if (!rebuilder) return;
    const { desired, planned, replays } = rebuilder;
    await this.#unlessRefused(desired.revision, async () => {
      rebuilder.verify();
      await this.#prepare(desired, planned.plan, planned.change, replays);
      this.#context.environment.log('info', rebuilder.summary);
    });
    await this.#closeRebuilder();
  }

  /** Refuses the desired spec, since its replay has failed. The running version goes on. */
  async callOffRebuild(error: unknown): Promise<void> {
    if (this.#rebuilder) this.#refuse(this.#rebuilder.desired.revision, error);
    await this.#closeRebuilder();
    await this.#dropRebuild();
  }

  /** Commits an update, together with the sinks' progress and the switch to the candidate, if any. */
  async commit(update: Update = (head) => head): Promise<void> {
    const { commitLog, events, environment } = this.#context;
    const candidate = this.#candidate;
    const whole: Update = (head) =>
      update(this.#sinks.withProgress(candidate?.upgrade(head) ?? head));
    if (candidate?.needsSnapshot) await commitChangeToState(commitLog, environment.nowMs(), whole);
    else await commitLog.commit(whole);
    if (!candidate) return events.notify();
    this.#candidate = undefined;
    commitLog.end(candidate.attempt);
    // A writer with the old settings would take the new version's output to the old destination.
    await this.#sinks.closeChanged(candidate.plan.spec);
    events.notify();
    await this.#adopt(candidate);
    this.#accept(candidate.desired);
  }

  /** Commits the sinks' progress and a candidate, for when no batch is coming to commit them. */
  async commitPending(): Promise<void> {
    const { head } = this.#context.commitLog;
    if (this.#candidate || this.#sinks.withProgress(head) !== head) await this.commit();
  }

  /** Goes back to the running version after the candidate has failed. False for a first version. */
  async rollBack(error: unknown): Promise<boolean> {
    if (!this.#candidate || !this.#context.commitLog.head.plan) return false;
    this.#refuse(this.#candidate.desired.revision, error);
    await this.#dropCandidate();
    return true;
  }

  async close(): Promise<void> {
    await Promise.all([
      this.#running?.sources.close(),
      this.#candidate?.sources.close(),
      this.#rebuilder?.close(),
    ]);
  }

  /**
   * Opens the stored Plan afresh, since a stop may have sealed its sources and closed its sinks.
   * False if a stop interrupts the rehash for a new DuckDB version.
   */
  async #reopen(): Promise<boolean> {
    if (this.#context.commitLog.head.plan?.restored) return true;
    const stored = await this.#storedPlan();
    if (!stored) return true;
    await this.#adopt(this.#versionOf(stored));
    const context = this.#abandonable();
    try {
      await followDuckdb(context, stored);
      return true;
    } catch (error) {
      if (!context.signal.aborted || this.#context.signal.aborted) throw error;
      // No batch may run on the old hashes. The resume is a new revision, and starts again.
      await this.#closeRunning();
      return false;
    }
  }

  async #unlessRefused(revision: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      const problem = problemOf(triage(this.#context, error));
      if (problem.reason === 'Abandoned') this.#postpone(revision);
      else if (isLasting(problem)) this.#refuse(revision, error);
      else throw error;
    }
  }

  /**
   * What it has replayed stays in the commit record, in case its spec comes back. It stays in the
   * report until a spec is accepted or refused, since the query would otherwise look ready.
   */
  async #closeRebuilder(): Promise<void> {
    const closed = this.#rebuilder;
    this.#rebuilder = undefined;
    this.#context.status.clearProblem('rebuild');
    await closed?.close();
  }

  async #dropRebuild(): Promise<void> {
    const { commitLog, environment } = this.#context;
    if (!commitLog.head.rebuild) return;
    await commitLog.commit((head) => ({ ...head, rebuild: undefined }));
    environment.log('info', 'the rebuild is called off');
  }

  async #storedPlan(): Promise<Plan | undefined> {
    const { checkpoint, head } = this.#context.commitLog;
    return this.#running?.plan ?? (head.plan && (await readPlan(checkpoint, head.plan.segment)));
  }

  async #consider(desired: Desired): Promise<void> {
    const { revision, spec } = desired;
    const { commitLog } = this.#context;
    const { restoreFrom, checkpoint } = engineSpec(spec);
    // The report is written before any version runs, and a store that never syncs must take it.
    if (!this.#running && checkpoint.durability === 'memory')
      commitLog.checkpoint.setDurability('memory');
    const from = pendingRestore(restoreFrom, commitLog.head);
    // A stop comes before a restore, which then waits for the resume.
    if (from && this.#context.stopRequest.reason) return this.#postpone(revision);
    if (from) await this.#restore(desired, from);
    const stored = await this.#storedPlan();
    await this.#propose(desired, await this.#context.compiler.plan(spec, stored), stored);
  }

  async #restore({ spec, snapshotIn }: Desired, from: RestoreFrom): Promise<void> {
    const { commitLog, environment, compiler, signal } = this.#abandonable();
    const source = environment.openCheckpoint(snapshotIn ?? commitLog.checkpoint.id);
    const { restore } = await vetRestore(source, from, spec, compiler);
    // A piece in flight would count as undelivered, and so arrive both before and after the restore.
    await this.#sinks.flush(signal);
    signal.throwIfAborted();
    await restoreWithMirrors(commitLog, restore, environment.nowMs(), (plan, work) =>
      withStore(this.#abandonable(), plan, work),
    );
    await this.#sinks.close();
    environment.log('info', `restored snapshot ${from.snapshot}`);
    this.#history = commitLog.newId();
    await this.#closeRunning();
  }

  async #closeRunning(): Promise<void> {
    const ended = this.#running;
    this.#running = undefined;
    await ended?.sources.close();
  }

  /** The context, with a signal that also aborts when a stop becomes immediate. */
  #abandonable(): DriverContext {
    return {
      ...this.#context,
      signal: AbortSignal.any([this.#context.signal, this.#context.stopRequest.signal]),
    };
  }

  async #propose(desired: Desired, plan: Plan, stored: Plan | undefined): Promise<void> {
    const { commitLog, status } = this.#context;
    if (this.#running && hashPlan(plan) === commitLog.head.plan?.hash) {
      await this.#dropRebuild();
      return this.#accept(desired);
    }
    const change = await planChange(stored, plan, commitLog.head);
    if (stored) await checkDestinations(this.#abandonable(), stored, plan);
    const { rebuild } = change;
    if (!stored || !rebuild) return this.#prepare(desired, plan, change);
    const planned = { stored, plan, change, rebuild };
    this.#rebuilder = await Rebuilder.open(this.#abandonable(), desired, planned);
    // A failure of the old version's batches must not stall the spec that may mend it.
    status.clearProblem('batch');
    // The owner stays as it is until the switch, since that tells whether the stored Plan may run.
    status.update({ revision: desired.revision, refusal: undefined });
  }

  async #prepare(
    desired: Desired,
    plan: Plan,
    change: Change,
    replays?: readonly Replay[],
  ): Promise<void> {
    const { commitLog, environment } = this.#context;
    const isFirst = !commitLog.head.plan;
    const durability = durabilityOf(environment, plan.spec);
    if (!this.#running || durability !== durabilityOf(environment, this.#running.plan.spec))
      await environment.verifyStore(durability);
    commitLog.checkpoint.setDurability(durability);
    await this.#sinks.drainRemoved(plan.spec, this.#abandonable().signal);
    const attempt = commitLog.begin();
    try {
      const upgrade = await prepareUpgrade(this.#abandonable(), attempt, plan, change, replays);
      const needsSnapshot = change.changesState && this.#running !== undefined;
      this.#candidate = { ...this.#versionOf(plan), desired, attempt, upgrade, needsSnapshot };
    } catch (error) {
      commitLog.end(attempt);
      throw error;
    }
    // A first version is accepted at once: there is none to roll back to if its batches fail.
    if (isFirst) {
      this.#accept(desired);
      await this.#sinks.configure(plan.spec);
    }
  }

  #versionOf(plan: Plan): Version {
    const { commitLog, environment } = this.#context;
    return {
      plan,
      sources: new SourceCoordinator(plan, commitLog, connectorContext(environment, plan.spec)),
      trigger: new Trigger(plan.spec),
    };
  }

  async #adopt(version: Version): Promise<void> {
    const { commitLog, environment } = this.#context;
    await this.#running?.sources.close();
    this.#running = version;
    commitLog.checkpoint.setDurability(durabilityOf(environment, version.plan.spec));
    await environment.database.configure({
      timeZone: version.plan.spec.timeZone,
      ...resourcesFor(version.plan.spec),
    });
    await this.#sinks.configure(version.plan.spec);
    environment.observer?.onPlan?.(version.plan);
  }

  #accept({ revision, owner }: Desired): void {
    this.#context.status.update({ revision, owner, refusal: undefined, rebuild: undefined });
  }

  /** A stop has come first. The resume is a new revision, which takes the change up again. */
  #postpone(revision: string): void {
    this.#context.status.update({ revision, refusal: undefined });
  }

  #refuse(revision: string, error: unknown): void {
    const refusal = problemOf(error);
    this.#context.status.update({ revision, refusal, rebuild: undefined });
    this.#context.environment.log('error', refusal.message, { reason: refusal.reason });
  }

  async #dropCandidate(): Promise<void> {
    if (!this.#candidate) return;
    const { commitLog, environment } = this.#context;
    const { attempt, sources } = this.#candidate;
    this.#candidate = undefined;
    this.#history = commitLog.newId();
    commitLog.end(attempt);
    if (this.#running)
      commitLog.checkpoint.setDurability(durabilityOf(environment, this.#running.plan.spec));
    await sources.close();
  }
}

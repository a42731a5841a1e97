// Manages a query under `--checkpoint`: it writes the desired state itself, as the operator would.
import { z } from 'zod';
import { paused } from '../../crds/rebuild.ts';
import { readLastCommit, readSnapshot } from '../../engine/checkpoint/commit-log.ts';
import type { CommitRecord } from '../../engine/checkpoint/commit-record.ts';
import {
  type Desired,
  readDesired,
  readReport,
  type Report,
  stopReasonOf,
  writeDesired,
} from '../../engine/checkpoint/control.ts';
import { randomId } from '../../engine/checkpoint/names.ts';
import { withStore } from '../../engine/checkpoint/open.ts';
import { findRestore, pendingRestore, type Restore } from '../../engine/checkpoint/restore.ts';
import { askToTake, withLease } from '../../engine/checkpoint/snapshots.ts';
import { at, WeirError } from '../../engine/errors.ts';
import { ownerOf } from '../checkpoints/list.ts';
import { noSuchSnapshot, refused } from '../errors.ts';
import {
  type LocationFlags,
  openCheckpoint,
  type OpenCheckpoint,
  withCheckpoint,
} from '../location.ts';
import {
  adviceFor,
  deleteInCheckpoint,
  done,
  noteOf,
  type Poll,
  type QueryClient,
  type QuerySummary,
  type StopOptions,
  undoneIfRefused,
} from './client.ts';

const PHASES = {
  running: 'Running',
  stopping: 'Stopping',
  stopped: 'Stopped',
  completed: 'Completed',
} satisfies Record<Report['state'], string>;

const anySpec = z.looseObject({});

type Flags = LocationFlags & { readonly checkpoint: string };

export class CheckpointClient implements QueryClient {
  readonly #flags: Flags;

  constructor(flags: Flags) {
    this.#flags = flags;
  }

  list(): Promise<QuerySummary[]> {
    return withStore(this.#flags.checkpoint, async (store) =>
      Promise.all(
        (await store.list()).map(({ name, id }) => summaryOf(openCheckpoint(store, name, id))),
      ),
    );
  }

  status(name: string): Promise<QuerySummary> {
    return withCheckpoint(name, this.#flags, summaryOf);
  }

  async stop(name: string, manner: StopOptions): Promise<Poll> {
    const desired = await this.#updateDesired(name, (before) => ({
      stop: true,
      manner: { ...before.manner, ...manner },
    }));
    if (!desired) return done(`${name} is not running`);
    return async () => {
      const summary = await this.status(name);
      const isDone = !['Pending', 'Running', 'Upgrading', 'Stopping'].includes(summary.phase);
      return { isDone, note: noteOf(name, summary) };
    };
  }

  resume(name: string): Promise<Poll> {
    return this.restart(name);
  }

  async restart(name: string): Promise<Poll> {
    const desired = await this.#updateDesired(name, () => ({
      revision: randomId(),
      stop: false,
      manner: undefined,
    }));
    if (!desired)
      throw refused(`nothing runs ${name}. weir run FILE goes on from where it stopped`);
    return this.#untilAccepted(name, desired.revision, `${name} is running`);
  }

  async takeSnapshot(name: string, snapshot: string): Promise<Poll> {
    await withCheckpoint(name, this.#flags, async ({ store, checkpoint }) => {
      if ((await readSnapshot(checkpoint, snapshot))?.pinned?.origin === 'request')
        throw refused(`there is a snapshot ${snapshot} already. Delete it, or choose another name`);
      if (!(await readLastCommit(checkpoint))) throw refused(`${name} has committed nothing yet`);
      await askToTake(store, checkpoint.id, snapshot);
    });
    return () =>
      withCheckpoint(name, this.#flags, async ({ store, checkpoint }) => {
        const isDone = (await askToTake(store, checkpoint.id, snapshot)) !== undefined;
        return { isDone, note: isDone ? `snapshot ${snapshot} taken` : 'waiting for the driver' };
      });
  }

  deleteSnapshot(name: string, snapshot: string): Promise<Poll> {
    return deleteInCheckpoint(name, snapshot, this.#flags);
  }

  async restore(name: string, snapshot: string): Promise<Poll> {
    const restoreFrom = { snapshot, id: randomId() };
    const note = `${name} is restored to ${snapshot}`;
    const stopping = refused(
      `${name} is stopping, and is not restored. Try again once it has stopped`,
    );
    return withCheckpoint(name, this.#flags, async ({ store, checkpoint }) => {
      if (!(await readSnapshot(checkpoint, snapshot))) throw noSuchSnapshot(snapshot);
      const before = await readDesired(checkpoint);
      const desired = await this.#updateDesired(name, ({ spec, stop }) => {
        if (stop) throw stopping;
        const restoring = { ...anySpec.parse(spec), restoreFrom };
        return { revision: randomId(), spec: restoring, snapshotIn: checkpoint.id };
      });
      if (desired) {
        const accepted = this.#untilAccepted(name, desired.revision, note);
        const poll: Poll = async () => {
          const progress = await accepted();
          // A driver that has begun to stop accepts the revision, and leaves the restore undone.
          if (progress.isDone && pendingRestore(restoreFrom, await this.#head(name)))
            throw stopping;
          return progress;
        };
        const undone = { revision: randomId(), spec: before?.spec, snapshotIn: before?.snapshotIn };
        return undoneIfRefused(poll, () => this.#updateDesired(name, () => undone));
      }
      const restore = await findRestore(checkpoint, restoreFrom);
      await checkLastSpecFits(restore);
      const { restoreWithMirrors } =
        await import('../../engine/runtime/driver/versions/restored-mirrors.ts');
      if (
        await withLease(store, checkpoint.id, (log) => restoreWithMirrors(log, restore, Date.now()))
      )
        return done(`${note}. weir run FILE goes on from there`);
      throw refused(`a run of ${name} is just starting. Try again`);
    });
  }

  #head(name: string): Promise<CommitRecord | undefined> {
    return withCheckpoint(name, this.#flags, ({ checkpoint }) => readLastCommit(checkpoint));
  }

  /** Changes the desired state. Returns undefined, and writes nothing, if no driver is running. */
  #updateDesired(
    name: string,
    change: (desired: Desired) => Partial<Desired>,
  ): Promise<Desired | undefined> {
    return withCheckpoint(name, this.#flags, async ({ store, checkpoint, checkpointName }) => {
      if ((await ownerOf(store, checkpointName, checkpoint.id))?.query)
        throw refused(
          `an operator looks after ${name}, and would undo this. Leave out --checkpoint`,
        );
      const before = await readDesired(checkpoint);
      if (!before || !(await checkpoint.leaseHolder())) return undefined;
      const desired = { ...before, ...change(before) };
      await writeDesired(checkpoint, desired);
      return desired;
    });
  }

  #untilAccepted(name: string, revision: string, note: string): Poll {
    return () =>
      withCheckpoint(name, this.#flags, async ({ checkpoint }) => {
        const hasDriver = await checkpoint.leaseHolder();
        const report = await readReport(checkpoint);
        if (report?.revision === revision && report.refusal) throw refused(report.refusal.message);
        if (report?.revision === revision) return { isDone: true, note };
        if (hasDriver) return { isDone: false, note: 'waiting for the driver' };
        throw new WeirError('permanent', 'NotRunning', `the run of ${name} ended first`);
      });
  }
}

/** Checks that the spec which ran last can use the snapshot's state, as no manifest is given. */
async function checkLastSpecFits({ from, source, commit }: Restore): Promise<void> {
  const last = (await readLastCommit(source))?.plan;
  if (!last || last.restored || !commit.plan) return;
  const { planChange } = await import('../../engine/migration/change.ts');
  const { readPlan } = await import('../../engine/runtime/stored-plan.ts');
  const stored = await readPlan(source, commit.plan.segment);
  const plan = await readPlan(source, last.segment);
  await at(
    `the last spec that ran does not fit snapshot ${from.snapshot} (to restore with another, give that one restoreFrom)`,
    () => planChange(stored, plan, commit),
  );
}

async function summaryOf({ checkpoint, checkpointName }: OpenCheckpoint): Promise<QuerySummary> {
  // The lease is read first, since a driver writes its last report before it releases the lease.
  const hasDriver = await checkpoint.leaseHolder();
  const [report, desired] = [await readReport(checkpoint), await readDesired(checkpoint)];
  const isCurrent = report?.revision === desired?.revision;
  const { lastBatch, watermark, backlogRows, droppedRows, lastUpgrade } = report ?? {};
  const isRunning = hasDriver !== undefined && report?.state === 'running';
  const load = isRunning ? report.load : undefined;
  const rebuild = report?.rebuild && (isRunning ? report.rebuild : paused(report.rebuild));
  return {
    name: checkpointName,
    phase: phaseOf(report, isCurrent, hasDriver !== undefined),
    stopReason: report && stopReasonOf(report),
    message: (report?.refusal ?? report?.problem ?? report?.missingInput?.[0])?.message,
    executors: hasDriver ? report?.executors : 0,
    lastBatch,
    watermark,
    backlogRows,
    droppedRows,
    lastUpgrade,
    rebuild,
    load,
    schedule: report?.schedule && {
      nextRun: hasDriver ? report.schedule.nextRun : undefined,
      lastRun: report.schedule.lastRun,
    },
    advice: adviceFor({ load, rebuild }, desired?.spec),
  };
}

function phaseOf(report: Report | undefined, isCurrent: boolean, hasDriver: boolean): string {
  const hasEnded = report?.state === 'stopped' || report?.state === 'completed';
  if (!report || (hasEnded && !isCurrent)) return hasDriver ? 'Pending' : 'NotRunning';
  if (hasDriver && report.state === 'running' && report.rebuild) return 'Upgrading';
  return hasEnded || hasDriver ? PHASES[report.state] : 'NotRunning';
}

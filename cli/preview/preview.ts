// `weir plan --preview`: makes the change on a copy of the checkpoint, and shows what sinks would get.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { extractSecrets, INLINE_SECRET } from '../../crds/secrets.ts';
import { DEAD_LETTERS } from '../../crds/sink.ts';
import { type QuerySpec, querySpec } from '../../crds/streaming-query.ts';
import { readLastCommit, readSnapshot } from '../../engine/checkpoint/commit-log.ts';
import type { CommitRecord } from '../../engine/checkpoint/commit-record.ts';
import { withStore } from '../../engine/checkpoint/open.ts';
import type { Checkpoint } from '../../engine/checkpoint/store.ts';
import { WeirError } from '../../engine/errors.ts';
import type { Change } from '../../engine/migration/change.ts';
import { END_OF_TIME } from '../../engine/operators/operator.ts';
import { CLOCK, type Plan, type SinkPlan } from '../../engine/plan/plan.ts';
import { withFilled } from '../../engine/runtime/driver/sinks/targets.ts';
import type { Environment } from '../../engine/runtime/environment.ts';
import { resourcesFor } from '../../engine/runtime/resources.ts';
import { readPlan } from '../../engine/runtime/stored-plan.ts';
import { Database } from '../../engine/sql/database.ts';
import { makeScratchFolder } from '../../engine/sql/scratch.ts';
import { sum } from '../../engine/sum.ts';
import { type CapturedPiece, dryRun, type Scratch, SCRATCH_NAME } from './dry-run.ts';
import { showChange, showProgress } from './progress.ts';
import { counted, describeSink } from './report.ts';
import { copyCheckpoint, type Original, withCommitLog } from './scratch-checkpoint.ts';
import { type Outcome, predecessorOf, previewSink, takesResult } from './sinks.ts';

/** The scratch checkpoint's snapshot from before the change. */
const BEFORE = 'before';

export async function preview(
  original: Original,
  plan: Plan,
  change: Change,
  environment: Environment,
): Promise<string> {
  const folder = await makeScratchFolder();
  const interrupted = new AbortController();
  const interrupt = (): void =>
    interrupted.abort(new WeirError('transient', 'Abandoned', 'the preview was interrupted'));
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  try {
    return await withStore(join(folder, 'checkpoint'), async (store) => {
      const { signal } = interrupted;
      const checkpoint = store.open(await store.findOrCreate(SCRATCH_NAME), {
        durability: 'memory',
      });
      const onCopied = (share: number): void =>
        showProgress(`copying the checkpoint: ${Math.floor(100 * share)}%`);
      const stored = await copyCheckpoint(original, checkpoint, onCopied, signal);
      const head = await headOf(checkpoint);
      const nowMs = clockOf(head, [stored, plan], environment.nowMs());
      const scratch = {
        folder,
        store,
        signal,
        environment: previewEnvironment(environment, plan.spec, nowMs),
      };
      const outcome = await makeChange(scratch, checkpoint, stored, plan);
      return [
        `Preview, as of batch ${Math.max(0, head.nextBatchId - 1)}:\n\n`,
        ...(await describeSinks(checkpoint, outcome, signal)),
        ...remarksOn(change, outcome).map((remark) => `${remark}\n`),
      ].join('');
    });
  } finally {
    showProgress('');
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    await rm(folder, { recursive: true, force: true });
  }
}

/** The time at which the clock stands, so that nothing closes or expires for the time since the commit. */
function clockOf(head: CommitRecord, plans: readonly Plan[], nowMs: number): number {
  const timesUs = [
    ...head.sources.map(({ lastInputUs }) => lastInputUs),
    ...head.watermarks.filter(({ name }) => name === CLOCK).map(({ watermarkUs }) => watermarkUs),
  ];
  const knownMs = Math.ceil(Math.max(...timesUs.filter((timeUs) => timeUs < END_OF_TIME)) / 1000);
  if (plans.every(({ nodes }) => nodes.every(({ kind }) => kind !== 'temporalFilter')))
    return knownMs;
  // A filter on now() may have retracted rows since the last input, but none past its next timer.
  const dueUs = Math.min(...head.steps.map(({ due }) => due.clockUs ?? Infinity));
  return Math.max(knownMs, Math.min(nowMs, Math.ceil(dueUs / 1000) - 1));
}

function previewEnvironment(environment: Environment, spec: QuerySpec, nowMs: number): Environment {
  const { values } = extractSecrets(querySpec, spec, INLINE_SECRET);
  return {
    ...environment,
    nowMs: () => nowMs,
    // The stored SQL's lookup tables refer to secrets that were lifted out of the old manifest.
    readSecret: async (ref) => {
      const { name, key } = ref.secretKeyRef;
      const inline = name.startsWith(INLINE_SECRET) ? values[key] : undefined;
      return inline ?? environment.readSecret(ref);
    },
    log: (level, ...entry) => {
      if (level !== 'warn') return;
      showProgress('');
      environment.log(level, ...entry);
    },
  };
}

async function makeChange(
  scratch: Scratch,
  checkpoint: Checkpoint,
  stored: Plan,
  next: Plan,
): Promise<Outcome> {
  const compared = next.sinks
    .filter(takesResult)
    .flatMap(({ name }) => predecessorOf(stored, next, name) ?? [])
    .filter(takesResult);
  const oldResults = await resultsOf(scratch, checkpoint, stored, compared);

  // In complete mode a sink gets its whole result with the next input, which a preview does not read.
  const complete = next.sinks.filter(({ mode }) => mode === 'complete');
  await askForResults(checkpoint, complete);
  await withCommitLog(checkpoint, (commitLog) => commitLog.takeSnapshot(BEFORE));
  const { lastUpgrade } = await headOf(checkpoint);
  const sent = await dryRun(scratch, next.spec, showChange);

  // The driver's own snapshot, from just before the switch, has the replays of a rebuild too.
  const after = await headOf(checkpoint);
  const switched =
    after.lastUpgrade?.number === lastUpgrade?.number ? undefined : after.lastUpgrade;
  const before = await readSnapshot(checkpoint, switched?.snapshot ?? BEFORE);
  if (!before?.plan || !after.plan) throw new Error('the dry run has left no snapshot');
  return {
    stored: await readPlan(checkpoint, before.plan.segment),
    plan: await readPlan(checkpoint, after.plan.segment),
    before,
    sent,
    oldResults,
  };
}

/** Has the stored SQL send these sinks their whole results. Undefined if this release refuses it. */
async function resultsOf(
  scratch: Scratch,
  checkpoint: Checkpoint,
  stored: Plan,
  sinks: readonly SinkPlan[],
): Promise<CapturedPiece[] | undefined> {
  if (sinks.length === 0) return [];
  showProgress('reading the old result');
  await askForResults(checkpoint, sinks);
  return dryRun(scratch, stored.spec).catch((error: unknown) => {
    if (error instanceof WeirError && error.kind === 'invalid') return undefined;
    throw error;
  });
}

function askForResults(checkpoint: Checkpoint, sinks: readonly SinkPlan[]): Promise<void> {
  const names = sinks.map(({ name }) => name);
  return withCommitLog(checkpoint, (commitLog) =>
    commitLog.commit((head) => ({ ...head, sinks: withFilled(head.sinks, names, false) })),
  );
}

async function headOf(checkpoint: Checkpoint): Promise<CommitRecord> {
  const head = await readLastCommit(checkpoint);
  if (!head) throw new Error('the scratch checkpoint is empty');
  return head;
}

async function describeSinks(
  checkpoint: Checkpoint,
  outcome: Outcome,
  signal: AbortSignal,
): Promise<string[]> {
  const { spec, sinks } = outcome.plan;
  const database = await Database.open({ timeZone: spec.timeZone, ...resourcesFor(spec) });
  try {
    const connection = await database.connect();
    const texts = [];
    for (const sink of sinks) {
      signal.throwIfAborted();
      showProgress(`comparing sink ${sink.name}`);
      const compared = await connection.interruptedBy(signal, () =>
        previewSink({ connection, checkpoint, signal }, outcome, sink),
      );
      texts.push(describeSink(compared));
    }
    return texts;
  } finally {
    await database.close();
  }
}

function remarksOn({ sources }: Change, { sent }: Outcome): string[] {
  const letters = sum(sent.filter(({ sink }) => sink === DEAD_LETTERS).map(({ rows }) => rows));
  return [
    ...(letters > 0 ? [`dead letters: ${counted(letters, 'row')} would be written`] : []),
    ...sources
      .filter(({ outcome }) => outcome === 'new' || outcome === 'discarded')
      .map(
        ({ name }) =>
          `source ${name}: is read from startFrom after the change, which is not counted here`,
      ),
  ];
}

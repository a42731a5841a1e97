// The copy of a checkpoint that a preview runs on. The original is only read, with no lease.
import { durationMs } from '../../crds/duration.ts';
import { CommitLog } from '../../engine/checkpoint/commit-log.ts';
import {
  type CommitRecord,
  segmentsOf,
  type WatermarkRecord,
} from '../../engine/checkpoint/commit-record.ts';
import { partsOf, SegmentMissing } from '../../engine/checkpoint/segment.ts';
import type { Checkpoint } from '../../engine/checkpoint/store.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import { fromOneCommit } from '../../engine/runtime/state-rows.ts';
import { readPlan } from '../../engine/runtime/stored-plan.ts';
import { generatorsOf } from '../../engine/runtime/watermark-generators.ts';

const LEASE_MS = 60_000;

export interface Original {
  readonly checkpoint: Checkpoint;
  /** The commit to copy. It is asked for again if the running query deletes a segment meanwhile. */
  readonly commit: () => Promise<CommitRecord | undefined>;
}

/** Makes the original's commit the head of `scratch`, which is empty. Gives that commit's Plan. */
export function copyCheckpoint(
  { checkpoint, commit: commitOf }: Original,
  scratch: Checkpoint,
  onProgress: (share: number) => void,
  signal: AbortSignal,
): Promise<Plan> {
  // Parts never change, so a second try fetches only what a compaction has written since.
  const copied = new Set<string>();
  return fromOneCommit(commitOf, async (commit) => {
    if (!commit?.plan) throw new Error('a preview needs a stored Plan');
    const plan = await readPlan(checkpoint, commit.plan.segment);
    const head = atRest(commit, plan);
    // The small segments come first, since those are the ones that a running query soon deletes.
    const parts = segmentsOf(head)
      .toSorted((a, b) => a.bytes - b.bytes)
      .flatMap((segment) => partsOf(segment).map((part) => ({ part, segment })));
    for (const [index, { part, segment }] of parts.entries()) {
      signal.throwIfAborted();
      if (copied.has(part)) continue;
      const bytes = await checkpoint.readPart(part);
      if (!bytes) throw new SegmentMissing(segment.name);
      await scratch.writePart(part, bytes);
      copied.add(part);
      onProgress((index + 1) / parts.length);
    }
    await withCommitLog(scratch, (commitLog) => commitLog.commit(() => head));
    return plan;
  });
}

/** For a scratch checkpoint, while no driver runs on it. */
export async function withCommitLog<T>(
  scratch: Checkpoint,
  work: (commitLog: CommitLog) => Promise<T>,
): Promise<T> {
  const lease = await scratch.acquireLease('preview', LEASE_MS);
  if (!lease) throw new Error('the scratch checkpoint is in use');
  try {
    return await work(await CommitLog.open(scratch, lease, AbortSignal.timeout(LEASE_MS)));
  } finally {
    await scratch.releaseLease(lease);
  }
}

/** The commit with nothing left to do: its output counts as delivered, and its watermarks stand still. */
function atRest(commit: CommitRecord, plan: Plan): CommitRecord {
  return {
    ...commit,
    plan: commit.plan && { ...commit.plan, restored: undefined },
    watermarks: commit.watermarks.map((record) => withoutBacklog(record, plan)),
    sinks: commit.sinks.map((sink) => ({ ...sink, undelivered: [], receipts: undefined })),
    unreachedSinks: undefined,
    owners: [],
    lastUpgrade: undefined,
    pinned: undefined,
  };
}

/** A watermark that waits for a backlog would jump to its highest event time, since a preview has none. */
function withoutBacklog(record: WatermarkRecord, plan: Plan): WatermarkRecord {
  const { name, watermarkUs, highestUs = watermarkUs } = record;
  const generator = generatorsOf(plan).find(({ origin }) => origin === name);
  const isHeld = generator && highestUs - durationMs(generator.spec.delay) * 1000 > watermarkUs;
  return isHeld ? { ...record, highestUs: undefined } : record;
}

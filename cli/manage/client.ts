// The interface behind weir status, stop, resume, restart, snapshot and restore. It has one
// implementation for a cluster, and one for `--checkpoint`.
import { z } from 'zod';
import { rebuild } from '../../crds/rebuild.ts';
import { queryStatus } from '../../crds/status.ts';
import type { StopSpec } from '../../crds/stop.ts';
import { querySpec } from '../../crds/streaming-query.ts';
import { readSnapshot } from '../../engine/checkpoint/commit-log.ts';
import { askToDrop } from '../../engine/checkpoint/snapshots.ts';
import { type Advice, adviseOn } from '../../engine/monitoring/advice.ts';
import { isRefusal, noSuchSnapshot } from '../errors.ts';
import { type LocationFlags, withCheckpoint } from '../location.ts';

/** The fields of a resource's status that `weir status` shows. */
export const shownStatus = queryStatus
  .pick({
    stopReason: true,
    executors: true,
    lastBatch: true,
    watermark: true,
    backlogRows: true,
    droppedRows: true,
    lastUpgrade: true,
    lastEviction: true,
    updatedAt: true,
    load: true,
    autoscaling: true,
    schedule: true,
    sleepingSince: true,
  })
  .extend({ rebuild: rebuild.optional() });

const { trigger, autoscaling } = querySpec.shape;
const adviceSettings = z.object({ trigger, autoscaling });

export interface QuerySummary extends z.output<typeof shownStatus> {
  readonly name: string;
  readonly phase: string;
  readonly message: string | undefined;
  readonly advice: readonly Advice[];
}

export type StopOptions = Partial<Pick<StopSpec, 'mode' | 'flush'>>;

/** Reports the progress of a request. Throws if the request has failed. */
export type Poll = () => Promise<{ readonly isDone: boolean; readonly note: string }>;

/** Each action sends its request, and returns a function that polls for the outcome. */
export interface QueryClient {
  list(): Promise<QuerySummary[]>;
  status(name: string): Promise<QuerySummary>;
  stop(name: string, manner: StopOptions): Promise<Poll>;
  resume(name: string): Promise<Poll>;
  restart(name: string): Promise<Poll>;
  takeSnapshot(name: string, snapshot: string): Promise<Poll>;
  deleteSnapshot(name: string, snapshot: string): Promise<Poll>;
  restore(name: string, snapshot: string): Promise<Poll>;
}

export function done(note: string): Poll {
  return async () => ({ isDone: true, note });
}

/** Withdraws a refused restore, which would otherwise run unexpectedly once it became possible. */
export function undoneIfRefused(poll: Poll, undo: () => Promise<unknown>): Poll {
  return () =>
    poll().catch(async (error: unknown) => {
      if (isRefusal(error)) await undo();
      throw error;
    });
}

export function noteOf(name: string, { phase, stopReason, backlogRows }: QuerySummary): string {
  const backlog = phase === 'Stopping' && backlogRows ? `, with ${backlogRows} rows unread` : '';
  return `${name} is ${phase}${stopReason ? ` (${stopReason})` : ''}${backlog}`;
}

/**
 * `spec` is unvalidated, and may be one that the driver has refused. There is no advice during a
 * rebuild, whose work the load leaves out.
 */
export function adviceFor(status: Pick<QuerySummary, 'load' | 'rebuild'>, spec: unknown): Advice[] {
  if (!status.load || status.rebuild) return [];
  return adviseOn(status.load, adviceSettings.safeParse(spec).data ?? { trigger: {} });
}

/** Deletes a snapshot that has no QuerySnapshot resource, directly in the checkpoint. */
export async function deleteInCheckpoint(
  name: string,
  snapshot: string,
  flags: LocationFlags,
): Promise<Poll> {
  await withCheckpoint(name, flags, async ({ store, checkpoint }) => {
    if (!(await readSnapshot(checkpoint, snapshot))) throw noSuchSnapshot(snapshot);
    await askToDrop(store, checkpoint.id, snapshot);
  });
  return () =>
    withCheckpoint(name, flags, async ({ store, checkpoint }) => {
      const isDone = await askToDrop(store, checkpoint.id, snapshot);
      return { isDone, note: isDone ? `snapshot ${snapshot} deleted` : 'waiting for the driver' };
    });
}

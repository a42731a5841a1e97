// The control record is all that passes between the operator (or the command line) and the engine:
// what is desired one way, and the driver's report the other. The two sides may be of different
// releases, so fields are only ever added, and unknown ones are ignored.
import { z } from 'zod';
import { droppedRows } from '../../crds/dropped-rows.ts';
import { load } from '../../crds/load.ts';
import { rebuild } from '../../crds/rebuild.ts';
import { scheduleStatus } from '../../crds/schedule.ts';
import { storedPlan, watermark } from '../../crds/status.ts';
import type { Checkpoint, Lease } from './store.ts';

const desired = z.object({
  /** Changes whenever the driver should look again: with the spec, a resume, or a new owner. */
  revision: z.string(),
  /** The uid of the StreamingQuery. It changes when a new query takes up a retained checkpoint. */
  owner: z.string().optional(),
  /** A StreamingQuery's spec. The engine validates it, since it may know other fields. */
  spec: z.unknown(),
  /** Stop as `spec.stop` says: the query is suspended, or being deleted. */
  stop: z.boolean(),
  /** Overrides of the fields of `spec.stop`, for this stop only. */
  manner: z.looseObject({}).optional(),
  /** How many executors there are meant to be. */
  executors: z.number(),
  /** The autoscaler would answer slow batches with more executors, so the interval need not grow. */
  canScaleUp: z.boolean().optional(),
  /** The id of the checkpoint that has the snapshot of `spec.restoreFrom`. Default: this one. */
  snapshotIn: z.string().optional(),
  /** Sleep after `afterMs` without input, for at most `wakeIntervalMs` at a time. */
  sleep: z.object({ afterMs: z.number(), wakeIntervalMs: z.number() }).optional(),
  /** A new value asks `trigger.schedule` for a run at once. */
  runRequest: z.string().optional(),
});
export type Desired = z.output<typeof desired>;

const problem = z.object({
  kind: z.enum(['invalid', 'permanent', 'waiting', 'transient']),
  reason: z.string(),
  message: z.string(),
});
export type Problem = z.output<typeof problem>;

const report = z.object({
  /** The last revision that the driver has accepted or refused. */
  revision: z.string(),
  /** Why that revision was refused. The version before it, if there is one, runs on. */
  refusal: problem.optional(),
  /** The `owner` of the last spec that was accepted. */
  owner: z.string().optional(),
  /** `stopped` and `completed` survive restarts, and last until the revision changes. */
  state: z.enum(['running', 'stopping', 'stopped', 'completed']),
  stopReason: z.string().optional(),
  stoppingSinceMs: z.number().optional(),
  /** Whether `stop.timeout` made the stop immediate. */
  cutShort: z.boolean().optional(),
  /** For `stop.when`: since when the query has run, and the last entry that each stream had then. */
  watching: z
    .object({ sinceMs: z.number(), streams: z.array(z.tuple([z.string(), z.string()])) })
    .optional(),
  /** There is nothing to do, and no executor is needed before `untilMs`. */
  sleep: z.object({ sinceMs: z.number(), untilMs: z.number() }).optional(),
  /**
   * `basis` is the cron expression and zone behind `nextRun`; `runRequest` is the last one served.
   */
  schedule: scheduleStatus
    .extend({ nextRun: z.string(), basis: z.string(), runRequest: z.string().optional() })
    .optional(),
  lastUpgrade: z.object({ time: z.string(), snapshot: z.string() }).optional(),
  /** Set from the start of a rebuild until its switch has committed, through stops and new drivers. */
  rebuild: rebuild.optional(),
  storedPlan: storedPlan.optional(),
  /** What keeps batches or deliveries from going on. The driver keeps trying. */
  problem: problem.optional(),
  /** The executor that is the driver, and how many take part in batches. */
  driver: z.string(),
  executors: z.number(),
  watermark: watermark.optional(),
  lastBatch: z
    .object({
      id: z.number(),
      inputRows: z.number(),
      processingMs: z.number(),
      intervalMs: z.number(),
      utilization: z.number(),
    })
    .optional(),
  backlogRows: z.number().optional(),
  droppedRows: droppedRows.optional(),
  /** The sources that wait for a path or a topic that does not exist. */
  missingInput: z.array(z.object({ source: z.string(), message: z.string() })).optional(),
  /** False while batches overrun their interval, a backlog is being worked off, or input is missing. */
  keepingUp: z.boolean().optional(),
  load: load.optional(),
});
export type Report = z.output<typeof report>;

/** Whether the stored Plan was asked for only by an earlier, deleted query. It must not run then. */
export function isInheritedPlan(reported: Report, owner: string | undefined): boolean {
  return reported.owner !== undefined && owner !== undefined && reported.owner !== owner;
}

/** Why the query stops, for people. */
export function stopReasonOf({
  stopReason,
  cutShort,
}: Pick<Report, 'stopReason' | 'cutShort'>): string | undefined {
  return cutShort ? `${stopReason}, and cut short after stop.timeout` : stopReason;
}

export async function readDesired(checkpoint: Checkpoint): Promise<Desired | undefined> {
  const text = await checkpoint.readRecord('desired');
  return text === undefined ? undefined : desired.parse(JSON.parse(text));
}

export function writeDesired(checkpoint: Checkpoint, value: Desired): Promise<void> {
  return checkpoint.writeRecord('desired', JSON.stringify(value));
}

export async function readReport(checkpoint: Checkpoint): Promise<Report | undefined> {
  const text = await checkpoint.readRecord('report');
  return text === undefined ? undefined : report.parse(JSON.parse(text));
}

export function writeReport(checkpoint: Checkpoint, lease: Lease, value: Report): Promise<void> {
  return checkpoint.writeRecord('report', JSON.stringify(value), lease);
}

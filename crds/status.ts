// A query's status, which is also the operator's only memory of it. Unknown fields are ignored,
// since a newer operator may have written them.
import { z } from 'zod';
import { autoscalingStatus } from './autoscaling.ts';
import { droppedRows } from './dropped-rows.ts';
import { time } from './fields.ts';
import { load } from './load.ts';
import { rebuildInStatus } from './rebuild.ts';
import { scheduleStatus } from './schedule.ts';

const condition = z.object({
  type: z.string().describe('Ready, Reconciling, Stalled or KeepingUp.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether the condition holds.'),
  reason: z.string().describe('The cause, in one word.'),
  message: z.string().describe('The cause, and the way out.'),
  observedGeneration: z.int().describe('The generation that this is about.'),
  lastTransitionTime: time.describe('When status last changed.'),
});
export type Condition = z.output<typeof condition>;

export const conditions = z
  .array(condition)
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] });

const phase = z.enum([
  'Pending',
  'Running',
  'Sleeping',
  'Upgrading',
  'Stopping',
  'Stopped',
  'Completed',
  'Failed',
]);
export type Phase = z.output<typeof phase>;

export const checkpoint = z.object({
  store: z.string().describe('The store that holds it.'),
  name: z.string().describe('What it is found by.'),
  id: z.string().describe('What tells it from any other checkpoint of that name.'),
});
export type CheckpointStatus = z.output<typeof checkpoint>;

export const watermark = z.object({
  time: z.string().optional().describe('The event time up to which input counts as complete.'),
  heldBy: z.string().describe('The source or step that holds it back.'),
  flushed: z.boolean().optional().describe('Whether stop.flush has ended event time.'),
});
export type QueryWatermark = z.output<typeof watermark>;

const lastBatch = z.object({
  id: z.number().meta({ type: 'integer' }).describe("The batch's number."),
  inputRows: z.number().meta({ type: 'integer' }).describe('How many rows it read.'),
  processingMs: z.number().describe('How long it took, from planning to commit.'),
  intervalMs: z.number().describe('How long it could take and still keep up.'),
  utilization: z.number().describe('processingMs over intervalMs.'),
});

const lastUpgrade = z.object({
  time: time.describe('When it was committed.'),
  snapshot: z.string().describe('The snapshot from just before it, for restoreFrom.'),
});

export const storedPlan = z.object({
  hash: z.string().describe('A digest of the plan.'),
  migrations: z
    .array(
      z.object({
        id: z.string().describe("The entry's id."),
        digest: z.string().describe('A digest of what it said.'),
      }),
    )
    .describe('The migrations that were ever applied.'),
});
export type StoredPlan = z.output<typeof storedPlan>;

const restores = z.object({
  count: z.int().describe('How many the checkpoint has had.'),
  snapshot: z.string().optional().describe('The snapshot of the last one.'),
  id: z.string().optional().describe('The id of the last one.'),
});

const eviction = z.object({
  pod: z.string().describe("The pod's name."),
  time: time.describe('When it was evicted.'),
  message: z.string().describe('Why, in the words of Kubernetes.'),
});
export type Eviction = z.output<typeof eviction>;

export const queryStatus = z.object({
  observedGeneration: z.int().optional().describe('The generation that this status is about.'),
  observedResume: z.string().optional().describe('The weir.dev/resume that it is about.'),
  phase: phase.optional().describe('Where the query is in its life.'),
  conditions: conditions
    .optional()
    .describe('Ready, Reconciling and Stalled as kstatus reads them, and KeepingUp.'),
  checkpoint: checkpoint.optional().describe('The checkpoint that the query is bound to.'),
  storedPlan: storedPlan.optional().describe('What the checkpoint holds, for checking an edit.'),
  executors: z.int().optional().describe('How many executors take part in batches.'),
  selector: z.string().optional().describe("The label selector of the query's pods."),
  image: z.string().optional().describe("The engine's image."),
  podSettings: z.string().optional().describe('A digest of the settings that chose the image.'),
  schedule: scheduleStatus.optional().describe('The last and the next run of trigger.schedule.'),
  sleepingSince: time.optional().describe('Since when the query has needed no pods.'),
  stoppingSince: time.optional().describe('When the stop under way was asked for.'),
  stopReason: z.string().optional().describe('Why the query stopped.'),
  lastUpgrade: lastUpgrade.optional().describe('The last change to state, or restore.'),
  rebuild: rebuildInStatus.optional().describe('The rebuild that is under way.'),
  restores: restores.optional().describe('The restores that were done.'),
  lastEviction: eviction.optional().describe('The last pod that was evicted.'),
  watermark: watermark.optional().describe("The least of the query's watermarks."),
  lastBatch: lastBatch.optional().describe('The last committed batch.'),
  backlogRows: z.number().optional().describe('About how many rows wait to be read.'),
  droppedRows: droppedRows.optional().describe('The rows that were left out so far, by cause.'),
  load: load.optional().describe('How hard the query is working.'),
  autoscaling: autoscalingStatus.optional().describe("The autoscaler's last decision, and why."),
  updatedAt: time.optional().describe('When this status was written.'),
});
export type QueryStatus = z.output<typeof queryStatus>;

// How hard a query is working, as its driver measures it, and what those figures mean. The advice
// to users and the autoscaler both reason from here, so they cannot disagree.
//
// A batch takes a fixed overhead, plus its rows' work shared among the executors.
import { z } from 'zod';

const figure = (description: string): z.ZodNumber => z.number().min(0).describe(description);

export const load = z.object({
  executors: figure('How many executors these figures were measured with.'),
  arrivalRowsPerSecond: figure('How fast input arrives, whether or not it is read.'),
  capacityRowsPerSecond: figure('How fast rows get through while batches run or wait for a sink.'),
  demandExecutors: figure('How many executors the arriving rows would keep busy all the time.'),
  backlogSeconds: figure('How long one executor would take over the unread rows.'),
  batchSeconds: figure('How long a batch takes.'),
  overheadSeconds: figure('The part of a batch that more executors do not shorten.'),
  sinkWaitSeconds: figure('How long a batch that is due waits for sinks to take earlier output.'),
  intervalSeconds: figure('The shortest interval that the trigger asks for, or 0 for none.'),
  skew: figure("The busiest executor's work over the average executor's."),
});
export type Load = z.output<typeof load>;

/** The gauge that carries each figure to Prometheus. */
export const LOAD_METRICS: Readonly<Record<keyof Load, string>> = {
  executors: 'weir_load_executors',
  arrivalRowsPerSecond: 'weir_load_arrival_rows_per_second',
  capacityRowsPerSecond: 'weir_load_capacity_rows_per_second',
  demandExecutors: 'weir_load_demand_executors',
  backlogSeconds: 'weir_load_backlog_seconds',
  batchSeconds: 'weir_load_batch_seconds',
  overheadSeconds: 'weir_load_overhead_seconds',
  sinkWaitSeconds: 'weir_load_sink_wait_seconds',
  intervalSeconds: 'weir_load_interval_seconds',
  skew: 'weir_load_skew_ratio',
};
export const LOAD_AGE_METRIC = 'weir_load_age_seconds';
export const LOAD_FIGURES = load.keyof().options;

export const DEFAULT_TARGET_UTILIZATION = 0.7;

/** Up to here, uneven shares are chance, and more executors make up for them. Past it, a hot key. */
export const ORDINARY_SKEW = 1.5;

/** Without an interval, a batch that takes less than this is as prompt as anyone needs. */
export const PROMPT_SECONDS = 1;

/** A backlog waits, or batches take longer than they are meant to. */
export function isBehind(now: Load): boolean {
  const allowedSeconds = now.intervalSeconds || PROMPT_SECONDS;
  return now.backlogSeconds > 0 || now.batchSeconds + now.sinkWaitSeconds > allowedSeconds;
}

export function hasSlowSink(now: Load): boolean {
  return isBehind(now) && now.sinkWaitSeconds > now.batchSeconds / 3;
}

export function hasHotKey(now: Load): boolean {
  return now.skew > ORDINARY_SKEW && now.batchSeconds > 2 * now.overheadSeconds;
}

/** Batches leave input unread and time to spare, so a source's limit sets the pace. */
export function isRationed(now: Load): boolean {
  return now.backlogSeconds > 0 && now.batchSeconds + now.sinkWaitSeconds < now.intervalSeconds;
}

/**
 * The share of its time that an executor can give to rows, if batches are to fill `utilization` of
 * their interval. An overhead of more than half of that is a matter for a longer interval.
 */
export function workingShare(now: Load, utilization: number): number {
  const overheadShare = now.intervalSeconds > 0 ? now.overheadSeconds / now.intervalSeconds : 0;
  return utilization - Math.min(overheadShare, utilization / 2);
}

/** Such as `12,400 rows/s`. */
export function formatRate(rowsPerSecond: number): string {
  return `${Number(rowsPerSecond.toPrecision(3)).toLocaleString('en-US')} rows/s`;
}

export function formatPercent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

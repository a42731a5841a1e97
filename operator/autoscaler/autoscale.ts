// The autoscaler's part in a reconcile. A decision is written to status first, and the next
// reconcile scales to what the status says, so every change of size is on record.
import type { AutoscalingStatus } from '../../crds/autoscaling.ts';
import { countsAsSleeping } from '../decide/sleep.ts';
import { lastReport, type Observed, type QueryEvent } from '../model.ts';
import { isStopRequested, type Query, wantedExecutors } from '../query.ts';
import type { Prometheus } from './prometheus.ts';
import { readLoad } from './read-load.ts';
import { type LoadReading, scale } from './scale.ts';

/** The reasons under which the autoscaler still adds executors when batches are slow. */
const FREE_TO_GROW = new Set([
  'Steady',
  'CatchingUp',
  'LowLoad',
  'Rescaling',
  'ScaledUp',
  'ScaledDown',
]);
const NOT_RUNNING = { reason: 'NotRunning', message: 'The size is kept while no batches run' };
const ASLEEP = {
  ...NOT_RUNNING,
  executors: 1,
  message: 'The query sleeps, and wakes with one executor',
};
/** The status for 0 to 1 executors: there is no size to choose, so Prometheus is not needed. */
const ONE_OR_NONE = {
  executors: 1,
  reason: 'Steady',
  message: 'One executor runs while there is work',
};

export async function observeLoad(
  prometheus: Prometheus | undefined,
  query: Query,
): Promise<LoadReading | undefined> {
  const { autoscaling } = query.settings;
  const { phase } = query.status;
  const isRunning = phase === 'Running' || phase === 'Upgrading';
  if (!autoscaling || !isRunning || isStopRequested(query)) return undefined;
  return readLoad(prometheus, query.metadata, autoscaling);
}

export function autoscale(observed: Observed): AutoscalingStatus | undefined {
  const { query, reading, nowMs } = observed;
  const { autoscaling: settings } = query.settings;
  if (query.invalid) return query.status.autoscaling;
  if (!settings) return undefined;
  if (settings.minExecutors === 0 && settings.maxExecutors === 1) return ONE_OR_NONE;
  if (settings.minExecutors === 0 && countsAsSleeping(observed)) return ASLEEP;
  // Failing batches do not update the load metrics, so these would be stale.
  const report = lastReport(observed);
  const isRunning = report?.state === 'running' && !report.problem;
  return scale({
    nowMs,
    generation: query.metadata.generation,
    settings,
    before: query.status.autoscaling ?? { executors: wantedExecutors(query) },
    reading: (isRunning && reading) || NOT_RUNNING,
    rebuild:
      isRunning && report.rebuild ? { ...report.rebuild, executors: report.executors } : undefined,
  });
}

/** Tells an adaptive trigger to leave slow batches to the autoscaler. */
export function canScaleUp({ settings, status }: Query): boolean {
  if (!settings.autoscaling || !status.autoscaling) return false;
  const { executors, reason } = status.autoscaling;
  const isStalled = status.conditions?.some(
    (each) => each.type === 'Stalled' && each.status === 'True',
  );
  const hasRoom =
    executors < settings.autoscaling.maxExecutors || (status.executors ?? 0) < executors;
  return hasRoom && !isStalled && FREE_TO_GROW.has(reason);
}

/** An Event for each change of size, and a warning for each new reason that blocks autoscaling. */
export function scalingEvents(
  before: AutoscalingStatus | undefined,
  after: AutoscalingStatus | undefined,
): QueryEvent[] {
  if (!after) return [];
  const { reason, message } = after;
  if (before && before.executors !== after.executors) return [{ type: 'Normal', reason, message }];
  // Metrics are always missing for a query's first seconds, and when its driver moves.
  const isRoutine =
    FREE_TO_GROW.has(reason) || ['NoFigures', 'Rebuilding', NOT_RUNNING.reason].includes(reason);
  return isRoutine || reason === before?.reason ? [] : [{ type: 'Warning', reason, message }];
}

// Scaling to zero. An idle driver reports until when it can sleep, so the operator reads no
// schedule and polls no source. At that time it starts a pod, whose driver finds work or names a
// later time.
import { durationMs } from '../../crds/duration.ts';
import type { QueryStatus } from '../../crds/status.ts';
import type { Desired, Report } from '../../engine/checkpoint/control.ts';
import { type Claimed, lastReport, type Observed } from '../model.ts';
import { isStopRequested, resumeIn, revisionOf } from '../query.ts';

/** A query that has no driver this long after it was to wake no longer counts as sleeping. */
const WAKE_LIMIT_MS = 120_000;

export function sleepSettings(
  { query }: Observed,
  { desired: before }: Claimed,
): Pick<Desired, 'sleep' | 'runRequest'> {
  const { autoscaling } = query.settings;
  const sleep = autoscaling?.minExecutors === 0 && {
    afterMs: durationMs(autoscaling.scaleDownDelay),
    wakeIntervalMs: durationMs(autoscaling.wakeInterval),
  };
  // Resuming a query that was not suspended asks its schedule for a run.
  const revision = revisionOf(query);
  const isAsked = before && !before.stop && resumeIn(before.revision) !== resumeIn(revision);
  const runRequest = isAsked ? revision : before?.runRequest;
  return { ...(sleep && { sleep }), ...(runRequest && { runRequest }) };
}

/** The sleep that the driver reported, even if it is over. An edit, a rebuild or a problem cancels it. */
function sleepOf(observed: Observed): Report['sleep'] {
  const { query, snapshotIn } = observed;
  const report = lastReport(observed);
  if (report?.revision !== revisionOf(query) || isStopRequested(query)) return undefined;
  if (report.rebuild) return undefined;
  const hasSnapshotNow = report.refusal?.reason === 'SnapshotNotFound' && snapshotIn !== undefined;
  return report.state !== 'running' || report.problem || hasSnapshotNow ? undefined : report.sleep;
}

/** Negative once it is time to wake. Undefined for a query that is awake. */
export function sleepLeftMs(observed: Observed): number | undefined {
  const sleep = sleepOf(observed);
  return sleep && sleep.untilMs - observed.nowMs;
}

export function isAsleep(observed: Observed): boolean {
  return (sleepLeftMs(observed) ?? 0) > 0;
}

/** Stays true while a pod wakes to poll for input, so that an empty poll changes no status. */
export function countsAsSleeping(observed: Observed): boolean {
  return (sleepLeftMs(observed) ?? -Infinity) > -WAKE_LIMIT_MS;
}

/** Whether a sleeping query needs a pod to stop: to drain, or to reset the state of `stop.when`. */
export function wakesToStop(observed: Observed): boolean {
  const { query, deployment } = observed;
  const { status, settings } = query;
  const report = lastReport(observed);
  if (!isStopRequested(query) || status.stoppingSince || status.phase === 'Stopped') return false;
  if (!deployment || deployment.metadata.deletionTimestamp) return false;
  if (report?.state !== 'running' || !report.sleep) return false;
  return settings.stop.mode === 'drain' || report.watching !== undefined;
}

export function describeSleep(observed: Observed): { reason: string; message: string } {
  const schedule = lastReport(observed)?.schedule;
  if (schedule) return { reason: 'Scheduled', message: `The next run is at ${schedule.nextRun}` };
  const interval = observed.query.settings.autoscaling?.wakeInterval;
  const message = `The query is idle, and looks for input every ${interval}`;
  return { reason: 'Sleeping', message };
}

/** The status fields for schedules and sleep, which override the ordinary ones. */
export function sleepStatus(observed: Observed, phase: QueryStatus['phase']): QueryStatus {
  const { query } = observed;
  const { status } = query;
  const report = lastReport(observed);
  const known = report ? report.schedule : status.schedule;
  const hasNext = !isStopRequested(query) && phase !== 'Stopped' && phase !== 'Stopping';
  const schedule = known && {
    nextRun: hasNext ? known.nextRun : undefined,
    lastRun: known.lastRun,
  };
  if (phase !== 'Sleeping') return { schedule };

  const sinceMs = report?.sleep?.sinceMs;
  const sleepingSince =
    sinceMs === undefined ? status.sleepingSince : new Date(sinceMs).toISOString();
  // With idleTimeout each poll advances the watermark, which is not worth a status write.
  const isSame = status.phase === phase && report?.lastBatch?.id === status.lastBatch?.id;
  return {
    schedule,
    sleepingSince,
    ...(isSame && { watermark: status.watermark, backlogRows: status.backlogRows }),
  };
}

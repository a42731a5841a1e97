// Builds a query's status and Events, and decides whether the status is worth a write.
import { describeProgress, paused } from '../../crds/rebuild.ts';
import type { QueryStatus } from '../../crds/status.ts';
import { autoscale, scalingEvents } from '../autoscaler/autoscale.ts';
import { type Decision, lastReport, type Observed, type QueryEvent } from '../model.ts';
import { isStopRequested, RESUME_ANNOTATION } from '../query.ts';
import { digest, QUERY_LABEL } from '../resources/identity.ts';
import { passwordEvents } from '../resources/inline-secrets.ts';
import { imageOf, settingsDigest } from '../resources/template.ts';
import { conditionOf, keepingUp, kstatus } from './conditions.ts';
import { evictionEvents, lastEviction } from './evictions.ts';
import type { PhaseStatus } from './phase.ts';
import { isReady } from './pods.ts';
import { sleepStatus } from './sleep.ts';
import { stoppingSince } from './stop.ts';

/** These change with every batch, so they cause a status write only once per interval. */
const PROGRESS_FIELDS = ['lastBatch', 'watermark', 'backlogRows', 'load', 'droppedRows', 'rebuild'];
const PROGRESS_INTERVAL_MS = 10_000;

export function publish(
  observed: Observed,
  phaseStatus: PhaseStatus,
): Pick<Decision, 'status' | 'events'> {
  const { updatedAt, ...before } = observed.query.status;
  const after = statusOf(observed, phaseStatus);
  const isProgressDue =
    Math.abs(observed.nowMs - Date.parse(updatedAt ?? '')) >= PROGRESS_INTERVAL_MS;
  const comparedPart = isProgressDue ? (status: QueryStatus) => status : withoutProgress;
  if (digest(comparedPart(before)) === digest(comparedPart(after))) return {};
  const status = { ...after, updatedAt: new Date(observed.nowMs).toISOString() };
  const scaling = scalingEvents(before.autoscaling, after.autoscaling);
  const events = [
    ...restoreEvents(observed),
    ...evictionEvents(before, after),
    ...eventsOf(before, after, phaseStatus),
    ...scaling,
    ...passwordEvents(observed.query),
  ];
  return { status, events };
}

/** Drops what changes all the time. That includes messages, as an error's may differ per attempt. */
function withoutProgress(status: QueryStatus): object {
  const conditions = status.conditions
    ?.filter(({ type }) => type !== 'KeepingUp')
    .map((condition) => ({ ...condition, message: '' }));
  const autoscaling = { ...status.autoscaling, message: '' };
  const rest = Object.entries(status).filter(([field]) => !PROGRESS_FIELDS.includes(field));
  return { ...Object.fromEntries(rest), conditions, autoscaling };
}

function statusOf(observed: Observed, phaseStatus: PhaseStatus): QueryStatus {
  const { query, checkpoint, pods } = observed;
  const report = lastReport(observed);
  // A pod that only polls for input during a sleep is not counted, so that the status is stable.
  const ready = phaseStatus.phase === 'Sleeping' ? 0 : pods.filter(isReady).length;
  const stopping = isStopRequested(query) && phaseStatus.phase === 'Stopping';
  const isMeasured = ready > 0 || (phaseStatus.phase === 'Sleeping' && report?.missingInput);
  const conditions = [...kstatus(phaseStatus), keepingUp(isMeasured ? report : undefined)];
  return {
    observedGeneration: query.metadata.generation,
    observedResume: query.metadata.annotations[RESUME_ANNOTATION],
    phase: phaseStatus.phase,
    conditions: conditions.map((condition) =>
      conditionOf(condition, query.status.conditions, query.metadata.generation, observed.nowMs),
    ),
    checkpoint: checkpoint.kind === 'claimed' ? checkpoint.ref : query.status.checkpoint,
    storedPlan: report?.storedPlan,
    executors: Math.min(ready, report?.executors ?? query.status.executors ?? 0),
    selector: `${QUERY_LABEL}=${query.metadata.name}`,
    image: imageOf(query, observed.defaults),
    podSettings: settingsDigest(query),
    stoppingSince: stopping ? stoppingSince(observed) : undefined,
    stopReason: phaseStatus.stopReason,
    lastUpgrade: report?.lastUpgrade ?? query.status.lastUpgrade,
    rebuild: rebuildOf(observed, ready > 0),
    restores: restoresOf(observed),
    lastEviction: lastEviction(observed),
    watermark: report?.watermark ?? query.status.watermark,
    lastBatch: report?.lastBatch ?? query.status.lastBatch,
    backlogRows: report?.backlogRows,
    droppedRows: report ? report.droppedRows : query.status.droppedRows,
    load: ready > 0 ? report?.load : undefined,
    autoscaling: autoscale(observed),
    ...sleepStatus(observed, phaseStatus.phase),
  };
}

function rebuildOf(observed: Observed, hasPods: boolean): QueryStatus['rebuild'] {
  const report = lastReport(observed);
  if (!report?.rebuild) return report ? undefined : observed.query.status.rebuild;
  const rebuild = hasPods && report.state === 'running' ? report.rebuild : paused(report.rebuild);
  return { ...rebuild, progress: describeProgress(rebuild) };
}

function eventsOf(before: QueryStatus, after: QueryStatus, phaseStatus: PhaseStatus): QueryEvent[] {
  const { reason, message, isWarning, health } = phaseStatus;
  const sameReason = before.conditions?.find(({ type }) => type === 'Ready')?.reason === reason;
  const stalledAgain =
    health === 'stalled' && before.observedGeneration !== after.observedGeneration;
  // Each eviction has an Event of its own.
  if ((sameReason && !stalledAgain) || (reason === 'Evicted' && health !== 'stalled')) return [];
  return [{ type: isWarning ? 'Warning' : 'Normal', reason, message }];
}

function restoresOf({ head, query }: Observed): QueryStatus['restores'] {
  return head ? { count: head.restores.length, ...head.restores.at(-1) } : query.status.restores;
}

/** An Event per new restore. Those counted before the first pod started were an earlier query's. */
function restoreEvents({ head, query }: Observed): QueryEvent[] {
  const known = query.status.restores?.count ?? Infinity;
  return (head?.restores.slice(known) ?? []).map(({ snapshot, id }) => ({
    type: 'Normal',
    reason: 'Restored',
    message: `The query is restored to snapshot ${snapshot}${id ? ` (id ${id})` : ''}, and writes its output since then again`,
  }));
}

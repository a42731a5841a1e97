// Computes a query's phase, health and reason. The first rule that applies wins.
import { describeRebuild } from '../../crds/rebuild.ts';
import type { Phase } from '../../crds/status.ts';
import { type Problem, type Report, stopReasonOf } from '../../engine/checkpoint/control.ts';
import { checkpointChanged } from '../binding.ts';
import type { Observed } from '../model.ts';
import { isDeleted, isStopRequested, wantedExecutors } from '../query.ts';
import { UID_LABEL } from '../resources/identity.ts';
import { templateOf } from '../resources/template.ts';
import { evictionProblem, recentEviction } from './evictions.ts';
import {
  accountProblem,
  isReady,
  isRunning,
  isScaledToZero,
  matchesTemplate,
  podProblem,
} from './pods.ts';
import { countsAsSleeping, describeSleep, isAsleep } from './sleep.ts';
import { currentReport, hasEnded, hasNothingToRun, isOverdue } from './stop.ts';

export interface PhaseStatus {
  readonly phase: Phase;
  /** `ready` means that the query is as its spec asks, which may be stopped. */
  readonly health: 'ready' | 'reconciling' | 'stalled';
  readonly reason: string;
  readonly message: string;
  /** Whether its Event is a Warning, as for any problem, even one that may clear by itself. */
  readonly isWarning?: boolean;
  readonly stopReason?: string;
}

export function computePhase(observed: Observed): PhaseStatus {
  return (
    whenStopRequested(observed) ??
    whenStoreFails(observed) ??
    whenEnded(observed) ??
    whenMisconfigured(observed) ??
    whenAsleep(observed) ??
    whileLive(observed)
  );
}

function whenStopRequested(observed: Observed): PhaseStatus | undefined {
  const { query, checkpoint } = observed;
  if (!isStopRequested(query)) return undefined;
  const cause = isDeleted(query) ? 'deleted' : 'suspended';
  const forced = !hasEnded(observed) && !isScaledToZero(observed) && isOverdue(observed);
  const earlier = query.status.stoppingSince ?? query.status.phase === 'Stopped';
  const stopReason =
    forced || currentReport(observed)?.cutShort
      ? stopReasonOf({ stopReason: cause, cutShort: true })
      : ((earlier ? query.status.stopReason : undefined) ?? cause);

  if (isDeleted(query) || !isScaledToZero(observed)) {
    const problem = 'problem' in checkpoint ? checkpoint.problem : currentReport(observed)?.problem;
    const message = `The query is ${cause}, and is stopping${problem ? `: ${problem.message}` : ''}`;
    return { ...reconciling('Stopping', 'Stopping', message), stopReason };
  }
  if (checkpoint.kind === 'missing' || checkpoint.kind === 'taken') return undefined;
  const message = 'The query is suspended; set spec.suspend to false to resume it';
  return { phase: 'Stopped', health: 'ready', reason: 'Suspended', message, stopReason };
}

function whenStoreFails(observed: Observed): PhaseStatus | undefined {
  const { checkpoint, query } = observed;
  if (!('problem' in checkpoint)) return undefined;
  if (checkpoint.kind !== 'unavailable') return withProblem('Failed', checkpoint.problem);
  const { phase = 'Pending', stopReason } = query.status;
  const hasFailed = checkpoint.problem.kind === 'permanent' && !observed.pods.some(isReady);
  return { ...withProblem(hasFailed ? 'Failed' : phase, checkpoint.problem), stopReason };
}

function whenEnded(observed: Observed): PhaseStatus | undefined {
  const report = currentReport(observed);
  if (!report || !hasEnded(observed)) return undefined;
  if (report.refusal) return withProblem('Failed', { ...report.refusal, kind: 'invalid' });
  const stopReason = stopReasonOf(report) ?? report.state;
  if (!isScaledToZero(observed)) {
    const message = 'The driver has finished, and the pods are being removed';
    return { ...reconciling('Stopping', 'Stopping', message), stopReason };
  }
  const phase = report.state === 'completed' ? 'Completed' : 'Stopped';
  if (report.rebuild) {
    const message = `The query has stopped (${stopReason}) before the rebuild that its spec needs was done; to go on with that, annotate it with weir.dev/resume`;
    const problem = { kind: 'permanent', reason: 'RebuildUnfinished', message } as const;
    return { ...withProblem(phase, problem), stopReason };
  }
  const what = phase === 'Completed' ? 'has read all its input' : `has stopped (${stopReason})`;
  const message = `The query ${what}; to run it again, change it or annotate it with weir.dev/resume`;
  return { phase, health: 'ready', reason: phase, message, stopReason };
}

function whenMisconfigured(observed: Observed): PhaseStatus | undefined {
  const problem =
    specProblem(observed) ??
    accountProblem(observed) ??
    (isRollingOut(observed) ? undefined : (podProblem(observed) ?? evictionProblem(observed)));
  return (
    problem && withProblem(observed.pods.some(isReady) ? livePhase(observed) : 'Failed', problem)
  );
}

/** The phase of a query that has a ready pod. */
function livePhase(observed: Observed): Phase {
  return currentReport(observed)?.rebuild ? 'Upgrading' : 'Running';
}

/** Whether a new template is about to be deployed, so that the old pods' problems do not count. */
function isRollingOut(observed: Observed): boolean {
  const { checkpoint, deployment, podsRefused } = observed;
  if (checkpoint.kind !== 'claimed' || !deployment || podsRefused) return false;
  return !matchesTemplate(deployment, templateOf(observed, checkpoint));
}

function specProblem({ query, foreignDeployment }: Observed): Problem | undefined {
  if (query.invalid) return { kind: 'invalid', reason: 'InvalidSpec', message: query.invalid };
  if (foreignDeployment && !(UID_LABEL in foreignDeployment.metadata.labels)) {
    const message = `the Deployment ${foreignDeployment.metadata.name} is not Weir's; remove it, or rename the query`;
    return { kind: 'permanent', reason: 'NameTaken', message };
  }
  return checkpointChanged(query);
}

function whenAsleep(observed: Observed): PhaseStatus | undefined {
  const { status } = observed.query;
  if (!countsAsSleeping(observed) && !hasJustWoken(observed)) return undefined;
  const refusal = currentReport(observed)?.refusal;
  if (refusal) return withProblem('Sleeping', { ...refusal, kind: 'invalid' });
  if (status.phase === 'Sleeping' || !isAsleep(observed) || isScaledToZero(observed)) {
    return { phase: 'Sleeping', health: 'ready', ...describeSleep(observed) };
  }
  const message = 'The query has nothing to do, and its pods are being removed';
  if (status.phase !== 'Running') return reconciling('Pending', 'Starting', message);
  return { phase: 'Running', health: 'ready', reason: 'Running', message };
}

/** A woken driver finds work just before its pod is ready. The query stays Ready meanwhile. */
function hasJustWoken(observed: Observed): boolean {
  const { query, pods } = observed;
  const report = currentReport(observed);
  if (query.status.phase !== 'Sleeping' || report?.state !== 'running' || report.problem)
    return false;
  // The report still says asleep, so the pod may be unable to reach the store.
  if (report.sleep) return false;
  if (report.rebuild) return false;
  return (
    !pods.some(isReady) && pods.some((pod) => isRunning(pod) && !pod.metadata.deletionTimestamp)
  );
}

function whileLive(observed: Observed): PhaseStatus {
  const { query, pods } = observed;
  const report = currentReport(observed);
  const serving = pods.some(isReady);
  const wasRunning = query.status.phase === 'Running' || query.status.phase === 'Upgrading';
  if (report?.refusal) {
    const runsOn =
      serving && !hasNothingToRun(observed) && (wasRunning || report.lastBatch !== undefined);
    return withProblem(runsOn ? 'Running' : 'Failed', { ...report.refusal, kind: 'invalid' });
  }
  if (report?.problem) {
    const phase = isPermanent(report.problem)
      ? 'Failed'
      : serving
        ? livePhase(observed)
        : 'Pending';
    return withProblem(phase, report.problem);
  }
  const eviction = pods.filter(isReady).length < wantedExecutors(query) && recentEviction(observed);
  if (eviction) return withProblem(serving ? livePhase(observed) : 'Pending', eviction);
  if (!serving || (!report && !wasRunning)) {
    return reconciling('Pending', 'Starting', 'Waiting for an executor to start the query');
  }
  if (!report) return reconciling('Upgrading', 'Upgrading', 'Waiting for the driver to switch');
  return whileRunning(observed, report);
}

function whileRunning(observed: Observed, report: Report): PhaseStatus {
  const { query, pods, checkpoint } = observed;
  if (report.state === 'stopping') {
    const message = `The query is stopping by itself (${report.stopReason ?? 'its input has ended'})`;
    return { ...reconciling('Stopping', 'Stopping', message), stopReason: report.stopReason };
  }
  const template = checkpoint.kind === 'claimed' && templateOf(observed, checkpoint);
  const staying = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
  if (template && staying.some((pod) => !matchesTemplate(pod, template))) {
    return reconciling('Upgrading', 'RollingOut', 'New pods are taking over from the old ones');
  }
  if (report.rebuild)
    return reconciling('Upgrading', 'Rebuilding', `Rebuilding ${describeRebuild(report.rebuild)}`);
  const [ready, wanted] = [pods.filter(isReady).length, wantedExecutors(query)];
  if (ready !== wanted) {
    return reconciling('Running', 'Scaling', `Going from ${ready} to ${wanted} executors`);
  }
  return { phase: 'Running', health: 'ready', reason: 'Running', message: 'The query is running' };
}

export function isPermanent({ kind }: Problem): boolean {
  return kind === 'invalid' || kind === 'permanent';
}

function reconciling(phase: Phase, reason: string, message: string): PhaseStatus {
  return { phase, health: 'reconciling', reason, message };
}

function withProblem(phase: Phase, problem: Problem): PhaseStatus {
  const health = isPermanent(problem) ? 'stalled' : 'reconciling';
  return { phase, health, reason: problem.reason, message: problem.message, isWarning: true };
}

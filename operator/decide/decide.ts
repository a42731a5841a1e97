// A pure function from the observed state to actions, a status and Events. Deletion takes
// precedence over suspension, and suspension over restore, upgrade and scaling.
import { isDeepStrictEqual } from 'node:util';
import type { Desired } from '../../engine/checkpoint/control.ts';
import { canScaleUp } from '../autoscaler/autoscale.ts';
import type { Action, Claimed, Decision, Observed, QueryEvent, Unclaimed } from '../model.ts';
import { FINALIZER, isDeleted, isStopRequested, revisionOf, wantedExecutors } from '../query.ts';
import { UID_LABEL } from '../resources/identity.ts';
import { templateOf } from '../resources/template.ts';
import { deleteLostPods } from './evictions.ts';
import { finalize } from './finalize.ts';
import { computePhase, type PhaseStatus } from './phase.ts';
import { accountProblem, isRunning, isScaledToZero, matchesTemplate, podProblem } from './pods.ts';
import { countsAsSleeping, sleepLeftMs, sleepSettings, wakesToStop } from './sleep.ts';
import { publish } from './status.ts';
import { isOverdue, mustHaveNoPods } from './stop.ts';

const POLL_MS = { next: 50, changing: 1000, steady: 5000, stopped: 30_000 };

export function decide(observed: Observed): Decision {
  const { query, checkpoint } = observed;
  const hasFinalizer = query.metadata.finalizers.includes(FINALIZER);
  if (isDeleted(query)) {
    const last = hasFinalizer ? finalize(observed) : { actions: [] };
    if (last) return last;
  } else if (!hasFinalizer) {
    return { actions: [{ kind: 'addFinalizer' }], requeueAfterMs: POLL_MS.next };
  } else if (checkpoint.kind === 'unclaimed' && !query.invalid) {
    const events = checkpoint.isRetained ? [adoptionEvent(checkpoint)] : [];
    return { actions: [{ kind: 'claim', checkpoint }], events, requeueAfterMs: POLL_MS.next };
  }

  const phaseStatus = computePhase(observed);
  return {
    actions: [
      ...updateDesired(observed),
      ...updateDeployment(observed),
      ...deleteLostPods(observed),
    ],
    ...publish(observed, phaseStatus),
    requeueAfterMs: pollMs(observed, phaseStatus),
  };
}

function adoptionEvent({ name, id }: Unclaimed): QueryEvent {
  const message = `The query goes on from the retained checkpoint ${name} (id ${id}), with its offsets and state`;
  return { type: 'Normal', reason: 'CheckpointTakenUp', message };
}

function updateDesired(observed: Observed): Action[] {
  const { query, checkpoint } = observed;
  if (checkpoint.kind !== 'claimed') return [];
  const stop = isStopRequested(query);
  if (!stop && (query.invalid || awaitsNewPods(observed, checkpoint))) return [];
  const { spec } = templateOf(observed, checkpoint);
  const executors = wantedExecutors(query);
  const desired: Desired = {
    revision: revisionOf(query),
    owner: query.metadata.uid,
    spec,
    stop,
    executors,
    ...sleepSettings(observed, checkpoint),
  };
  if (canScaleUp(query)) desired.canScaleUp = true;
  if (observed.snapshotIn) desired.snapshotIn = observed.snapshotIn;
  if (isDeepStrictEqual(desired, checkpoint.desired)) return [];
  return [{ kind: 'writeDesired', ref: checkpoint.ref, desired }];
}

/** A new spec waits for new pods: old ones may lack a Secret, a volume or the image that it needs. */
function awaitsNewPods(observed: Observed, checkpoint: Claimed): boolean {
  const template = templateOf(observed, checkpoint);
  return observed.pods.some((pod) => isRunning(pod) && !matchesTemplate(pod, template));
}

function updateDeployment(observed: Observed): Action[] {
  const { query, checkpoint, deployment, foreignDeployment } = observed;
  const wantsNoPods = mustHaveNoPods(observed);
  // Even with no pods, the Deployment and the store's Secret are kept current: the command line
  // reaches the checkpoint with them.
  if (wantsNoPods && (isDeleted(query) || !isScaledToZero(observed))) return removePods(observed);
  if (!wantsNoPods && isStopRequested(query) && !wakesToStop(observed)) return [];
  if (query.invalid || observed.podsRefused || accountProblem(observed)) return [];
  // Pods start only once the checkpoint's id is in status, so that a flushed store is detected.
  if (checkpoint.kind !== 'claimed' || !query.status.checkpoint) return [];
  if (foreignDeployment) {
    const { uid, labels } = foreignDeployment.metadata;
    return UID_LABEL in labels ? [{ kind: 'deleteDeployment', uid }] : [];
  }

  const template = templateOf(observed, checkpoint);
  const replicas = wantsNoPods ? 0 : wantedExecutors(query);
  // Deploying again brings back the store's Secret, should someone have deleted it.
  const lacksSecret = podProblem(observed)?.message.includes(template.storeSecret);
  if (!deployment || !matchesTemplate(deployment, template) || lacksSecret) {
    return [{ kind: 'deploy', template, replicas }];
  }
  return deployment.spec.replicas === replicas ? [] : [{ kind: 'scale', replicas }];
}

function removePods(observed: Observed): Action[] {
  if (observed.deployment?.spec.replicas) return [{ kind: 'scale', replicas: 0 }];
  const { pods } = observed;
  return pods.length > 0 && isOverdue(observed) ? [{ kind: 'killPods', pods }] : [];
}

function pollMs(observed: Observed, { phase, health, reason }: PhaseStatus): number {
  const { pods, query } = observed;
  if (phase === 'Sleeping' || countsAsSleeping(observed)) {
    const leftMs = sleepLeftMs(observed) ?? 0;
    return leftMs > 0 ? Math.min(leftMs, POLL_MS.stopped) : POLL_MS.changing;
  }
  if (health === 'ready' && phase !== 'Running') return POLL_MS.stopped;
  const rebuildLeftMs = (query.status.rebuild?.secondsLeft ?? 0) * 1000;
  if (reason === 'Rebuilding' && rebuildLeftMs > POLL_MS.stopped) return POLL_MS.steady;
  const reportIsDue = phase === 'Stopping' || (health === 'reconciling' && pods.some(isRunning));
  return reportIsDue ? POLL_MS.changing : POLL_MS.steady;
}

// The autoscaler's decision: a pure function from Prometheus's figures and the last decision to the
// next. It adds executors at once, and removes them only after an unbroken spell of low load.
import { type Autoscaling, type AutoscalingStatus, withinBounds } from '../../crds/autoscaling.ts';
import { durationMs } from '../../crds/duration.ts';
import { formatPercent, formatRate, hasHotKey, isBehind } from '../../crds/load.ts';
import { type Figures, type Need, needOf } from './need.ts';
import { evidentObstacle, hasPaidOff, hotKey, provenObstacle } from './obstacles.ts';

/** Load counts as low when this share of the executors would do, so that noise moves nothing. */
const LOW_SHARE = 0.8;
/** A spell's first figures still hold some of the load that came before it. */
const SETTLE_MS = 15_000;
/** A spell that went unwatched for longer than this, or a quarter of the delay, may have broken. */
const MIN_BLIND_MS = 20_000;

export interface NoFigures {
  readonly reason: string;
  readonly message: string;
}

export type Reading = Figures | NoFigures;

export interface Situation {
  readonly nowMs: number;
  readonly generation: number;
  readonly settings: Autoscaling;
  readonly before: Omit<AutoscalingStatus, 'reason' | 'message'>;
  readonly reading: Reading;
}

export function scale(situation: Situation): AutoscalingStatus {
  const { settings, before, reading } = situation;
  const allowed = withinBounds(before.executors, settings);
  if (allowed !== before.executors) {
    return rescale(situation, allowed, 'minExecutors or maxExecutors has changed');
  }
  if ('reason' in reading) return hold(situation, reading);
  const obstacle = evidentObstacle(reading);
  if (obstacle) return hold(situation, obstacle);

  const need = needOf(reading, settings.targetUtilization, before);
  const fewer = withinBounds(Math.ceil(need.steady), settings);
  const isLow = fewer < before.executors && need.steady < before.executors * LOW_SHARE;
  if (isLow && !isHeldBack(reading)) return shrink(situation, reading, fewer);
  const cannotWait = need.isSwamped && before.executors < settings.maxExecutors;
  if (reading.executors !== before.executors && !cannotWait) {
    const message = `Waiting for figures from ${before.executors} executors; the last are from ${reading.executors}`;
    return hold(situation, { reason: 'Rescaling', message });
  }
  if (need.isShort) return grow(situation, reading, need);
  if (isBehind(reading) && hasHotKey(reading)) return hold(situation, hotKey(reading));
  const reason = reading.backlogSeconds > 0 ? 'CatchingUp' : 'Steady';
  // An increase that has paid off is not held against a later one.
  const trial = before.trial && !hasPaidOff(before.trial, reading) ? before.trial : undefined;
  return { ...hold(situation, { reason, message: describe(reading, settings) }), trial };
}

/** Batches that overrun for their overhead alone are no reason to keep executors. */
function isHeldBack(figures: Figures): boolean {
  return figures.backlogSeconds > 0 || (isBehind(figures) && hasHotKey(figures));
}

function grow(situation: Situation, figures: Figures, need: Need): AutoscalingStatus {
  const { settings, before, generation, nowMs } = situation;
  const isOpen = before.trial?.generation === generation && !hasPaidOff(before.trial, figures);
  const trial = isOpen ? before.trial : undefined;
  const agoMs = nowMs - Date.parse(before.lastRescale?.time ?? '');
  const hasLanded = figures.executors === before.executors;
  const obstacle = trial && hasLanded && provenObstacle(trial, figures, agoMs);
  if (obstacle) return hold(situation, obstacle);

  const wanted = Math.max(Math.ceil(need.toCatchUp), before.executors + 1);
  if (before.executors === settings.maxExecutors) {
    const message = `${describe(figures, settings)}; raise maxExecutors to allow more than ${before.executors}`;
    return hold(situation, { reason: 'AtMaximum', message });
  }
  const { executors, capacityRowsPerSecond: rowsPerSecond } = figures;
  const secondsPerRow = figures.demandExecutors / figures.arrivalRowsPerSecond;
  return {
    ...rescale(situation, withinBounds(wanted, settings), describe(figures, settings)),
    trial: {
      generation,
      executors,
      rowsPerSecond,
      ...trial,
      increases: trial ? trial.increases + Number(hasLanded) : 1,
    },
    secondsPerRow: Number.isFinite(secondsPerRow) ? secondsPerRow : before.secondsPerRow,
  };
}

function shrink(situation: Situation, figures: Figures, needed: number): AutoscalingStatus {
  const { settings, before, nowMs } = situation;
  const delayMs = durationMs(settings.scaleDownDelay);
  const settleMs = Math.min(SETTLE_MS, delayMs);
  const blindMs = Math.max(MIN_BLIND_MS, delayMs / 4);
  const agoMs = (time: string): number => nowMs - Date.parse(time);

  const now = new Date(nowMs).toISOString();
  const spell =
    before.lowSpell && agoMs(before.lowSpell.seenAt) <= blindMs
      ? before.lowSpell
      : { since: now, seenAt: now, executors: needed };
  const highest = agoMs(spell.since) <= settleMs ? needed : Math.max(spell.executors, needed);
  const executors = withinBounds(highest, settings);
  if (agoMs(spell.since) >= settleMs + delayMs && executors < before.executors) {
    const why = `no more were needed for ${settings.scaleDownDelay}. ${describe(figures, settings)}`;
    return rescale(situation, executors, why);
  }
  const message = `${describe(figures, settings)}; going to ${executors} once that has held for ${settings.scaleDownDelay}`;
  // Each new time costs a write to the API server.
  const seenAt = agoMs(spell.seenAt) >= blindMs / 2 ? now : spell.seenAt;
  return {
    ...hold(situation, { reason: 'LowLoad', message }),
    lowSpell: { since: spell.since, seenAt, executors },
  };
}

function hold({ before }: Situation, { reason, message }: NoFigures): AutoscalingStatus {
  return { ...before, reason, message, lowSpell: undefined };
}

function rescale({ before, nowMs }: Situation, to: number, why: string): AutoscalingStatus {
  const from = before.executors;
  const message = `From ${from} to ${to} executors: ${why}`;
  return {
    executors: to,
    reason: to > from ? 'ScaledUp' : 'ScaledDown',
    message,
    lastRescale: { time: new Date(nowMs).toISOString(), from, to, message },
    secondsPerRow: before.secondsPerRow,
  };
}

function describe(figures: Figures, { targetUtilization }: Autoscaling): string {
  const { arrivalRowsPerSecond, demandExecutors, backlogSeconds, executors } = figures;
  const backlog = `, and the backlog is ${Math.ceil(backlogSeconds)} s of work for one`;
  return `${formatRate(arrivalRowsPerSecond)} arrive, which takes ${formatPercent(demandExecutors / executors)} of the time of ${executors} (the target is ${formatPercent(targetUtilization)})${backlogSeconds > 0 ? backlog : ''}`;
}

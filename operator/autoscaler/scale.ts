// The autoscaler's decision: a pure function from the load metrics and the last decision to the
// next. It adds executors at once, and removes them only after an unbroken period of low load.
import { type Autoscaling, type AutoscalingStatus, withinBounds } from '../../crds/autoscaling.ts';
import { durationMs } from '../../crds/duration.ts';
import { formatPercent, formatRate, hasHotKey, isBehind } from '../../crds/load.ts';
import { describeProgress, type RebuildStatus } from '../../crds/rebuild.ts';
import { bottleneckAfterTrial, hasPaidOff, hotKey, visibleBottleneck } from './bottlenecks.ts';
import { estimateSize, type LoadMetrics, type SizeEstimate } from './estimate.ts';

/** Load counts as low when this share of the executors would do, so that noise causes no rescale. */
const LOW_SHARE = 0.8;
/** The first metrics of a low-load period still include some of the earlier load. */
const WARM_UP_MS = 15_000;
/** A low-load period starts again after a gap in metrics of this, or a quarter of the delay. */
const MIN_GAP_MS = 20_000;
/** A rebuild that has more time left than this gets more executors. */
const LONG_REBUILD_SECONDS = 600;
/** How long a rebuild runs at one size before its estimate of the time left counts. */
const REBUILD_ESTIMATE_MS = 120_000;

/** A rebuild that is under way, and how many executors work on it. */
type Rebuild = RebuildStatus & { readonly executors: number };

export interface HoldReason {
  readonly reason: string;
  readonly message: string;
}

export type LoadReading = LoadMetrics | HoldReason;

export interface ScalingInput {
  readonly nowMs: number;
  readonly generation: number;
  readonly settings: Autoscaling;
  readonly before: Omit<AutoscalingStatus, 'reason' | 'message'>;
  readonly reading: LoadReading;
  readonly rebuild?: Rebuild | undefined;
}

export function scale(input: ScalingInput): AutoscalingStatus {
  const { settings, before, rebuild } = input;
  const allowed = withinBounds(before.executors, settings);
  if (allowed !== before.executors) {
    return rescale(input, allowed, 'minExecutors or maxExecutors has changed');
  }
  const decision = scaleForLoad(input);
  const grows = decision.executors > before.executors;
  return rebuild && !grows ? scaleForRebuild(input, rebuild) : decision;
}

/** The load metrics leave out a rebuild's work, so a low load is no reason to remove executors. */
function scaleForRebuild(input: ScalingInput, rebuild: Rebuild): AutoscalingStatus {
  const { settings, before, nowMs } = input;
  const doubled = withinBounds(2 * before.executors, settings);
  const isLong = (rebuild.secondsLeft ?? 0) > LONG_REBUILD_SECONDS;
  const isSettled =
    rebuild.executors === before.executors &&
    [rebuild.startedAt, before.lastRescale?.time].every(
      (time) => time === undefined || nowMs - Date.parse(time) >= REBUILD_ESTIMATE_MS,
    );
  if (isLong && isSettled && doubled > before.executors)
    return rescale(input, doubled, `a rebuild is at ${describeProgress(rebuild)}`);
  return hold(input, { reason: 'Rebuilding', message: 'No executor is removed during a rebuild' });
}

function scaleForLoad(input: ScalingInput): AutoscalingStatus {
  const { settings, before, reading } = input;
  if ('reason' in reading) return hold(input, reading);
  const bottleneck = visibleBottleneck(reading);
  if (bottleneck) return hold(input, bottleneck);

  const estimate = estimateSize(reading, settings.targetUtilization, before);
  const fewer = withinBounds(Math.ceil(estimate.steady), settings);
  const isLow = fewer < before.executors && estimate.steady < before.executors * LOW_SHARE;
  if (isLow && !needsAllExecutors(reading)) return scaleDown(input, reading, fewer);
  const cannotWait = estimate.isOverloaded && before.executors < settings.maxExecutors;
  if (reading.executors !== before.executors && !cannotWait) {
    const message = `Waiting for figures from ${before.executors} executors; the last are from ${reading.executors}`;
    return hold(input, { reason: 'Rescaling', message });
  }
  if (estimate.needsMore) return scaleUp(input, reading, estimate);
  if (isBehind(reading) && hasHotKey(reading)) return hold(input, hotKey(reading));
  const reason = reading.backlogSeconds > 0 ? 'CatchingUp' : 'Steady';
  // A scale-up that has paid off ends its trial, so it does not count against a later one.
  const trial = before.trial && !hasPaidOff(before.trial, reading) ? before.trial : undefined;
  return { ...hold(input, { reason, message: describe(reading, settings) }), trial };
}

/** A backlog or a hot key blocks scaling down. Batches that are late from overhead alone do not. */
function needsAllExecutors(figures: LoadMetrics): boolean {
  return figures.backlogSeconds > 0 || (isBehind(figures) && hasHotKey(figures));
}

function scaleUp(
  input: ScalingInput,
  figures: LoadMetrics,
  estimate: SizeEstimate,
): AutoscalingStatus {
  const { settings, before, generation, nowMs } = input;
  const isOpen = before.trial?.generation === generation && !hasPaidOff(before.trial, figures);
  const trial = isOpen ? before.trial : undefined;
  const agoMs = nowMs - Date.parse(before.lastRescale?.time ?? '');
  const isRolledOut = figures.executors === before.executors;
  const bottleneck = trial && isRolledOut && bottleneckAfterTrial(trial, figures, agoMs);
  if (bottleneck) return hold(input, bottleneck);

  const wanted = Math.max(Math.ceil(estimate.toCatchUp), before.executors + 1);
  if (before.executors === settings.maxExecutors) {
    const message = `${describe(figures, settings)}; raise maxExecutors to allow more than ${before.executors}`;
    return hold(input, { reason: 'AtMaximum', message });
  }
  const { executors, capacityRowsPerSecond: rowsPerSecond } = figures;
  const secondsPerRow = figures.demandExecutors / figures.arrivalRowsPerSecond;
  return {
    ...rescale(input, withinBounds(wanted, settings), describe(figures, settings)),
    trial: {
      generation,
      executors,
      rowsPerSecond,
      ...trial,
      increases: trial ? trial.increases + Number(isRolledOut) : 1,
    },
    secondsPerRow: Number.isFinite(secondsPerRow) ? secondsPerRow : before.secondsPerRow,
  };
}

function scaleDown(input: ScalingInput, figures: LoadMetrics, needed: number): AutoscalingStatus {
  const { settings, before, nowMs } = input;
  const delayMs = durationMs(settings.scaleDownDelay);
  const warmUpMs = Math.min(WARM_UP_MS, delayMs);
  const maxGapMs = Math.max(MIN_GAP_MS, delayMs / 4);
  const agoMs = (time: string): number => nowMs - Date.parse(time);

  const now = new Date(nowMs).toISOString();
  const spell =
    before.lowSpell && agoMs(before.lowSpell.seenAt) <= maxGapMs
      ? before.lowSpell
      : { since: now, seenAt: now, executors: needed };
  const highest = agoMs(spell.since) <= warmUpMs ? needed : Math.max(spell.executors, needed);
  const executors = withinBounds(highest, settings);
  if (agoMs(spell.since) >= warmUpMs + delayMs && executors < before.executors) {
    const why = `no more were needed for ${settings.scaleDownDelay}. ${describe(figures, settings)}`;
    return rescale(input, executors, why);
  }
  const message = `${describe(figures, settings)}; going to ${executors} once that has held for ${settings.scaleDownDelay}`;
  // `seenAt` is advanced rarely, since each change is a write to the API server.
  const seenAt = agoMs(spell.seenAt) >= maxGapMs / 2 ? now : spell.seenAt;
  return {
    ...hold(input, { reason: 'LowLoad', message }),
    lowSpell: { since: spell.since, seenAt, executors },
  };
}

function hold({ before }: ScalingInput, { reason, message }: HoldReason): AutoscalingStatus {
  return { ...before, reason, message, lowSpell: undefined };
}

function rescale({ before, nowMs }: ScalingInput, to: number, why: string): AutoscalingStatus {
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

function describe(figures: LoadMetrics, { targetUtilization }: Autoscaling): string {
  const { arrivalRowsPerSecond, demandExecutors, backlogSeconds, executors } = figures;
  const backlog = `, and the backlog is ${Math.ceil(backlogSeconds)} s of work for one`;
  return `${formatRate(arrivalRowsPerSecond)} arrive, which takes ${formatPercent(demandExecutors / executors)} of the time of ${executors} (the target is ${formatPercent(targetUtilization)})${backlogSeconds > 0 ? backlog : ''}`;
}

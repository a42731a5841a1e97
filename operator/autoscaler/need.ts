// How many executors a load needs. Sizes are fractional here, so that tolerances apply before rounding.
import type { AutoscalingStatus } from '../../crds/autoscaling.ts';
import { type Load, PROMPT_SECONDS, workingShare } from '../../crds/load.ts';

/** How far above the target utilization the average may go before executors are added. */
const TOLERANCE = 1.15;
/** One measurement is noisy, so alone it counts only when it is this far beyond all capacity. */
const BURST_TOLERANCE = 1.25;

/** A backlog that the present executors will clear in this time is left to them. */
const PATIENCE_SECONDS = 300;
/** Once executors have to be added, enough are added to clear it in this time. */
const CATCH_UP_SECONDS = 30;
/** From a measurement to new executors at work. A backlog goes on growing meanwhile. */
const LEAD_SECONDS = 60;

/** The latest load, and its recent history. */
export interface Figures extends Load {
  readonly meanDemandExecutors: number;
}

export interface Need {
  /** What the arriving rows need. */
  readonly steady: number;
  /** Whether the present executors will not do. */
  readonly isShort: boolean;
  /** Whether they are so far from it that nothing is gained by waiting. */
  readonly isSwamped: boolean;
  /** What to go to if more are needed. */
  readonly toCatchUp: number;
}

/** `executors` is how many there are, or will be once those that are starting have joined. */
export function needOf(
  figures: Figures,
  target: number,
  { executors, secondsPerRow }: Pick<AutoscalingStatus, 'executors' | 'secondsPerRow'>,
): Need {
  const { demandExecutors: latest, backlogSeconds } = figures;
  if (isPrompt(figures)) {
    const steady = promptDemand(figures, secondsPerRow) / target;
    return { steady, isShort: false, isSwamped: false, toCatchUp: steady };
  }

  const [atTarget, flatOut] = [workingShare(figures, target), workingShare(figures, 1)];
  const capacity = executors * flatOut;
  // The mean lags behind a fall, and the latest figure is noisy; only what both show is lasting.
  const lasting = Math.min(figures.meanDemandExecutors, latest);
  const isSwamped = latest > capacity * BURST_TOLERANCE;
  const isStuck = backlogSeconds > 0 && backlogSeconds > (capacity - lasting) * PATIENCE_SECONDS;

  const demand = isSwamped ? latest : lasting;
  const backlogAhead = backlogSeconds + Math.max(0, demand - capacity) * LEAD_SECONDS;
  return {
    steady: Math.max(lasting / atTarget, latest / flatOut / BURST_TOLERANCE),
    isShort:
      isSwamped || isStuck || lasting / atTarget > executors * Math.min(TOLERANCE, 1 / target),
    isSwamped,
    toCatchUp: Math.max(demand / atTarget, (demand + backlogAhead / CATCH_UP_SECONDS) / flatOut),
  };
}

function isPrompt({ intervalSeconds, backlogSeconds, batchSeconds }: Load): boolean {
  return intervalSeconds === 0 && backlogSeconds === 0 && batchSeconds < PROMPT_SECONDS;
}

/**
 * Without an interval, executors look busy at any load: small batches follow each other at once,
 * and are mostly fixed cost. So a row is taken to cost what it did when batches were last large.
 */
function promptDemand(load: Load, secondsPerRow: number | undefined): number {
  return secondsPerRow === undefined
    ? (load.demandExecutors * load.batchSeconds) / PROMPT_SECONDS
    : Math.min(load.demandExecutors, load.arrivalRowsPerSecond * secondsPerRow);
}

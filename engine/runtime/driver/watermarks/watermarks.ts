// Watermark arithmetic, as pure functions. A watermark never goes back.
import { durationMs } from '../../../../crds/duration.ts';
import type { WatermarkSpec } from '../../../../crds/source.ts';
import type { QuerySpec } from '../../../../crds/streaming-query.ts';
import type { QueryWatermark } from '../../../../crds/status.ts';
import type { OperatorRecord, WatermarkRecord } from '../../../checkpoint/commit-record.ts';
import { isStateful, type Operation, type Plan, type Watermark } from '../../../plan/plan.ts';
import { findNamed } from '../../../sql/columns.ts';
import { END_OF_TIME, START_OF_TIME } from '../../../operators/operator.ts';
import { generatorsOf } from '../../watermark-generators.ts';

/** The watermark of a generator or of an operator's output. An idle one holds no other back. */
export interface WatermarkStatus {
  readonly timeUs: number;
  readonly idle: boolean;
}

/** By the generator's relation, or the operator's id. */
export type Watermarks = Map<string, WatermarkStatus>;

/** What a batch saw at a watermark generator. */
interface Observation {
  readonly hadInput: boolean;
  readonly highestUs: number | undefined;
  /** Whether its sources have input left. */
  readonly hasUnread: boolean;
  /** No row that a backlog has yet to give is earlier than this. */
  readonly lowestUnreadUs: number;
}

export interface GeneratorLimit {
  readonly watermarkUs: number;
  /** If set, a replay that has seen no event time this late ends at its own watermark instead. */
  readonly neededUs?: number | undefined;
}

/** The live Plan's watermarks at the end of a replay's round, under the replay's own names. */
export interface ReplayLimits {
  readonly generators: ReadonlyMap<string, GeneratorLimit>;
  readonly operators: ReadonlyMap<string, number>;
  /** Whether this batch ends the round. */
  readonly isLast: boolean;
}

/** A replay's watermark never passes the live one, and ends each round at it. */
export function limited(timeUs: number, liveUs: number | undefined, isLast = false): number {
  if (liveUs === undefined) return timeUs;
  return isLast ? liveUs : Math.min(timeUs, liveUs);
}

export function newWatermark(name: string, clockUs: number): WatermarkRecord {
  const lastInput = { atUs: clockUs, watermarkUs: START_OF_TIME };
  return { name, watermarkUs: START_OF_TIME, lastInput };
}

export function advanceGenerator(
  record: WatermarkRecord,
  { delay, idleTimeout }: WatermarkSpec,
  seen: Observation,
  clockUs: number,
  flush: boolean,
): { record: WatermarkRecord; status: WatermarkStatus } {
  const highestUs = Math.max(record.highestUs ?? START_OF_TIME, seen.highestUs ?? START_OF_TIME);
  // A session closes when the watermark reaches its end, and a row at that very time extends it.
  const limitUs = earlier(seen.lowestUnreadUs, 1);
  let timeUs = Math.max(record.watermarkUs, Math.min(earlier(highestUs, microsIn(delay)), limitUs));

  const isQuiet = !seen.hadInput && !seen.hasUnread;
  const lastInput = isQuiet ? record.lastInput : { atUs: clockUs, watermarkUs: timeUs };
  const idleUs = isQuiet && idleTimeout ? clockUs - lastInput.atUs - microsIn(idleTimeout) : -1;
  if (idleUs >= 0) timeUs = Math.max(timeUs, earlier(lastInput.watermarkUs, -idleUs));
  if (flush) timeUs = END_OF_TIME;
  return {
    record: {
      ...record,
      ...(highestUs > START_OF_TIME && { highestUs }),
      watermarkUs: timeUs,
      lastInput,
    },
    // The unread rows limit it too: an operator that another input holds back can still take them.
    status: { timeUs: Math.min(timeUs, limitUs), idle: idleUs >= 0 },
  };
}

/** The lowest of the inputs' watermarks that are not idle, or the highest if all are idle. */
export function combine(watermark: Watermark, current: Watermarks): WatermarkStatus {
  const terms = watermark.map(({ origin, lagUs }) => {
    const { timeUs, idle } = current.get(origin) ?? { timeUs: START_OF_TIME, idle: false };
    return { timeUs: earlier(timeUs, lagUs), idle };
  });
  const active = terms.filter(({ idle }) => !idle).map(({ timeUs }) => timeUs);
  if (active.length > 0) return { timeUs: Math.min(...active), idle: false };
  return { timeUs: Math.max(START_OF_TIME, ...terms.map(({ timeUs }) => timeUs)), idle: true };
}

export function inputWatermark(
  node: Operation,
  record: OperatorRecord,
  current: Watermarks,
): number {
  return Math.max(record.watermarkUs, combine(node.watermark, current).timeUs);
}

/** Sets an operator's output watermark in `current`, at most to `holdUs`, and gives its new record. */
export function emitWatermark(
  node: Operation,
  record: OperatorRecord,
  watermarkUs: number,
  holdUs: number,
  current: Watermarks,
): OperatorRecord {
  const passedUs = Math.max(record.passedUs, Math.min(watermarkUs, holdUs));
  current.set(node.id, {
    timeUs: passedUs,
    idle: combine(node.watermark, current).idle && holdUs >= watermarkUs,
  });
  return { ...record, watermarkUs, passedUs };
}

/** Whether a batch without input would have something to emit or forget. */
export function isAnythingDue(
  plan: Plan,
  steps: readonly OperatorRecord[],
  generators: Watermarks,
  clockUs: number,
): boolean {
  const current = new Map(generators);
  return plan.nodes.filter(isStateful).some((node) => {
    const record = findNamed(steps, node.id);
    if (!record) return false;
    const watermarkUs = inputWatermark(node, record, current);
    // An operator that held its output watermark back goes on doing so until it has work of its
    // own.
    const holdUs = record.passedUs < record.watermarkUs ? record.passedUs : Infinity;
    emitWatermark(node, record, watermarkUs, holdUs, current);
    const { due } = record;
    if (due.backfill) return true;
    return (due.clockUs ?? Infinity) <= clockUs || (due.watermarkUs ?? Infinity) <= watermarkUs;
  });
}

interface HoldingStep extends OperatorRecord {
  readonly step: NonNullable<QuerySpec['steps']>[number];
}

/** The `reassemble` steps whose unfinished messages hold a later operator's watermark back. */
export function holdingSteps(plan: Plan, records: readonly OperatorRecord[]): HoldingStep[] {
  const operators = plan.nodes.filter(isStateful);
  const followed = new Set(
    operators.flatMap(({ watermark }) => watermark.map(({ origin }) => origin)),
  );
  return operators.flatMap((node) => {
    const [record, step] = [findNamed(records, node.id), findNamed(plan.spec.steps, node.step)];
    const isHolding = record && record.passedUs < record.watermarkUs && followed.has(node.id);
    return isHolding && step?.reassemble ? [{ ...record, step }] : [];
  });
}

/** The query's watermark, and the source or step that keeps it from being later. */
export function slowestWatermark(
  plan: Plan,
  current: Watermarks,
  records: readonly WatermarkRecord[],
  steps: readonly OperatorRecord[],
): QueryWatermark | undefined {
  const standing = generatorsOf(plan).map(({ origin, declaredOn }) => ({
    heldBy: declaredOn,
    timeUs: findNamed(records, origin)?.watermarkUs ?? START_OF_TIME,
    idle: current.get(origin)?.idle,
  }));
  const holding = holdingSteps(plan, steps).map(({ step, passedUs }) => ({
    heldBy: step.name,
    timeUs: passedUs,
  }));
  const active = [...standing.filter(({ idle }) => !idle), ...holding];
  const [slowest] =
    active.length > 0
      ? active.sort((a, b) => a.timeUs - b.timeUs)
      : standing.sort((a, b) => b.timeUs - a.timeUs);
  if (!slowest) return undefined;
  const { timeUs, heldBy } = slowest;
  if (timeUs >= END_OF_TIME) return { heldBy, flushed: true };
  return {
    time: timeUs > START_OF_TIME ? new Date(timeUs / 1000).toISOString() : undefined,
    heldBy,
  };
}

function earlier(timeUs: number, byUs: number): number {
  return Math.abs(timeUs) >= END_OF_TIME ? timeUs : timeUs - byUs;
}

function microsIn(duration: string): number {
  return durationMs(duration) * 1000;
}

// Event time, as pure functions. A watermark never goes back.
import { durationMs } from '../../../crds/duration.ts';
import type { SourceSpec } from '../../../crds/source.ts';
import type { SourceRecord, StepRecord } from '../../checkpoint/manifest.ts';
import { isStateful, type Operation, type Plan, type Watermark } from '../../plan/plan.ts';
import { findNamed } from '../../sql/columns.ts';
import { END_OF_TIME, START_OF_TIME } from '../../steps/operator.ts';

/** Where a source or a step stands. An idle one holds nothing back. */
export interface Mark {
  readonly timeUs: number;
  readonly idle: boolean;
}

export type Marks = Map<string, Mark>;

export interface Observation {
  readonly hadInput: boolean;
  readonly highestUs: readonly (readonly [partition: string, timeUs: number])[];
  readonly unread: readonly string[];
}

export function advanceSource(
  record: SourceRecord,
  { watermark }: SourceSpec,
  seen: Observation,
  clockUs: number,
  flush: boolean,
): { record: SourceRecord; mark: Mark } {
  const highest = new Map(record.highestUs);
  for (const [partition, timeUs] of seen.highestUs)
    highest.set(partition, Math.max(timeUs, highest.get(partition) ?? START_OF_TIME));
  // Unread input may be as old as its own partition's last row, however far the others have got.
  const reachedUs = Math.min(
    Math.max(START_OF_TIME, ...highest.values()),
    ...seen.unread.map((partition) => highest.get(partition) ?? START_OF_TIME),
  );
  let timeUs = Math.max(record.watermarkUs, earlier(reachedUs, microsIn(watermark?.delay ?? '0s')));

  const isQuiet = !seen.hadInput && seen.unread.length === 0;
  const lastInput = isQuiet ? record.lastInput : { atUs: clockUs, watermarkUs: timeUs };
  const idleUs =
    isQuiet && watermark?.idleTimeout
      ? clockUs - lastInput.atUs - microsIn(watermark.idleTimeout)
      : -1;
  if (idleUs >= 0) timeUs = Math.max(timeUs, earlier(lastInput.watermarkUs, -idleUs));
  if (flush) timeUs = END_OF_TIME;
  return {
    record: { ...record, highestUs: [...highest], watermarkUs: timeUs, lastInput },
    mark: { timeUs, idle: idleUs >= 0 },
  };
}

export function markOf(watermark: Watermark, marks: Marks): Mark {
  const terms = watermark.map(({ origin, lagUs }) => {
    const { timeUs, idle } = marks.get(origin) ?? { timeUs: START_OF_TIME, idle: false };
    return { timeUs: earlier(timeUs, lagUs), idle };
  });
  const active = terms.filter(({ idle }) => !idle).map(({ timeUs }) => timeUs);
  if (active.length > 0) return { timeUs: Math.min(...active), idle: false };
  return { timeUs: Math.max(START_OF_TIME, ...terms.map(({ timeUs }) => timeUs)), idle: true };
}

export function advanceStep(node: Operation, record: StepRecord, marks: Marks): number {
  return Math.max(record.watermarkUs, markOf(node.watermark, marks).timeUs);
}

/** Notes what a step passes on, for the steps after it. */
export function passOn(
  node: Operation,
  record: StepRecord,
  watermarkUs: number,
  holdUs: number,
  marks: Marks,
): StepRecord {
  const passedUs = Math.max(record.passedUs, Math.min(watermarkUs, holdUs));
  marks.set(node.step, {
    timeUs: passedUs,
    idle: markOf(node.watermark, marks).idle && holdUs >= watermarkUs,
  });
  return { ...record, watermarkUs, passedUs };
}

/** Whether a batch without input would have something to emit or forget. */
export function isAnythingDue(
  plan: Plan,
  steps: readonly StepRecord[],
  sources: Marks,
  clockUs: number,
): boolean {
  const marks = new Map(sources);
  return plan.nodes.filter(isStateful).some((node) => {
    const record = findNamed(steps, node.step);
    if (!record) return false;
    const watermarkUs = advanceStep(node, record, marks);
    // A step that held its output back goes on doing so, until something of its own is due.
    passOn(
      node,
      record,
      watermarkUs,
      record.passedUs < record.watermarkUs ? record.passedUs : Infinity,
      marks,
    );
    const { due } = record;
    return (due.clockUs ?? Infinity) <= clockUs || (due.watermarkUs ?? Infinity) <= watermarkUs;
  });
}

/** The query's watermark, and the source that keeps it from being later. */
export function slowestSource(
  plan: Plan,
  marks: Marks,
): { time: string | undefined; heldBy: string } | undefined {
  const terms = plan.sources
    .filter(({ spec }) => spec.watermark)
    .map(({ spec }) => ({ origin: spec.name, lagUs: 0 }));
  const { timeUs, idle } = markOf(terms, marks);
  const slowest = terms.find(
    ({ origin }) => marks.get(origin)?.timeUs === timeUs && marks.get(origin)?.idle === idle,
  );
  // There is no time to show before the first row, or after a flush.
  const time = Math.abs(timeUs) < END_OF_TIME ? new Date(timeUs / 1000).toISOString() : undefined;
  return slowest && { time, heldBy: slowest.origin };
}

function earlier(timeUs: number, byUs: number): number {
  return Math.abs(timeUs) >= END_OF_TIME ? timeUs : timeUs - byUs;
}

function microsIn(duration: string): number {
  return durationMs(duration) * 1000;
}

// Advances the watermarks that sources and steps declare, by what a batch has read and left unread.
import type { WatermarkRecord } from '../../../checkpoint/commit-record.ts';
import { upstreamOf } from '../../../migration/upstream.ts';
import { CLOCK, type Operation, type Plan } from '../../../plan/plan.ts';
import { findNamed, foldName } from '../../../sql/columns.ts';
import { END_OF_TIME, START_OF_TIME } from '../../../operators/operator.ts';
import type { TaskResult } from '../../tasks.ts';
import { generatorsOf, type WatermarkGenerator } from '../../watermark-generators.ts';
import { isTruncated, waitsForBacklog } from '../sources/backlog.ts';
import { type PlannedRead, recordsRead } from '../sources/enumerator.ts';
import { advanceGenerator, limited, type ReplayLimits, type Watermarks } from './watermarks.ts';

export interface BatchInput {
  readonly plan: Plan;
  readonly reads: readonly PlannedRead[];
  /** As the batch begins. */
  readonly watermarks: readonly WatermarkRecord[];
  readonly clockUs: number;
  /** Ends event time, so that everything still open is emitted. */
  readonly flush: boolean;
  /** Set for a batch of a replay. */
  readonly replay?: ReplayLimits;
}

export function advanceGenerators(
  { plan, reads, watermarks: before, clockUs, flush, replay }: BatchInput,
  results: readonly TaskResult[],
): { watermarks: WatermarkRecord[]; current: Watermarks } {
  const current: Watermarks = new Map();
  const watermarks = generatorsOf(plan).map((generator) => {
    const { origin, spec, sources } = generator;
    const record = findNamed(before, origin);
    if (!record) throw new Error(`the commit record has no record of the watermark of ${origin}`);
    const feeding = reads.filter((read) => sources.includes(read.spec.name));
    const times = results
      .flatMap(({ eventTimes }) => eventTimes)
      .filter((each) => each.origin === origin);
    const seen = {
      hadInput:
        times.length > 0 ||
        feeding.some((read) => read.spec.name === origin && read.ranges.length > 0),
      highestUs: Math.max(START_OF_TIME, ...times.flatMap(({ highestUs }) => highestUs ?? [])),
      hasUnread: feeding.some(({ hasUnread }) => hasUnread),
      lowestUnreadUs: Math.min(
        END_OF_TIME,
        ...feeding.map((read) => lowestUnreadUs(plan, generator, read, results)),
      ),
    };
    // A replay that has come to the end of one source has not found that source idle.
    const own = replay ? { ...spec, idleTimeout: undefined } : spec;
    const { status, record: next } = advanceGenerator(record, own, seen, clockUs, flush);
    const { watermarkUs: liveUs, neededUs = START_OF_TIME } = replay?.generators.get(origin) ?? {};
    const endsAtLive = replay?.isLast && (next.highestUs ?? START_OF_TIME) >= neededUs;
    const limit = (timeUs: number): number => limited(timeUs, liveUs, endsAtLive);
    current.set(origin, { ...status, timeUs: limit(status.timeUs) });
    return { ...next, watermarkUs: limit(next.watermarkUs) };
  });
  const clock = findNamed(before, CLOCK);
  if (clock) {
    const timeUs = Math.max(clock.watermarkUs, flush ? END_OF_TIME : clockUs);
    current.set(CLOCK, { timeUs, idle: false });
    watermarks.push({ ...clock, watermarkUs: timeUs });
  }
  return { watermarks, current };
}

/**
 * The limit on an operator's output watermark during a backlog. Users' code can give rows earlier
 * times than their input, which no scan foresees, so later operators wait for the backlog's end.
 */
export function backlogHoldUs({ plan, reads }: BatchInput, node: Operation): number {
  if (node.kind !== 'process' || node.eventTime === undefined) return Infinity;
  const { sources } = upstreamOf(plan, node.name);
  const isWaiting = reads.some(
    (read) => isTruncated(read) && !read.spec.rate && sources.includes(foldName(read.spec.name)),
  );
  return isWaiting ? START_OF_TIME : Infinity;
}

function lowestUnreadUs(
  plan: Plan,
  generator: WatermarkGenerator,
  read: PlannedRead,
  results: readonly TaskResult[],
): number {
  const { name } = read.spec;
  if (!isTruncated(read) || !waitsForBacklog(plan, generator, name)) return END_OF_TIME;
  if (generator.stage > 0) return START_OF_TIME;
  const counts = recordsRead(
    name,
    results.flatMap(({ sources }) => sources),
  );
  return read.backlog?.lowestUnreadUs(counts, generator.origin) ?? START_OF_TIME;
}

// Plans a replay of Kafka topics: each partition from where the live query began (history.ts) up to
// the live offset, provided that Kafka still has those offsets (retained.ts).
import { z } from 'zod';
import type { Json } from '../../../json.ts';
import { type Gap, isAvoided, missingHistory, UNKNOWN_START } from '../../data-loss.ts';
import type { BatchLimits, SourceBatch } from '../../source.ts';
import type { Start } from '../../start-from.ts';
import { readStored } from '../../stored.ts';
import type { Cluster } from '../cluster.ts';
import { NO_EPOCH } from '../log/epochs.ts';
import { listOffsets } from '../log/partitions.ts';
import type { Topic } from '../metadata.ts';
import { takeBatch } from './batch.ts';
import { type ReadTopic, wasRead } from './history.ts';
import type { Backlog } from './offsets.ts';
import { nothingRetained, type Retained, retainedOf } from './retained.ts';
import type { TopicFinder } from './topics.ts';

/** The next offset of each partition, with the live history's `skips` that it has followed. */
const replayedTopic = z.object({ name: z.string(), next: z.array(z.int()), skips: z.int() });
type ReplayedTopic = z.output<typeof replayedTopic>;

const replayOffset = z.object({ kafkaReplay: z.literal(1), topics: z.array(replayedTopic) });

export interface Replay {
  /** The live query's offsets. */
  readonly ends: readonly ReadTopic[];
  /** The topics that the spec names. */
  readonly names: readonly string[];
  readonly finder: TopicFinder;
  readonly start: Start;
  readonly fromMs: number | undefined;
  readonly allowsCompaction: boolean;
  readonly nowMs: () => number;
}

interface TopicReplay {
  readonly end: ReadTopic;
  readonly retained: readonly Retained[];
  /** Where the replay is in each partition. */
  readonly next: readonly number[];
  /** The gaps that keep it from going on. */
  readonly gaps: readonly Gap[];
}

export async function planReplay(
  cluster: Cluster,
  replay: Replay,
  offset: Json | undefined,
  limits: BatchLimits,
): Promise<SourceBatch> {
  const own = offset === undefined ? [] : readStored(replayOffset, offset, 'Kafka').topics;
  const resumeAll = (topics: readonly Topic[]): Promise<TopicReplay[]> =>
    Promise.all(
      replay.ends.map(async (end) => {
        const stored = own.find(({ name }) => name === end.name);
        return resume(cluster, replay, end, await retainedIn(cluster, replay, end, topics), stored);
      }),
    );
  const scope = offset === undefined ? 'all' : 'some';
  let resumed = await resumeAll(await replay.finder.find(cluster, replay.ends, scope));
  // As with data loss, a gap counts only if it still shows once every broker has been asked.
  if (resumed.some(({ gaps }) => gaps.length > 0)) {
    resumed = await resumeAll(await cluster.confirmedTopics(replay.names));
  }
  const gaps = [...resumed.flatMap((each) => each.gaps), ...unknownStart(replay, resumed)];
  if (gaps[0]) throw missingHistory(gaps[0].message, [...gaps, ...resumed.flatMap(gapsInHistory)]);

  const { taken, ranges, left } = await takeBatch(cluster, resumed.flatMap(backlogsOf), limits);
  const topics = resumed.map(({ end: { name, history }, next }) => {
    const reached = [...next];
    for (const each of taken) if (each.topic.name === name) reached[each.partition] = each.next;
    return { name, next: reached, skips: history.skips ?? 0 };
  });
  return { ranges, offset: { kafkaReplay: 1, topics }, hasUnread: left > 0, backlogRows: left };
}

async function retainedIn(
  cluster: Cluster,
  { names, allowsCompaction, nowMs }: Replay,
  end: ReadTopic,
  topics: readonly Topic[],
): Promise<Retained[]> {
  const topic = topics.find(({ name }) => name === end.name);
  if (topic?.id === end.id) {
    return retainedOf(cluster, end, topic, allowsCompaction ? undefined : nowMs());
  }
  const fate = names.includes(end.name)
    ? `has since been deleted${topic ? ' and made again' : ''}`
    : 'kafka.topics no longer names it';
  return nothingRetained(end, `topic ${end.name} was read, but ${fate}`);
}

async function resume(
  cluster: Cluster,
  { fromMs }: Replay,
  end: ReadTopic,
  retained: readonly Retained[],
  stored: ReplayedTopic | undefined,
): Promise<TopicReplay> {
  const known = stored ? afterSkips(stored, end) : [];
  const lost = lostGap(end);
  const gaps: Gap[] = stored || !lost || isAvoided(lost, fromMs) ? [] : [lost];
  if (!known) {
    const message = `topic ${end.name} has lost records that were read, but not yet replayed`;
    return { end, retained, next: end.next, gaps: [{ message, sinceMs: 0 }] };
  }

  const fresh = retained.slice(known.length).flatMap(({ log }) => log ?? []);
  const timed =
    fromMs === undefined ? undefined : await listOffsets(cluster, fresh, Math.max(fromMs, 0));
  const next = retained.map(({ log, gaps: all }, partition) => {
    const from = known[partition] ?? end.history.first[partition] ?? 0;
    const isFresh = partition >= known.length;
    const met = all.filter((gap) => gap.end > from);
    gaps.push(...met.filter((gap) => !(isFresh && isAvoided(gap, fromMs))));
    if (!isFresh || !timed) return from;
    const atTime = (log && timed.get(log)) ?? -1;
    const ends = met.map((gap) => gap.end);
    return Math.max(atTime < 0 ? (log?.latest ?? from) : atTime, ...ends);
  });
  return { end, retained, next, gaps };
}

/**
 * The replay's offsets, moved as `onDataLoss: skip` has moved the live ones since. Undefined unless
 * the replay had caught up with those by then.
 */
function afterSkips({ next, skips }: ReplayedTopic, { history }: ReadTopic): number[] | undefined {
  if (skips === (history.skips ?? 0)) return next;
  const { moves = [] } = history;
  const isBehind = moves.some(({ partition, from }) => (next[partition] ?? 0) < from);
  if (isBehind || skips + 1 !== history.skips) return undefined;
  return next.map((at, index) => moves.find(({ partition }) => partition === index)?.to ?? at);
}

function lostGap({ name, history: { lostUntilMs } }: ReadTopic): Gap | undefined {
  if (lostUntilMs === undefined) return undefined;
  const message = `topic ${name} was cut back or made again after it was read`;
  return { message, sinceMs: lostUntilMs + 1 };
}

/** What a replay from the very start would miss. */
function gapsInHistory({ end, retained }: TopicReplay): Gap[] {
  const inLog = retained.flatMap(({ gaps }, partition) =>
    gaps.filter((gap) => gap.end > (end.history.first[partition] ?? 0)),
  );
  const lost = lostGap(end);
  return lost ? [lost, ...inLog] : inLog;
}

function unknownStart({ start, fromMs }: Replay, resumed: readonly TopicReplay[]): Gap[] {
  if (start === 'earliest' || fromMs !== undefined) return [];
  const oldest = resumed.flatMap(({ end, retained }) =>
    retained
      .filter((_, partition) => end.history.first[partition] === null && wasRead(end, partition))
      .map(({ oldestMs = Infinity }) => oldestMs),
  );
  if (oldest.length === 0) return [];
  const sinceMs = start === 'latest' ? Math.min(...oldest) : start;
  return [{ message: UNKNOWN_START, sinceMs: Number.isFinite(sinceMs) ? sinceMs : 0 }];
}

function backlogsOf({ end, retained, next }: TopicReplay): Backlog[] {
  return retained.flatMap(({ log }, partition) => {
    const [from = 0, to = 0] = [next[partition], end.next[partition]];
    return log && from < to ? { ...log, from, to, epoch: NO_EPOCH } : [];
  });
}

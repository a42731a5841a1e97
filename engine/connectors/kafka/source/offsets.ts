// Finds each partition's unread offsets, and any data loss, from stored offsets and the brokers'.
import { z } from 'zod';
import { inputChanged } from '../../data-loss.ts';
import type { Start } from '../../start-from.ts';
import type { Cluster } from '../cluster.ts';
import type { Topic } from '../metadata.ts';
import { type OffsetAndEpoch, findTruncations, epochsBefore, NO_EPOCH } from '../log/epochs.ts';
import { EARLIEST, LATEST, listOffsets, type Partition, partitionsOf } from '../log/partitions.ts';

/** What a replay has to know of how a topic was read. The lists are by partition. */
const history = z.object({
  /** Where reading began. Null if that was under an older checkpoint format. */
  first: z.array(z.int().nullable()),
  /** When the last offset was read, which stands for the newest timestamp once the records are gone. */
  readAtMs: z.array(z.number()),
  /** The same, for records that were lost with a truncated partition or a recreated topic. */
  lostUntilMs: z.number().optional(),
  /** How often `onDataLoss: skip` has moved offsets, and the moves of the last time. */
  skips: z.int().optional(),
  moves: z.array(z.object({ partition: z.int(), from: z.int(), to: z.int() })).optional(),
});
export type History = z.output<typeof history>;

const storedTopic = z.object({
  name: z.string(),
  id: z.string(),
  /** For each partition, the next offset to read, and the leader epoch of the record before it. */
  next: z.array(z.int()),
  epochs: z.array(z.int()).default([]),
  history: history.optional(),
});
export type StoredTopic = z.output<typeof storedTopic>;

export const storedOffset = z.object({ kafka: z.literal(1), topics: z.array(storedTopic) });

/** The offsets of a partition that are still to be read. */
export interface Backlog extends Partition {
  /** The log start offset. For an idle partition it is not looked up, and equals `from`. */
  readonly first: number;
  readonly from: number;
  readonly to: number;
  /** The leader epoch of the record before `from`. */
  readonly epoch: number;
  /** Whether the partition has lost records that were read, in a truncation. */
  readonly isTruncated?: boolean;
}

export interface Backlogs {
  readonly backlogs: readonly Backlog[];
  /** Descriptions of lost input. The backlogs start after what was lost. */
  readonly losses: readonly string[];
}

/** `start` is where partitions begin that have no stored offset. */
export async function findBacklogs(
  cluster: Cluster,
  topics: readonly Topic[],
  stored: readonly StoredTopic[],
  start: Start,
): Promise<Backlogs> {
  const losses: string[] = [];
  const partitions = topics.flatMap((topic) => {
    const known = stored.find(({ name }) => name === topic.name);
    if (known === undefined || known.id === topic.id) return withPositions(topic, known);
    losses.push(`topic ${topic.name} was deleted and made again since it was last read`);
    return withPositions(topic, undefined);
  });

  const ends = await listOffsets(cluster, partitions, LATEST);
  const isIdle = (each: TrackedPartition): boolean =>
    each.position?.next === ends.get(each) && each.position?.epoch === each.leader.epoch;
  const active = partitions.filter((each) => !isIdle(each));
  const toCheck = active.flatMap((each) => {
    const { position, leader } = each;
    if (position === undefined) return [];
    const hadElection = position.epoch !== NO_EPOCH && position.epoch !== leader.epoch;
    return hadElection || position.next > (ends.get(each) ?? 0) ? [position] : [];
  });
  const [firsts, truncations, timed] = await Promise.all([
    listOffsets(cluster, active, EARLIEST),
    findTruncations(cluster, toCheck),
    typeof start === 'number' ? listOffsets(cluster, active, Math.max(start, 0)) : undefined,
  ]);

  const backlogs = partitions.map((each): Backlog => {
    const { position, ...partition } = each;
    const end = ends.get(each) ?? 0;
    const first = firsts.get(each) ?? end;
    const place = `topic ${each.topic.name}, partition ${each.partition}`;
    const cut = position && truncations.get(position);
    if (cut !== undefined) {
      const now = cut < (position?.next ?? 0) ? `been cut back to ${cut}` : 'lost its last records';
      losses.push(`${place}: it was read up to offset ${position?.next}, but has ${now}`);
    }
    const next = cut ?? position?.next;
    if (next !== undefined && next < first) {
      losses.push(`${place}: offsets ${next} to ${first - 1} were deleted before they were read`);
    }
    const atTime = timed?.get(each) ?? -1;
    const begin = start === 'earliest' ? first : atTime < 0 ? end : atTime;
    const from = Math.max(next ?? Math.min(begin, end), first);
    const epoch = cut === undefined && from === position?.next ? position.epoch : NO_EPOCH;
    // `end` can be before `from`, if retention has since passed it or a new leader is catching up.
    return {
      ...partition,
      first,
      from,
      to: Math.max(from, end),
      epoch,
      isTruncated: cut !== undefined,
    };
  });
  return { backlogs, losses };
}

/** Gives each backlog the epoch of the record before its `to`. */
export async function withLastEpochs<B extends Backlog>(
  cluster: Cluster,
  backlogs: readonly B[],
): Promise<(B & OffsetAndEpoch)[]> {
  const positions = backlogs.map((backlog) => ({ ...backlog, next: backlog.to }));
  const isKnown = ({ from, to, epoch, leader }: Backlog): boolean =>
    epoch === leader.epoch || (epoch !== NO_EPOCH && to === from);
  const unknown = positions.filter((each) => !isKnown(each) && each.to > each.first);
  const found = await epochsBefore(cluster, unknown);
  return positions.map((each) => ({ ...each, epoch: found.get(each) ?? each.epoch }));
}

interface TrackedPartition extends Partition {
  readonly position: OffsetAndEpoch | undefined;
}

function withPositions(topic: Topic, known: StoredTopic | undefined): TrackedPartition[] {
  // Partitions are never removed, so fewer of them means stale metadata. Retry, to keep their
  // offsets.
  if ((known?.next.length ?? 0) > topic.leaders.length) throw inputChanged(`topic ${topic.name}`);
  return partitionsOf(topic).map((each) => {
    const [next, epoch = NO_EPOCH] = [known?.next[each.partition], known?.epochs[each.partition]];
    return { ...each, position: next === undefined ? undefined : { ...each, next, epoch } };
  });
}

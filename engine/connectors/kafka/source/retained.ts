// Finds out which of the offsets that a live query has read Kafka still has.
import { ConfigResourceTypes, describeConfigsV4 } from '@platformatic/kafka';
import { type Gap, inputChanged } from '../../data-loss.ts';
import { type Cluster, ignoringErrors } from '../cluster.ts';
import { findTruncations, NO_EPOCH } from '../log/epochs.ts';
import {
  EARLIEST,
  LATEST,
  listOffsets,
  listTimedOffsets,
  type Partition,
  partitionsOf,
} from '../log/partitions.ts';
import type { Topic } from '../metadata.ts';
import type { ReadTopic } from './history.ts';

/** Allows for the brokers' clocks, and for the time between planning a batch and reading it. */
const COMPACTION_MARGIN_MS = 60_000;

/** A replay that needs any offset before `end` meets this gap. */
export interface OffsetGap extends Gap {
  readonly end: number;
}

export interface Retained {
  /** Undefined if the topic that was read is not there. */
  readonly log?: Partition & { readonly first: number; readonly latest: number };
  /** The timestamp of the partition's first record. */
  readonly oldestMs?: number;
  readonly gaps: readonly OffsetGap[];
}

/** For a topic of which nothing is left. */
export function nothingRetained({ next, history }: ReadTopic, message: string): Retained[] {
  return next.map((end, partition) => ({
    gaps: [{ message, end, sinceMs: (history.readAtMs[partition] ?? 0) + 1 }],
  }));
}

/** By partition. With `compactionAtMs`, what compaction may have removed by then is a gap too. */
export async function retainedOf(
  cluster: Cluster,
  read: ReadTopic,
  topic: Topic,
  compactionAtMs: number | undefined,
): Promise<Retained[]> {
  // Partitions are never removed, so fewer of them means stale metadata.
  if (read.next.length > topic.leaders.length) throw inputChanged(`topic ${topic.name}`);
  const positions = partitionsOf(topic)
    .slice(0, read.next.length)
    .map((each) => ({
      ...each,
      next: read.next[each.partition] ?? 0,
      epoch: read.epochs[each.partition] ?? NO_EPOCH,
    }));
  const [firsts, latests, oldest, compaction] = await Promise.all([
    listOffsets(cluster, positions, EARLIEST),
    listOffsets(cluster, positions, LATEST),
    listTimedOffsets(cluster, positions, 0),
    compactionAtMs === undefined ? undefined : compactionOf(cluster, topic, compactionAtMs),
  ]);
  const doubtful = positions.filter(
    (each) =>
      each.next > (latests.get(each) ?? 0) ||
      (each.epoch !== NO_EPOCH && each.epoch !== each.leader.epoch),
  );
  const [truncations, uncompacted] = await Promise.all([
    findTruncations(cluster, doubtful),
    compaction?.sinceMs === undefined
      ? undefined
      : listOffsets(cluster, positions, compaction.sinceMs),
  ]);

  return positions.map((each) => {
    const { next, partition, leader } = each;
    const place = `topic ${topic.name}, partition ${partition}`;
    const [first = 0, latest = 0] = [firsts.get(each), latests.get(each)];
    const record = oldest.get(each);
    const oldestMs = record && record.offset >= 0 ? record.timeMs : undefined;
    const readAtMs = read.history.readAtMs[partition] ?? 0;
    // Retention deletes the oldest records first, but some may have the first one's timestamp.
    const gaps: OffsetGap[] = [
      {
        message: `${place}: the offsets before ${first} have been deleted`,
        end: Math.min(first, next),
        sinceMs: Math.min(oldestMs ?? Infinity, readAtMs) + 1,
      },
    ];
    if (truncations.has(each)) {
      const message = `${place}: it was read up to offset ${next}, but has been cut back`;
      gaps.push({ message, end: next, sinceMs: readAtMs + 1 });
    }
    if (compaction) {
      const safe = uncompacted?.get(each) ?? -1;
      gaps.push({ ...compaction, end: safe < 0 ? next : Math.min(safe, next) });
    }
    return { log: { topic, partition, leader, first, latest }, oldestMs, gaps };
  });
}

/**
 * Undefined if the topic is not compacted. Kafka does not tell what compaction has removed, but it
 * leaves the records alone that are younger than `min.compaction.lag.ms`.
 */
async function compactionOf(
  cluster: Cluster,
  topic: Topic,
  nowMs: number,
): Promise<Gap | undefined> {
  const resource = {
    resourceType: ConfigResourceTypes.TOPIC,
    resourceName: topic.name,
    configurationKeys: ['cleanup.policy', 'min.compaction.lag.ms'],
  };
  const connection = await cluster.connectTo(topic.leaders[0], 'control');
  const { results } = await ignoringErrors(
    ['TOPIC_AUTHORIZATION_FAILED'],
    describeConfigsV4.api.async(connection, [resource]),
  );
  const [policy, lagMs] = resource.configurationKeys.map(
    (key) => results[0]?.configs.find(({ name }) => name === key)?.value,
  );
  if (policy === undefined) {
    const message = `topic ${topic.name} may be compacted: the user lacks the DescribeConfigs permission that would tell`;
    return { message, sinceMs: undefined };
  }
  if (!policy?.includes('compact')) return undefined;
  const sinceMs = Math.max(0, nowMs - Number(lagMs ?? 0) + COMPACTION_MARGIN_MS);
  return {
    message: `topic ${topic.name} is compacted, and the source has no primaryKey, so records that were read may be gone`,
    sinceMs: sinceMs < nowMs ? sinceMs : undefined,
  };
}

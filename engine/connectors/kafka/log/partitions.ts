// ListOffsets and OffsetForLeaderEpoch for many partitions, with one request to each leader.
import { type Connection, listOffsetsV7, offsetForLeaderEpochV4 } from '@platformatic/kafka';
import { groupBy } from '../../../group-by.ts';
import type { Cluster } from '../cluster.ts';
import type { Leader, Topic } from '../metadata.ts';

export interface Partition {
  readonly topic: Topic;
  readonly partition: number;
  readonly leader: Leader;
}

/** The newest epoch in a leader's log that is no newer than the one asked for, and where it ends. */
interface EpochEnd {
  readonly epoch: number;
  readonly end: number;
}

export const LATEST = -1;
export const EARLIEST = -2;
export const READ_COMMITTED = 1;
const CONSUMER = -1;

export function partitionsOf(topic: Topic): Partition[] {
  return topic.leaders.map((leader, partition) => ({ topic, partition, leader }));
}

export function partitionName(topic: string, partition: number): string {
  return `${topic}-${partition}`;
}

/**
 * For each partition, the first offset at or after a time, or -1 when there is none.
 * `LATEST` is where the oldest open transaction begins, or else the end.
 */
export async function listOffsets<P extends Partition>(
  cluster: Cluster,
  partitions: readonly P[],
  timeMs: number,
): Promise<Map<P, number>> {
  const found = await listTimedOffsets(cluster, partitions, timeMs);
  return new Map([...found].map(([partition, { offset }]) => [partition, offset]));
}

/** Like `listOffsets`, with the timestamp of the record at each offset. */
export function listTimedOffsets<P extends Partition>(
  cluster: Cluster,
  partitions: readonly P[],
  timeMs: number,
): Promise<Map<P, { offset: number; timeMs: number }>> {
  return askLeaders(cluster, partitions, async (connection, led) => {
    const request = [...led].map(([name, own]) => ({
      name,
      partitions: own.map(({ partition, leader }) => ({
        partitionIndex: partition,
        currentLeaderEpoch: leader.epoch,
        timestamp: BigInt(timeMs),
      })),
    }));
    const answer = await listOffsetsV7.api.async(connection, CONSUMER, READ_COMMITTED, request);
    return answer.topics.flatMap(({ name, partitions: found }) =>
      found.map((each) => [
        partitionName(name, each.partitionIndex),
        { offset: Number(each.offset), timeMs: Number(each.timestamp) },
      ]),
    );
  });
}

export function endsOfEpochs<P extends Partition>(
  cluster: Cluster,
  partitions: readonly P[],
  epochOf: (partition: P) => number,
): Promise<Map<P, EpochEnd>> {
  return askLeaders(cluster, partitions, async (connection, led) => {
    const request = [...led].map(([name, own]) => ({
      name,
      partitions: own.map((each) => ({
        partitionIndex: each.partition,
        currentLeaderEpoch: each.leader.epoch,
        leaderEpoch: epochOf(each),
      })),
    }));
    const answer = await offsetForLeaderEpochV4.api.async(connection, CONSUMER, request);
    return answer.topics.flatMap(({ topic, partitions: found }) =>
      found.map(({ partition, leaderEpoch, endOffset }) => [
        partitionName(topic, partition),
        { epoch: leaderEpoch, end: Number(endOffset) },
      ]),
    );
  });
}

/** `ask` gets one leader's partitions by topic, and returns answers by `partitionName`. */
async function askLeaders<P extends Partition, T>(
  cluster: Cluster,
  partitions: readonly P[],
  ask: (connection: Connection, led: Map<string, P[]>) => Promise<[string, T][]>,
): Promise<Map<P, T>> {
  const byLeader = groupBy(partitions, ({ leader }) => leader.broker?.nodeId);
  const found = new Map<P, T>();
  const askOne = async (led: P[]): Promise<void> => {
    const connection = await cluster.connectTo(led[0]?.leader, 'control');
    const byTopic = groupBy(led, ({ topic }) => topic.name);
    const answers = new Map(await ask(connection, byTopic));
    for (const each of led) {
      const answer = answers.get(partitionName(each.topic.name, each.partition));
      if (answer !== undefined) found.set(each, answer);
    }
  };
  await Promise.all([...byLeader.values()].map(askOne));
  return found;
}

// Connections to a cluster's brokers, and which broker serves what. The connector uses the client's
// requests, and not its Consumer and Producer: those own their offsets, cannot commit one without
// joining a group, and need a newer Node.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  apiVersionsV3,
  type Broker,
  Connection,
  type ConnectionOptions,
  findCoordinatorV4,
  metadataV12,
  NetworkError,
  ProtocolError,
} from '@platformatic/kafka';
import { WeirError } from '../../errors.ts';
import type { Session } from '../link.ts';
import { errorNamesOf } from './failures.ts';

export interface Topic {
  readonly name: string;
  /** A topic that is deleted and made again has a new one. */
  readonly id: string;
  /** The broker that leads each partition. */
  readonly leaders: readonly number[];
}

export const GROUP = 0;
export const TRANSACTION = 1;

/** What a healthy cluster answers for a moment, as when a topic is new or a commit is finishing. */
const SOON_OVER = new Set([
  'CONCURRENT_TRANSACTIONS',
  'COORDINATOR_LOAD_IN_PROGRESS',
  'COORDINATOR_NOT_AVAILABLE',
  'NOT_COORDINATOR',
  'UNSTABLE_OFFSET_COMMIT',
  'LEADER_NOT_AVAILABLE',
  'NOT_LEADER_OR_FOLLOWER',
  'UNKNOWN_TOPIC_OR_PARTITION',
  'OFFSET_NOT_AVAILABLE',
]);

export class Cluster implements Session {
  readonly #seeds: readonly Broker[];
  readonly #options: ConnectionOptions;
  readonly #connections = new Map<string, { connection: Connection; ready: Promise<Connection> }>();
  readonly #coordinators = new Map<string, Broker>();
  #brokers = new Map<number, Broker>();
  #seed: Promise<Broker> | undefined;
  #closed = false;

  constructor(seeds: readonly Broker[], options: ConnectionOptions) {
    this.#seeds = seeds;
    this.#options = options;
  }

  /** Those of the topics that exist. With `create`, the brokers may make those that do not. */
  async topics(names: readonly string[], create = false): Promise<Topic[]> {
    const connection = await this.#any();
    const metadata = await answerDespite(
      // A partition's own trouble shows in its leader, or when it is used.
      ['UNKNOWN_TOPIC_OR_PARTITION', 'LEADER_NOT_AVAILABLE', 'REPLICA_NOT_AVAILABLE'],
      metadataV12.api.async(connection, [...names], create, false),
    );
    this.#brokers = new Map(metadata.brokers.map((broker) => [broker.nodeId, broker]));
    return metadata.topics
      .filter(({ partitions }) => partitions.length > 0)
      .map(({ name, topicId, partitions }) => ({
        name: name ?? '',
        id: topicId,
        leaders: partitions
          .toSorted((a, b) => a.partitionIndex - b.partitionIndex)
          .map(({ leaderId }) => leaderId),
      }));
  }

  async broker(id: number | undefined): Promise<Connection> {
    const broker = this.#brokers.get(id ?? -1);
    if (broker === undefined) throw new ProtocolError('LEADER_NOT_AVAILABLE');
    return this.#connect(broker);
  }

  /** Asks the coordinator of a group or a transactional id, wherever it has moved. */
  askCoordinator<T>(
    kind: typeof GROUP | typeof TRANSACTION,
    key: string,
    ask: (connection: Connection) => Promise<T>,
    patienceMs?: number,
  ): Promise<T> {
    const entry = `${kind} ${key}`;
    return patiently(async () => {
      let broker = this.#coordinators.get(entry);
      this.#coordinators.delete(entry);
      broker ??= (await findCoordinatorV4.api.async(await this.#any(), kind, [key]))
        .coordinators[0];
      if (broker === undefined) throw new ProtocolError('COORDINATOR_NOT_AVAILABLE');
      const answer = await ask(await this.#connect(broker));
      this.#coordinators.set(entry, broker);
      return answer;
    }, patienceMs);
  }

  close(): void {
    this.#closed = true;
    for (const { connection } of this.#connections.values()) hangUp(connection);
  }

  async #any(): Promise<Connection> {
    return this.#connect(await (this.#seed ??= this.#findSeed()));
  }

  async #findSeed(): Promise<Broker> {
    // All at once, so that a broker which is silent costs no time.
    const answers = this.#seeds.map(async (seed) => ({
      seed,
      versions: await apiVersionsV3.api.async(await this.#connect(seed), 'weir', '1'),
    }));
    const { seed, versions } = await Promise.any(answers).catch((all: AggregateError) => {
      throw new NetworkError('no broker answers', { cause: all });
    });
    const { key, version } = metadataV12.api;
    if (versions.apiKeys.some((api) => api.apiKey === key && api.maxVersion >= version))
      return seed;
    throw new WeirError('permanent', 'KafkaTooOld', `${seed.host} is older than Kafka 3.1`);
  }

  #connect({ host, port }: Broker): Promise<Connection> {
    if (this.#closed) throw new NetworkError('the connection was closed');
    const address = `${host}:${port}`;
    const known = this.#connections.get(address);
    if (known && !['closing', 'closed', 'error'].includes(known.connection.status))
      return known.ready;
    if (known) hangUp(known.connection);

    const connection = new Connection('weir', this.#options);
    // The requests in flight fail too, and report it.
    connection.on('error', () => undefined);
    const ready = new Promise<Connection>((resolve, reject) => {
      void connection.connect(host, port, (error) => (error ? reject(error) : resolve(connection)));
    });
    this.#connections.set(address, { connection, ready });
    return ready;
  }
}

/** Tries again for a while, on errors that a healthy cluster soon gets over. */
export async function patiently<T>(work: () => Promise<T>, patienceMs = 10_000): Promise<T> {
  for (let waitedMs = 0, pauseMs = 5; ; pauseMs = Math.min(2 * pauseMs, 250)) {
    try {
      return await work();
    } catch (error) {
      if (waitedMs >= patienceMs || !errorNamesOf(error).some((name) => SOON_OVER.has(name)))
        throw error;
    }
    await sleep(pauseMs);
    waitedMs += pauseMs;
  }
}

/** The client throws when any part of an answer is an error. This returns the answer after all. */
export function answerDespite<T>(expected: readonly string[], request: Promise<T>): Promise<T> {
  return request.catch((error: Error & { response?: T }) => {
    const tolerable = errorNamesOf(error).every((name) => expected.includes(name));
    if (error.response === undefined || !tolerable) throw error;
    return error.response;
  });
}

function hangUp(connection: Connection): void {
  connection.close(() => undefined);
  connection.socket.destroy();
}

// A command that waits holds up its socket, so each kind of traffic has sockets of its own.
import type { RedisConnection } from '../../redis/connect.ts';

export class Lanes {
  /** Small commands that never wait, so that nothing delays the renewal of a lease. */
  readonly quick: RedisConnection;
  /** Parts that are read, or written with no wait. */
  readonly bulk: RedisConnection;
  /** Parts and commits, with their waits for durability. */
  readonly batches: RedisConnection;
  /** Records and new leases, whose waits should not add to a batch's. */
  readonly control: RedisConnection;
  readonly #all: RedisConnection[];
  readonly #idle: RedisConnection[] = [];
  #closed = false;

  constructor(redis: RedisConnection) {
    this.quick = redis;
    this.bulk = redis.duplicate();
    this.batches = redis.duplicate();
    this.control = redis.duplicate();
    this.#all = [this.quick, this.bulk, this.batches, this.control];
  }

  /** Lends `work` a connection that nothing else uses meanwhile. */
  async alone<T>(work: (redis: RedisConnection) => Promise<T>): Promise<T> {
    const redis = this.#idle.pop() ?? this.#add();
    try {
      return await work(redis);
    } finally {
      this.#idle.push(redis);
    }
  }

  close(): void {
    this.#closed = true;
    for (const redis of this.#all) redis.close();
  }

  #add(): RedisConnection {
    const redis = this.quick.duplicate();
    if (this.#closed) redis.close();
    this.#all.push(redis);
    return redis;
  }
}

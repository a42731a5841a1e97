// A busy query whose right output is known: it is fed 0, 1, 2 and so on, copies them to a stream,
// and keeps a count and a sum for each remainder.
import type { Redis } from 'ioredis';
import { expect } from 'vitest';
import { keyIn } from '../../../engine/redis/namespaces.ts';
import { eventually } from './kubectl.ts';
import { TestQuery } from './query.ts';

const KEYS = 16;

export class Counter extends TestQuery {
  redis: Redis;
  hasPlainKeys = false;
  #fed = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(redis: Redis, namespace: string, name = 'counter') {
    super(namespace, name);
    this.redis = redis;
  }

  override apply(more = {}) {
    const totals = `SELECT n % ${KEYS} AS k, count(*) AS seen, sum(n) AS total FROM input GROUP BY k`;
    return super.apply({
      sources: [{ name: 'input', redis: { streams: [this.nameOf('in')] }, schema: 'n BIGINT' }],
      steps: [{ name: 'totals', sql: totals }],
      sinks: this.sinks,
      trigger: { processingTime: '1s' },
      ...more,
    });
  }

  get sinks(): object[] {
    return [
      { name: 'copy', from: 'input', redis: { stream: this.nameOf('out') } },
      {
        name: 'sums',
        outputMode: 'update',
        redis: { keyPrefix: this.nameOf('sum:'), keyBy: ['k'] },
      },
    ];
  }

  /** The right count and sum of each remainder, for what has been fed. */
  get totals() {
    return Array.from({ length: KEYS }, (_, k) => {
      const own = this.#numbers.filter((n) => n % KEYS === k);
      return { seen: `${own.length}`, total: `${own.reduce((sum, n) => sum + n, 0)}` };
    });
  }

  get #numbers(): number[] {
    return Array.from({ length: this.#fed }, (_, n) => n);
  }

  /** As the spec has it. */
  nameOf(suffix: string): string {
    return `test:${this.namespace}:${this.name}:${suffix}`;
  }

  key(suffix: string): string {
    return keyIn(this.hasPlainKeys ? undefined : this.namespace, this.nameOf(suffix));
  }

  async feed(rows = 100): Promise<void> {
    const pipeline = this.redis.pipeline();
    for (let i = 0; i < rows; i++) pipeline.xadd(this.key('in'), '*', 'n', this.#fed++);
    await pipeline.exec();
  }

  /** Until the output is checked. */
  keepFeeding(): void {
    this.#timer = setInterval(() => this.feed(20), 250).unref();
  }

  /** Waits until rows fed from now on have come out. */
  async advances(): Promise<void> {
    await this.feed();
    const fed = this.#fed;
    await eventually(async () =>
      expect(await this.redis.xlen(this.key('out'))).toBeGreaterThanOrEqual(fed),
    );
  }

  async isExact(): Promise<void> {
    clearInterval(this.#timer);
    await this.advances();
    const [numbers, expected] = [this.#numbers, this.totals];
    await eventually(async () => {
      const sums = await Promise.all(
        expected.map((_, k) => this.redis.hgetall(this.key(`sum:${k}`))),
      );
      expect(sums).toMatchObject(expected);
    });
    const entries = await this.redis.xrange(this.key('out'), '-', '+');
    expect(entries.map(([, [, n]]) => Number(n)).sort((a, b) => a - b)).toEqual(numbers);
  }
}

// Redis streams of JSON, as a test's input and output.
import { connectRedis } from '../../../engine/redis/connect.ts';
import { until } from './until.ts';

export class Streams {
  readonly #redis;
  readonly #lengths = new Map<string, number>();

  constructor(url: string) {
    this.#redis = connectRedis(url);
  }

  /** Entries have ids of their own, so trying again after an outage adds none twice. */
  async add(stream: string, rows: object[]) {
    const before = this.#lengths.get(stream) ?? 0;
    this.#lengths.set(stream, before + rows.length);
    await until(() =>
      this.#redis.run(stream, async (client) => {
        const adds = client.multi();
        for (const [index, row] of rows.entries())
          adds.xadd(stream, `1-${before + index + 1}`, 'json', JSON.stringify(row));
        await adds.exec();
        return (await client.xlen(stream)) >= before + rows.length;
      }),
    );
  }

  async read(stream: string) {
    const entries = await until(() =>
      this.#redis.run(stream, (client) => client.xrange(stream, '-', '+')),
    );
    return entries.map(([, [, text]]) => JSON.parse(text));
  }

  close() {
    this.#redis.close();
  }
}

export const streamSource = (name: string, stream: string, schema: string, more = {}) => ({
  name,
  redis: { streams: [stream], field: 'json' },
  schema,
  ...more,
});

export const streamSink = (from: string, stream: string, more = {}) => ({
  name: `${from}-out`,
  from,
  redis: { stream, field: 'json' },
  ...more,
});

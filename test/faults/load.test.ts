// Input that is lopsided, or larger than memory.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { inputRowsOf, total } from '../../engine/monitoring/progress.ts';
import { at, sorted, specOf, TestQuery } from '../support/query.ts';
import { sharedRedis } from './support/counting.ts';
import { Streams, streamSource } from './support/streams.ts';

const redis = sharedRedis();

test.for([1, 4])(
  'an empty stream and one with a single early row hold no window back, on %i executors',
  async (executors) => {
    const [empty, early, busy] = [randomUUID(), randomUUID(), randomUUID()];
    const streams = new Streams(redis.url);
    onTestFinished(() => streams.close());
    await streams.add(early, [{ ts: at(1) }]);
    await streams.add(
      busy,
      Array.from({ length: 301 }, (_, second) => ({ ts: at(second) })),
    );
    const source = streamSource('events', empty, 'ts TIMESTAMP', {
      redis: { streams: [empty, early, busy], field: 'json' },
      watermark: { column: 'ts', delay: '0s' },
      maxRowsPerTrigger: 100,
    });
    const sql = `SELECT window_start, count(*) AS n FROM tumble(events, ts, INTERVAL 1 MINUTE) GROUP BY ALL`;
    const query = new TestQuery(specOf([source], [sql]), { redisUrl: redis.url });

    const { rows } = await query.run({ executors });
    expect(sorted(rows)).toEqual(
      sorted([61, 60, 60, 60, 60].map((n, minute) => ({ window_start: at(minute * 60), n }))),
    );
  },
);

test('a backlog of several times the memory, in one partition, is worked off in many batches', async () => {
  const limit = 25_000_000;
  const source = { name: 'numbers', rate: { rowsPerSecond: 1000, limit } };
  const sql = 'SELECT count(*) AS n, sum(value) AS total FROM numbers';
  const resources = { limits: { cpu: 1, memory: '128Mi' } };
  const query = new TestQuery(specOf([source], [sql], 'update', { resources }));

  const { rows, batches } = await query.run();
  expect(rows.at(-1)).toEqual({ n: limit, total: (limit * (limit - 1)) / 2 });
  expect(Math.max(...batches.map(inputRowsOf))).toBeLessThan(limit / 20);
});

test('a key with 99% of the rows is read by all executors, and shuffled as one row from each', async () => {
  async function run(rows: number) {
    const source = { name: 'visits', file: { path: 'in/visits' }, schema: 'page INTEGER' };
    const tables = [
      { name: 'pages', file: { path: 'pages.json' }, schema: 'page INTEGER, title VARCHAR' },
    ];
    const sql = 'SELECT title, count(*) AS n FROM visits JOIN pages USING (page) GROUP BY ALL';
    const query = new TestQuery(specOf([source], [sql], 'update', { tables }), {
      redisUrl: redis.url,
    });
    const pages = Array.from({ length: 11 }, (_, page) => ({ page, title: `page ${page}` }));
    query.write('pages.json', JSON.stringify(pages));
    const pageOf = (row) => (row % 100 === 0 ? 1 + ((row / 100) % 10) : 0);
    query.add(
      'visits',
      Array.from({ length: rows }, (_, row) => ({ page: pageOf(row) })),
    );

    const { rows: counts, batches } = await query.run({ executors: 4 });
    expect(sorted(counts)).toEqual(
      sorted(pages.map(({ page, title }) => ({ title, n: page ? rows / 1000 : rows * 0.99 }))),
    );
    const read = batches.flatMap(({ executors }) => executors.map((each) => each.rows));
    expect(Math.max(...read)).toBeLessThan(rows / 2);
    return total(batches, ({ shuffleBytes }) => shuffleBytes);
  }

  const [few, many] = [await run(100_000), await run(500_000)];
  expect(many).toBeLessThan(few * 1.2);
});

test('a per-batch step sees more rows than are sorted at once, each once and in order', async () => {
  const limit = 150_000;
  const source = { name: 'numbers', rate: { rowsPerSecond: 1000, limit } };
  const sql = `SELECT count(*) AS n, count(*) FILTER (value <> place - 1) AS astray
               FROM (SELECT value, row_number() OVER () AS place FROM numbers)`;
  const spec = specOf([source], [{ name: 'all_rows', scope: 'batch', sql }]);
  const { rows } = await new TestQuery(spec, { redisUrl: redis.url }).run({ executors: 3 });
  expect(rows).toEqual([{ n: limit, astray: 0 }]);
});

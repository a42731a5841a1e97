// Runs the manual's examples, with only their addresses changed. Kafka's are run in test/kafka.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { exampleIn } from '../../support/docs.ts';
import { startPostgres } from '../../support/postgres.ts';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';
import { startRedis } from '../../support/redis.ts';

let redis, postgres;
beforeAll(async () => {
  [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
});
afterAll(() => Promise.all([redis.stop(), postgres.stop()]));

const readSecret = async ({ secretKeyRef: { name } }) =>
  ({ warehouse: postgres.url, cache: redis.url, hook: 'Bearer token' })[name];

const ts = '2026-01-01T00:00:00Z';

test('the examples of sources and tables give their rows', async () => {
  const sources = ['Files', 'Redis streams', 'Rate'].flatMap(
    (heading) => exampleIn('sources', heading).sources,
  );
  const steps = [
    'SELECT orders.*, city, plan FROM orders JOIN accounts USING (id) JOIN airports ON iata = plan',
    'FROM clicks',
    'SELECT count(*) AS n FROM ticks',
  ];
  const sinks = ['append', 'append', 'update'].map((outputMode, index) => ({
    name: `out${index}`,
    from: `step${index + 1}`,
    outputMode,
    console: {},
  }));
  const spec = specOf(sources, steps, 'append', { ...exampleIn('sources', 'Tables'), sinks });
  const query = new TestQuery(spec, { redisUrl: redis.url });
  query.write('in/orders/a.csv.gz', gzipSync(`id,amount,ts\n1,9.50,${ts}\n2,1,${ts}\n`));
  query.write('airports.csv', 'iata,city\nSFO,San Francisco\n');
  await postgres.query(
    "CREATE TABLE accounts AS SELECT id, 'SFO' AS plan, id = 1 AS active FROM generate_series(1, 2) id",
  );
  const click = { page: 'home', visitor: 7, ts };
  await redis.client.xadd('clicks-us', '*', 'event', JSON.stringify(click));

  const { rows } = await query.run({ readSecret });
  expect(rows.filter((row) => row.id)).toEqual([
    { id: 1, amount: 9.5, ts, _file: 'in/orders/a.csv.gz', city: 'San Francisco', plan: 'SFO' },
  ]);
  expect(rows.filter((row) => row.page)).toEqual([click]);
  expect(rows.findLast((row) => row.n)).toEqual({ n: 1_000_000 });
});

test('the examples of sinks write their rows', async () => {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({ headers: request.headers, rows: await json(request) });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const sinks = ['File', 'Redis', 'Postgres', 'HTTP', 'Console'].flatMap(
    (heading) => exampleIn('sinks', heading).sinks,
  );
  sinks.find(({ http }) => http).http.url = `http://127.0.0.1:${server.address().port}/views`;
  await postgres.query('CREATE SCHEMA analytics');
  const views = fileSource('views', 'window_start TIMESTAMP, page VARCHAR, n INTEGER');
  const query = new TestQuery(specOf([views], [], 'append', { sinks }), { redisUrl: redis.url });
  const row = { window_start: ts, page: 'home', n: 3 };

  expect(await query.feed({ views: [row] }, { readSecret })).toEqual([row]);
  expect(readdirSync(`${query.folder}/out/views/page=home`)).toEqual([
    expect.stringMatching(/^part-.*\.parquet$/),
  ]);
  expect(await redis.client.xlen('page-views')).toBe(1);
  expect(await redis.client.hget('{views}:home', 'n')).toBe('3');
  expect(await postgres.query('SELECT * FROM analytics.page_views')).toEqual([
    { ...row, window_start: new Date(ts) },
  ]);
  expect(posts).toMatchObject([
    { headers: { 'x-source': 'weir', authorization: 'Bearer token' }, rows: [row] },
  ]);
});

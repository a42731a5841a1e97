// Chains of steps over event time. Input comes in order and the watermark has no delay, so no row is
// late unless a step passes on a watermark that runs ahead of its rows. The same text is then run once
// over all rows, with macros for the window functions.
import { expect, onTestFinished, test } from 'vitest';
import { Database } from '../../../engine/sql/database.ts';
import { quoteText } from '../../../engine/sql/quote.ts';
import { at, fileSource, sorted, specOf, TestQuery } from '../../support/query.ts';
import { jsonLines } from '../../support/weir.ts';

const SCHEMA = 'id INTEGER, k INTEGER, ts TIMESTAMPTZ';
const BATCHES = 4;
const rowsOf = (everySeconds, keys) =>
  Array.from({ length: 3 * BATCHES }, (_, id) => ({ id, k: id % keys, ts: at(id * everySeconds) }));
const INPUT = { a: rowsOf(4, 3), b: rowsOf(5, 4) };

const MACROS = `
  CREATE MACRO hop(input, moment, slide, size) AS TABLE
    SELECT COLUMNS(lambda name: name NOT IN ('begins', 'window_start', 'window_end', 'window_time')),
      begins AS window_start, begins + size AS window_end, begins + size - INTERVAL 1 MICROSECOND AS window_time
    FROM query_table(input), range(TIMESTAMPTZ '2025-02-28 23:58:00Z', TIMESTAMPTZ '2025-03-01 00:02:00Z', slide) AS starts(begins)
    WHERE begins <= moment AND moment < begins + size;
  CREATE MACRO tumble(input, moment, size) AS TABLE FROM hop(input, moment, size, size)`;

const seconds = (count) => `INTERVAL ${count} SECOND`;
const counted = (stream, time) =>
  `SELECT window_start, count(*) AS n FROM tumble(${stream}, ${time}, ${seconds(20)}) GROUP BY ALL`;
const perKey = (windows) =>
  `SELECT window_start, window_end, k, count(*) AS n, max(id) AS top FROM ${windows} GROUP BY ALL`;

const STEPS = {
  tens: perKey(`tumble(a, ts, ${seconds(10)})`),
  others: perKey(`tumble(b, ts, ${seconds(10)})`),
  hops: perKey(`hop(a, ts, ${seconds(5)}, ${seconds(15)})`),
  peaks: 'SELECT window_start, window_end, max(n) AS peak FROM hops GROUP BY ALL',
  hottest: 'SELECT h.* FROM hops h JOIN peaks p ON h.window_start = p.window_start AND n >= peak',
  highest: `SELECT a.* FROM a, tens t WHERE a.id = t.top AND a.ts BETWEEN t.window_end - ${seconds(10)} AND t.window_end`,
  highest_counted: counted('highest', 'ts'),
  either:
    'SELECT window_start, k, t.n, o.n AS m FROM tens t FULL JOIN others o USING (window_start, k)',
  either_summed: 'SELECT window_start, sum(n) AS n, sum(m) AS m FROM either GROUP BY ALL',
  next_window:
    'SELECT t.window_end, t.k, u.n FROM tens t LEFT JOIN tens u ON t.k = u.k AND t.window_end = u.window_start',
  next_counted: counted('next_window', 'window_end'),
  united: 'SELECT DISTINCT window_start, k FROM (FROM tens UNION ALL FROM others)',
  ranked:
    'FROM (SELECT *, row_number() OVER (PARTITION BY window_end ORDER BY top DESC) AS place FROM hops) WHERE place <= 2',
  ranked_counted: counted('ranked', 'window_start'),
  earlier: `SELECT a.id, a.ts, b.id AS other, b.ts AS other_ts FROM a FULL JOIN b ON a.k = b.k AND b.ts < a.ts - ${seconds(1)} AND a.ts - ${seconds(9)} < b.ts`,
  earlier_counted: counted('earlier', 'other_ts'),
  // These three meet the null times that the outer join leaves.
  distinct_ids: 'SELECT DISTINCT ON (id, other) * FROM earlier',
  distinct_times: 'SELECT DISTINCT ts, other FROM earlier',
  rejoined:
    'SELECT e.id, e.other, b.k FROM earlier e LEFT JOIN b ON e.other = b.id AND b.ts <= e.ts',
  matched: `SELECT a.* FROM a SEMI JOIN b ON a.k = b.k AND b.ts <= a.ts + ${seconds(3)}`,
  matched_counted: counted('matched', 'ts'),
};

/** Times are compared as numbers, since DuckDB and the sinks write them differently. */
const comparable = (rows) =>
  sorted(
    JSON.parse(JSON.stringify(rows), (_key, value) =>
      typeof value === 'string' ? Date.parse(value) : value,
    ),
  );

test('chains of windows, joins, rankings and deduplications give what DuckDB gives', async () => {
  const query = new TestQuery({
    ...specOf(
      Object.keys(INPUT).map((name) => fileSource(name, SCHEMA, '0s')),
      Object.entries(STEPS).map(([name, sql]) => ({ name, sql })),
    ),
    sinks: Object.keys(STEPS).map((name) => ({ name, from: name, file: { path: `out/${name}` } })),
    stop: { flush: true },
  });
  const database = await Database.open({ threads: 1 });
  onTestFinished(() => database.close());
  const connection = await database.connect();
  await connection.run(MACROS);
  for (const [name, rows] of Object.entries(INPUT)) {
    for (let batch = 0; batch < BATCHES; batch++)
      query.add(name, rows.slice(3 * batch, 3 * batch + 3));
    await connection.run(
      `CREATE TABLE ${name} AS SELECT unnest(row) FROM unnest(${quoteText(JSON.stringify(rows))}::JSON::STRUCT(${SCHEMA})[]) AS t(row)`,
    );
  }
  await query.run();

  for (const [name, sql] of Object.entries(STEPS)) {
    await connection.run(`CREATE TABLE "${name}" AS ${sql}`);
    const rows = await connection.rows(`SELECT to_json(whole) AS json FROM "${name}" AS whole`);
    expect(rows, name).not.toEqual([]);
    expect
      .soft(comparable(query.filesIn(`out/${name}`).flatMap(jsonLines)), name)
      .toEqual(comparable(rows.map(({ json }) => JSON.parse(String(json)))));
  }
}, 300_000);

test('with scope: batch, a window function reads a common table, even one named like a source', async () => {
  const sql = `WITH a AS (FROM a WHERE k = 0) SELECT * EXCLUDE (ts, window_end, window_time) FROM tumble(a, ts, ${seconds(10)})`;
  const query = new TestQuery(
    specOf([fileSource('a', SCHEMA)], [{ name: 'each', scope: 'batch', sql }]),
  );
  expect(await query.feed({ a: INPUT.a.slice(0, 5) })).toEqual([
    { id: 0, k: 0, window_start: at(0) },
    { id: 3, k: 0, window_start: at(10) },
  ]);
});

test.for([
  ['stream', {}],
  ['batch', { scope: 'batch' }],
])('over a %s, a window reads a parsed time in the time zone of the query', async ([, scope]) => {
  const sql = `WITH parsed AS (SELECT strptime('2025-03-01 09:00:25', '%Y-%m-%d %H:%M:%S') AS moment FROM a)
    SELECT window_start FROM tumble(parsed, moment, ${seconds(10)})`;
  const query = new TestQuery(
    specOf([fileSource('a', SCHEMA)], [{ name: 'each', sql, ...scope }], 'append', {
      timeZone: 'Asia/Tokyo',
    }),
  );
  expect(await query.feed({ a: INPUT.a.slice(0, 1) })).toEqual([{ window_start: at(20) }]);
});

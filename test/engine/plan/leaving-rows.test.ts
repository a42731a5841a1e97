import { expect, test } from 'vitest';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';

const SCHEMA = 'k VARCHAR, n INTEGER, bytes UINTEGER, ts TIMESTAMP';
const sources = [
  fileSource('s', SCHEMA, '0s'),
  fileSource('latest', SCHEMA, undefined, { primaryKey: ['k'] }),
  fileSource('cdc', SCHEMA, undefined, { primaryKey: ['k'], envelope: 'debezium' }),
];
const tables = [{ name: 'limits', file: { path: 'limits.json' }, schema: 'k VARCHAR, most INT' }];
const queryOf = (sql, mode = 'update') => new TestQuery(specOf(sources, [sql], mode, { tables }));

const COUNTS = 'SELECT k, count(*) AS c FROM s GROUP BY k';
const WINDOWS =
  'SELECT window_start, count(*) AS c FROM tumble(s, ts, INTERVAL 1 HOUR) GROUP BY window_start';
const places = (most) =>
  `FROM s QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts DESC) <= ${most}`;

test.for([
  `${COUNTS} HAVING k <> 'a' AND (c > 1 OR min(n) < 0) AND max(ts) - min(ts) >= INTERVAL 1 HOUR`,
  `${COUNTS} HAVING sum(bytes) / 1024 > 5 AND sum(CASE WHEN n < -1 THEN 1 ELSE 0 END) > 2`,
  `FROM (${COUNTS}) JOIN limits USING (k) WHERE c > most`,
  'SELECT k, unnest(top, recursive := true) FROM (SELECT k, list({n: n})[1:3] AS top FROM s GROUP BY k)',
  `SELECT k, c FROM (${COUNTS}) UNION ALL SELECT k, n FROM s WHERE n < 5`,
  `SELECT c, count(*) FROM (${WINDOWS} HAVING c < 5) GROUP BY c`,
  'SELECT k, count(*) FROM s WHERE ts <= now() GROUP BY k',
  'SELECT count(*) FROM cdc',
  "FROM latest WHERE k <> 'a'",
  places(1),
])('no row leaves %s, so update mode takes it', async (sql) => {
  expect((await queryOf(sql).plan()).sinks).toMatchObject([{ mode: 'update' }]);
});

test.for([
  [`${COUNTS} HAVING c < 10`, /pass and later fail.*outputMode to changes/],
  [`${COUNTS} HAVING sum(n) > 0`, /pass and later fail/],
  [`${WINDOWS} HAVING c = 1`, /pass and later fail.*outputMode to append/],
  [`FROM (${COUNTS}) JOIN limits USING (k) WHERE c < most`, /pass and later fail/],
  [`${COUNTS} ORDER BY c DESC LIMIT 3`, /LIMIT/],
  [`SELECT c, count(*) FROM (${COUNTS}) GROUP BY c`, /lose its last row/],
  ['SELECT k, count(*) FROM s WHERE ts > now() - INTERVAL 1 HOUR GROUP BY k', /later fail/],
  ['SELECT k, count(*) FROM cdc GROUP BY k', /source cdc can delete/],
  ['FROM latest WHERE n > 0', /later fail/],
  ['SELECT k, unnest(range(n)) FROM latest', /become empty/],
  ['FROM s ANTI JOIN latest USING (k)', /join/],
  [places(2), /later fail/],
  [`FROM (${places(1)}) WHERE n > 0`, /later fail/],
])('a row can leave %s, so update mode without keyBy is refused', async ([sql, reason]) => {
  await expect(queryOf(sql).plan()).rejects.toThrow(reason);
});

test('the advice for append mode leaves out update mode where that is refused too', async () => {
  const advice = (sql) => expect(queryOf(sql, 'append').plan()).rejects;
  await advice(COUNTS).toThrow(/, update/);
  await advice(`${COUNTS} HAVING c < 10`).toThrow(/deletes\) or complete/);
});

test('a sink goes from update mode to changes with no entry, and first gets the whole result', async () => {
  const query = queryOf(COUNTS);
  query.write('limits.json', '');
  await query.feed({ s: ['a', 'b'].map((k) => ({ k, ts: '2025-01-01' })) });
  query.spec = specOf(sources, [`${COUNTS} HAVING c < 2`], 'changes', { tables });
  expect(await query.feed({ s: [{ k: 'a', ts: '2025-01-01' }] })).toEqual([
    { k: 'b', c: 1, _change: 'insert' },
  ]);
});

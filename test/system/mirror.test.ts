// Whole queries whose results change, and what Postgres, Redis and files hold after each batch.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { askToTake } from '../../engine/checkpoint/snapshots.ts';
import { refusalOf } from '../engine/migration/changes.ts';
import { startPostgres } from '../support/postgres.ts';
import { fileSource, specOf, TestQuery } from '../support/query.ts';
import { freePort, startRedis } from '../support/redis.ts';
import { jsonLines } from '../support/weir.ts';

let postgres, redis;
beforeAll(async () => {
  [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
});
afterAll(() => Promise.all([postgres.stop(), redis.stop()]));

const TOTALS = 'SELECT k, sum(v)::INTEGER AS s FROM t GROUP BY k HAVING sum(v) > 0';
const queryOf = (sinks, more = {}, options = {}) =>
  new TestQuery(
    specOf([fileSource('t', 'k VARCHAR, v INTEGER')], [TOTALS], 'append', { sinks, ...more }),
    options,
  );
const pairs = (values) => ({ t: Object.entries(values).map(([k, v]) => ({ k, v })) });
const toTable = (table, keyBy?) => ({ name: table, postgres: { url: postgres.url, table, keyBy } });
const toHashes = (name) => ({
  name,
  redis: { url: redis.url, keyPrefix: `${name}:`, keyBy: ['k'] },
});
const table = async (name) =>
  (await postgres.query(`SELECT k, s FROM ${name}`)).map(({ k, s }) => `${k}=${s}`).sort();
async function hashes(name) {
  const keys = await redis.client.keys(`${name}:*`);
  const all = await Promise.all(keys.map((key) => redis.client.hgetall(key)));
  return all.map(({ k, s }) => `${k}=${s}`).sort();
}

test('on three executors a batch is one transaction, its deletes come first, and an empty result empties', async () => {
  const query = queryOf(
    [
      toTable('keyed', ['k']),
      toHashes('hashed'),
      { ...toTable('whole'), outputMode: 'complete' },
      { ...toTable('log'), outputMode: 'changes' },
      { name: 'files', outputMode: 'complete', format: 'csv', file: { path: 'files' } },
    ],
    {},
    { redisUrl: redis.url },
  );
  const keys = Array.from({ length: 12 }, (_, n) => `k${n}`).sort();
  const feed = (v) => query.feed({ t: keys.map((k, n) => ({ k, v: v(n) })) }, { executors: 3 });
  const expectAll = async (rows) => {
    for (const held of [table('keyed'), table('whole'), hashes('hashed')])
      expect(await held).toEqual(rows.sort());
  };
  await feed(() => 2);
  await postgres.query('TRUNCATE log');
  await feed((n) => (n < 6 ? 1 : -2));
  await expectAll(keys.slice(0, 6).map((k) => `${k}=3`));
  const log = await postgres.query('SELECT _change, xmin::text FROM log ORDER BY ctid');
  expect(log.map(({ _change }) => _change[0]).join('')).toBe('d'.repeat(12) + 'i'.repeat(6));
  expect(new Set(log.map(({ xmin }) => xmin)).size).toBe(1);
  expect(await postgres.query('SELECT * FROM keyed LIMIT 1')).toEqual([
    { k: expect.any(String), s: 3 },
  ]);

  await feed(() => -9);
  await expectAll([]);
  expect(query.filesIn('files').at(-1)).toBe('k,s\n');
});

test("a refused upsert deletes its key's old row, and the delete of a refused key harms nothing", async () => {
  await postgres.query(`CREATE EXTENSION citext;
    CREATE TABLE picky (k varchar(3) UNIQUE, s int CHECK (s < 10));
    CREATE TABLE folded (k citext PRIMARY KEY, s int); CREATE TABLE numbers (k int PRIMARY KEY, s int)`);
  const sinks = ['picky', 'folded', 'numbers'].map((name) => toTable(name, ['k']));
  const query = queryOf([...sinks, toHashes('nulls')], { deadLetters: { file: { path: 'dead' } } });
  const letters = () => query.filesIn('dead').flatMap(jsonLines);
  const odd = (v) => ({ t: ['ABC', 'abcd', '07', null].map((k) => ({ k, v })) });
  await query.feed(pairs({ abc: 1, 7: 1, '': 1, 8: 1 }));
  await query.feed(odd(5));
  expect(await table('folded')).toContain('abc=1');
  expect(await table('picky')).toContain('null=5');
  expect(letters().map(({ error }) => error)).toEqual(
    expect.arrayContaining([
      expect.stringContaining("takes the key 'ABC' for 'abc'"),
      expect.stringContaining("the key '07' is '7' as integer"),
      expect.stringContaining('column k is null'),
    ]),
  );

  const before = letters().length;
  await query.feed({ t: [...odd(-5).t, { k: '8', v: 10 }] });
  expect(await table('picky')).toEqual(['7=1', '=1', 'abc=1']);
  expect(await table('numbers')).toEqual(['7=1', '8=11']);
  for (const held of [table('folded'), hashes('nulls')])
    expect(await held).toEqual(['7=1', '8=11', '=1', 'abc=1']);
  expect(letters().slice(before)).toMatchObject([{ origin: 'picky', reason: 'rejected' }]);
});

test("a new table takes the null key of a ROLLUP's total", async () => {
  const query = queryOf([toTable('rolled', ['k'])]);
  query.spec.steps[0].sql = TOTALS.replace('BY k', 'BY ROLLUP (k)');
  await query.feed(pairs({ a: 1, b: 2 }));
  await query.feed(pairs({ a: -1, c: 5 }));
  expect(await table('rolled')).toEqual(['b=2', 'c=5', 'null=7']);
});

test('a null key that comes later is taken by a table that Weir made, and refused by one of yours', async () => {
  await postgres.query(`CREATE TABLE yours (k text PRIMARY KEY, s int);
    CREATE PUBLICATION everything FOR ALL TABLES`);
  onTestFinished(() => postgres.query('DROP PUBLICATION everything'));
  const query = queryOf([toTable('made', ['k']), { ...toTable('yours', ['k']), onError: 'skip' }]);
  await query.feed(pairs({ a: 1, b: 2 }));
  const withNull = (v) => ({ t: [null, 'a'].map((k) => ({ k, v })) });
  query.add('t', withNull(3).t);
  await query.feed(withNull(1));
  expect(await table('made')).toEqual(['a=5', 'b=2', 'null=4']);
  expect(await table('yours')).toEqual(['a=5', 'b=2']);
  await query.feed(withNull(-4));
  expect(await table('made')).toEqual(['a=1', 'b=2']);
});

test('a key that comes in another spelling is still one hash', async () => {
  const sink = { name: 'out', redis: { url: redis.url, keyPrefix: 'one:', keyBy: ['f', 'i'] } };
  const sql = 'SELECT f, i FROM t QUALIFY row_number() OVER (ORDER BY v DESC) = 1';
  const source = fileSource('t', 'f DOUBLE, i INTERVAL, v INTEGER');
  const query = new TestQuery(specOf([source], [sql], 'append', { sinks: [sink] }));
  query.add('t', '{"f": 0.0, "i": "1 day", "v": 1}');
  await query.feed({ t: '{"f": -0.0, "i": "24 hours", "v": 2}' });
  expect(await redis.client.keys('one:*')).toEqual(['one:0.0:24:00:00']);
});

test('a mirror is sent the whole result in another table, after a loss, and under a new name', async () => {
  const cache = { ...toHashes('cache'), onDataLoss: 'skip' };
  const query = queryOf([{ ...toTable('first', ['k']), name: 'db' }, cache]);
  await query.feed(pairs({ a: 1, b: 2 }));
  await redis.client.flushdb();
  await redis.client.hset('cache:a', 'stale', 'field');
  query.spec.sinks[0].postgres.table = 'second';
  await query.run();
  expect(await table('second')).toEqual(['a=1', 'b=2']);
  expect(await hashes('cache')).toEqual(['a=1', 'b=2']);
  expect(await redis.client.hgetall('cache:a')).toEqual({ k: 'a', s: '1' });

  await postgres.query('TRUNCATE second');
  query.spec.sinks[0].name = 'renamed';
  await query.run();
  expect(await table('second')).toEqual(['a=1', 'b=2']);
});

test('a table that Weir made equals the result after a set, a new column and a restore', async () => {
  const rows = () => postgres.query('SELECT * FROM edited ORDER BY k');
  const query = queryOf([toTable('edited', ['k'])]);
  await query.feed(pairs({ A: 1, a: 2, b: 4 }));
  await query.withStore(async (store) => askToTake(store, await store.find(query.name), 'first'));
  const first = structuredClone(query.spec);

  query.spec.steps[0].sql =
    'SELECT lower(k) AS k, sum(v)::INTEGER AS s, sum(v) > 3 AS big FROM t GROUP BY 1';
  query.spec.migrations = [{ id: 'fold', step: 'step1', set: { k: 'lower(k)' } }];
  await query.run();
  expect(await rows()).toEqual([
    { k: 'a', s: 3, big: false },
    { k: 'b', s: 4, big: true },
  ]);

  query.spec = { ...first, restoreFrom: { snapshot: 'first' } };
  await query.run();
  expect(await table('edited')).toEqual(['A=1', 'a=2', 'b=4']);
});

test.for([
  ['mirror', TOTALS, TOTALS.replace('k,', 'k, k || 1 AS g,')],
  ['append', 'SELECT k, v AS s FROM t', 'SELECT k, v AS s, k || 1 AS g FROM t'],
])(
  'a new keyBy in %s mode is refused, with SQL after which it works',
  async ([name, before, after]) => {
    const query = queryOf([toTable(name, ['k'])], { steps: [{ name: 'q', sql: before }] });
    await query.feed(pairs({ a: 1 }));
    const { plan } = await query.lastCommit();
    query.spec.steps[0].sql = after;
    query.spec.sinks = [toTable(name, ['k', 'g'])];
    const refusal = await refusalOf(query.run());
    expect(refusal).toMatch(/keyBy changes from \[k\] to \[g, k\]/);

    // Planning cannot tell whether the SQL has been run, but Postgres can.
    query.spec.sinks[0].name = 'renamed';
    const [, inPlace] = /has another key.*: (ALTER TABLE.*)/.exec(await refusalOf(query.run()));
    expect((await query.lastCommit()).plan).toEqual(plan);

    await postgres.query(name === 'mirror' ? refusal.split('\n').at(-1) : inPlace);
    await query.feed(pairs({ b: 2 }));
    expect(await table(name)).toEqual(['a=1', 'b=2']);
  },
);

test('a new sink whose table has another primary key is refused, with SQL after which it works', async () => {
  await postgres.query('CREATE TABLE theirs (region text, k text, s int, PRIMARY KEY (region, k))');
  const query = queryOf([toHashes('ours')]);
  await query.feed(pairs({ a: 1 }));
  query.spec.sinks.push(toTable('theirs', ['k']));
  await postgres.query(/ALTER TABLE.*/.exec(await refusalOf(query.run()))[0]);
  await query.run();
  expect(await table('theirs')).toEqual(['a=1']);
});

test('waiting pieces are written as they were made, after the mode of their sink has changed', async () => {
  const down = `postgres://127.0.0.1:${await freePort()}/none`;
  const query = queryOf([
    { name: 'db', outputMode: 'update', postgres: { url: down, table: 'late' } },
  ]);
  query.spec.steps[0].sql = "SELECT k, sum(v)::INTEGER AS s, 'delete' AS _change FROM t GROUP BY k";
  query.add('t', pairs({ a: 1 }).t);
  const running = query.start();
  await expect.poll(() => running.batches.length).toBe(1);
  running.stopRequest.abandon();
  await running.stop().catch(() => undefined);

  query.spec.sinks = [{ ...toTable('late', ['k']), name: 'db' }];
  await query.feed(pairs({ b: 2 }));
  expect(await postgres.query('SELECT * FROM late ORDER BY k')).toEqual([
    { k: 'a', s: 1, _change: 'delete' },
    { k: 'b', s: 2, _change: 'delete' },
  ]);
});

test("complete mode does not delete another sink's rows, however that names the table", async () => {
  const sinks = (other) => [
    { ...toTable('shared'), outputMode: 'complete' },
    { ...toTable(other), name: 'other', outputMode: 'update' },
  ];
  const steps = [{ name: 'q', sql: TOTALS.split(' HAVING')[0] }];
  await expect(queryOf(sinks('SHARED'), { steps }).plan()).rejects.toThrow(
    'sink other also writes to',
  );
  const [whole, other] = sinks('public.shared');
  const query = queryOf([other], { steps });
  await query.feed(pairs({ a: 1 }));
  query.spec.sinks.push(whole);
  await expect(query.feed(pairs({ b: 2 }))).rejects.toThrow('sink other also writes to');
  expect(await table('shared')).toContain('a=1');
});

test('planning sees the column that changes mode adds', async () => {
  const plan = (more, sql = TOTALS) =>
    queryOf([{ name: 'out', outputMode: 'changes', ...more }], {
      steps: [{ name: 'q', sql }],
    }).plan();
  await plan({ file: { path: 'out', partitionBy: ['_change'] } });
  await expect(plan({ console: {} }, 'SELECT k AS _Change FROM t')).rejects.toThrow(
    'has a column _change',
  );
  await expect(plan({ console: {}, format: 'text' }, 'SELECT k FROM t')).rejects.toThrow(
    'k, _change',
  );
});

test('a key is deleted though a filter on a random value would drop its retraction', async () => {
  const sql = `FROM (SELECT *, random() AS draw FROM (${TOTALS})) WHERE draw < 0.5`;
  const query = queryOf([toHashes('sampled')], { steps: [{ name: 'sampled', sql }] });
  const everyKey = (v) => ({ t: Array.from({ length: 200 }, (_, n) => ({ k: `k${n}`, v })) });
  await query.feed(everyKey(1));
  expect(await hashes('sampled')).not.toEqual([]);
  await query.feed(everyKey(-1));
  expect(await hashes('sampled')).toEqual([]);
});

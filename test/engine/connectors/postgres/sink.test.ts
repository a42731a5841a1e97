import { Client } from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../../../support/postgres.ts';
import { freePort } from '../../../support/redis.ts';
import { checking, secret, sinkOf, usePieces } from '../pieces.ts';
import { deliverSkipping, range, sinkContract } from '../sink-contract.ts';

const pieceOf = usePieces();
let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

const open = (table, more = {}) => sinkOf({ postgres: { url: postgres.url, table, ...more } });
const numbers = async (table) =>
  (await postgres.query(`SELECT n FROM ${table} ORDER BY ctid`)).map(({ n }) => Number(n));
const urlOf = (user, password) => postgres.url.replace(/\/\/.*@/, `//${user}:${password}@`);

let tables = 0;
sinkContract('Postgres', () => {
  const table = `contract_${++tables}`;
  return {
    spec: { postgres: { url: postgres.url, table } },
    read: () => numbers(table),
    async interrupt() {
      await postgres.kill();
      return () => postgres.restart();
    },
  };
});

test('a missing table is created with types that hold every value exactly', async () => {
  const cases = [
    [
      '170141183460469231731687303715884105727::HUGEINT',
      'numeric',
      '170141183460469231731687303715884105727',
    ],
    ['9007199254740993', 'bigint', '9007199254740993'],
    ['1.50', 'numeric', '1.50'],
    ["'-inf'::DOUBLE", 'double precision', '-Infinity'],
    ['0.1::FLOAT', 'real', '0.1'],
    ['true', 'boolean', 'true'],
    [String.raw`'a"\.é' || chr(1) || chr(2) || chr(10)`, 'text', 'a"\\.é\x01\x02\n'],
    ["''", 'text', ''],
    ['NULL::INTEGER', 'integer', null],
    [
      "TIMESTAMPTZ '2026-01-01 00:00:10.000001Z'",
      'timestamp with time zone',
      '2026-01-01 00:00:10.000001+00',
    ],
    ["DATE '2026-02-03'", 'date', '2026-02-03'],
    ["INTERVAL '1 month -2 days 3 microseconds'", 'interval', '1 mon -2 days +00:00:00.000003'],
    [String.raw`'\x00\xFF'::BLOB`, 'bytea', '\\x00ff'],
    ['{a: [1.50]}', 'jsonb', '{"a": [1.50]}'],
    ['[1]', 'jsonb', '[1]'],
  ];
  const select = `SELECT ${cases.map(([sql], i) => `${sql} AS "C ""${i}"`)}`;
  await (await open('public."All; $$ types"')).deliver(await pieceOf(select));
  const columns = cases.map((_, i) => `ARRAY[pg_typeof("C ""${i}")::text, "C ""${i}"::text] c${i}`);
  const [row] = await postgres.query(
    `SET timezone = 'UTC'; SELECT ${columns} FROM "All; $$ types"`,
  );
  expect(Object.values(row)).toEqual(cases.map(([, type, text]) => [type, text]));
});

test("an existing table's own types, letter case and defaults are kept", async () => {
  await postgres.query(`CREATE SCHEMA app;
    CREATE TABLE app.own (id serial, userid int, tags text[], doc jsonb, ts timestamp)`);
  const select = `SELECT '7' AS userId, ['a,b'] AS tags, '{"a":1}' AS doc,
    TIMESTAMPTZ '2026-01-01 00:00:10Z' AS ts`;
  await (await open('App.Own')).deliver(await pieceOf(select));
  expect(await postgres.query('SELECT id, userid, tags, doc, ts::text FROM app.own')).toEqual([
    { id: 1, userid: 7, tags: ['a,b'], doc: { a: 1 }, ts: '2026-01-01 00:00:10' },
  ]);
});

test('an upsert keeps the last row of a key, within a piece and across pieces', async () => {
  const sink = await open('totals', { keyBy: ['k'] });
  await sink.deliver(await pieceOf("FROM (VALUES ('a', 5), ('b', 1), ('a', 9), ('a', 2)) t(k, n)"));
  await sink.deliver(await pieceOf("SELECT 'b' AS k, NULL::INT AS n", 2));
  expect(await postgres.query('TABLE totals ORDER BY k')).toEqual([
    { k: 'a', n: 2 },
    { k: 'b', n: null },
  ]);
});

test('an upsert of keys alone adds those that are new', async () => {
  const sink = await open('seen', { keyBy: ['n'] });
  for (const n of [1, 2]) await sink.deliver(await pieceOf(`SELECT range n FROM range(${n})`, n));
  expect(await numbers('seen')).toEqual([0, 1]);
});

test('a new output column is added to the table', async () => {
  const sink = await open('grown');
  await sink.deliver(await pieceOf('SELECT 1 AS n'));
  await sink.deliver(await pieceOf("SELECT 'x' AS s, 2 AS n", 2));
  expect(await postgres.query('TABLE grown')).toEqual([
    { n: 1, s: null },
    { n: 2, s: 'x' },
  ]);
});

test('a user who may only write gets the statement that would add a column', async () => {
  await (await open('guarded')).deliver(await pieceOf('SELECT 1 AS n'));
  await postgres.query(`CREATE USER writer PASSWORD 'pw'; GRANT INSERT ON guarded TO writer;
    GRANT SELECT, INSERT, UPDATE ON weir_markers_v1 TO writer`);
  const sink = await open('guarded', { url: urlOf('writer', 'pw') });
  await sink.deliver(await pieceOf('SELECT 2 AS n', 2));
  const wider = await pieceOf("SELECT 3 AS n, 'x' AS s", 3);
  const error = await sink.deliver(wider).catch((thrown) => thrown);
  expect(error.kind).toBe('permanent');
  await postgres.query(error.message.split('have the owner run: ')[1]);
  await sink.deliver(wider);
  expect(await numbers('guarded')).toEqual([1, 2, 3]);
});

test('rows that Postgres will never take are refused together, and the rest arrive once', async () => {
  await postgres.query(`CREATE TABLE strict (
    n int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (n <> 500), s varchar(3) NOT NULL)`);
  const piece = await pieceOf(`SELECT if(range = 999, 0, range) AS n, CASE range WHEN 3 THEN chr(0)
    WHEN 4 THEN 'long' WHEN 700 THEN NULL ELSE 'ok' END AS s FROM range(1000)`);
  const sink = await open('strict');
  await expect(sink.deliver(piece)).rejects.toMatchObject({ refusals: { length: 5 } });
  expect([await numbers('strict'), await sink.marker('one')]).toEqual([[], 0]);

  const errors = {
    3: /NUL/,
    4: /long does not fit/,
    500: /check/,
    700: /not-null/,
    999: /duplicate/,
  };
  expect(await deliverSkipping(sink, piece)).toEqual(
    Object.entries(errors).map(([id, error]) => ({
      rowid: +id,
      error: expect.stringMatching(error),
    })),
  );
  expect((await numbers('strict')).sort((a, b) => a - b)).toEqual(
    range(0, 1000).filter((n) => !(n in errors)),
  );
});

test('a dead letter with a NUL is kept, with the NUL escaped', async () => {
  const sink = await sinkOf({ postgres: { url: postgres.url, table: 'dead' } }, {}, '_deadLetters');
  await sink.deliver(await pieceOf("SELECT 'a' || chr(0) AS record"));
  expect(await postgres.query('TABLE dead')).toEqual([{ record: 'a\\u0000' }]);
});

test('an upsert takes a null key in a table that Weir made', async () => {
  const sink = await open('nullable', { keyBy: ['n'] });
  const piece = await pieceOf("SELECT unnest([NULL, 1, NULL]) AS n, unnest(['a', 'b', 'c']) AS id");
  expect(await deliverSkipping(sink, piece)).toEqual([]);
  expect(await postgres.query('TABLE nullable ORDER BY n')).toEqual([
    { n: 1, id: 'b' },
    { n: null, id: 'c' },
  ]);
});

test('an upsert refuses a null key in a table with a primary key of yours', async () => {
  await postgres.query('CREATE TABLE keyed (n int PRIMARY KEY, id text)');
  const sink = await open('keyed', { keyBy: ['n'] });
  const piece = await pieceOf("SELECT unnest([1, NULL, 1]) AS n, unnest(['a', 'b', 'c']) AS id");
  expect(await deliverSkipping(sink, piece)).toMatchObject([{ rowid: 1 }]);
  expect(await postgres.query('TABLE keyed')).toEqual([{ n: 1, id: 'c' }]);
});

test.each([
  ['needs_more', '(n int, other int NOT NULL)', {}, /Select a column other/],
  ['no_index', '(n int)', { keyBy: ['n'] }, /Add a primary key or unique index/],
])('the table %s is blamed, and no row', async (table, definition, settings, message) => {
  await postgres.query(`CREATE TABLE ${table} ${definition}`);
  const sink = await open(table, settings);
  await expect(sink.deliver(await pieceOf('SELECT 1 AS n'))).rejects.toMatchObject({
    reason: 'SinkRefused',
    message: expect.stringMatching(message),
  });
});

/** Starts a delivery that has advanced the marker, and waits for a lock on the table. */
async function stuckDelivery(table) {
  const sink = await open(table);
  await sink.deliver(await pieceOf('SELECT 1 AS n'));
  const locker = new Client(postgres.url).on('error', () => {});
  await locker.connect();
  onTestFinished(() => locker.end());
  await locker.query(`BEGIN; LOCK ${table}`);
  const outcome = sink.deliver(await pieceOf('SELECT 2 AS n', 2)).catch((error) => error);
  await expect.poll(() => postgres.query('SELECT FROM pg_locks WHERE NOT granted')).toHaveLength(1);
  return { sink, outcome, unlock: () => locker.query('COMMIT') };
}

test('closing abandons a delivery in flight, marker and all', async () => {
  const { sink, outcome, unlock } = await stuckDelivery('abandoned');
  await sink.close();
  expect(await outcome).toMatchObject({ kind: 'transient' });
  await unlock();
  await (await open('abandoned')).deliver(await pieceOf('SELECT 2 AS n', 2));
  expect(await numbers('abandoned')).toEqual([1, 2]);
});

test('a server that dies mid-delivery and returns on another port gets each row once', async () => {
  const { outcome } = await stuckDelivery('moved');
  await postgres.restart(await freePort());
  expect(await outcome).toMatchObject({ kind: 'transient' });
  const sink = await open('moved');
  for (const n of [1, 2, 3]) await sink.deliver(await pieceOf(`SELECT ${n} AS n`, n));
  expect(await numbers('moved')).toEqual([1, 2, 3]);
});

test('delivery resumes when the Secret gets the new password, which no error shows', async () => {
  await postgres.query("CREATE USER rotating SUPERUSER PASSWORD 'new-password'");
  let password = 'old-password';
  const sink = await sinkOf(
    { postgres: { urlFrom: secret('url'), table: 'rotated' } },
    { readSecret: async () => urlOf('rotating', password) },
  );
  const piece = await pieceOf('SELECT 1 AS n');
  await expect(sink.deliver(piece)).rejects.toMatchObject({
    kind: 'waiting',
    message: expect.not.stringContaining(password),
  });
  password = 'new-password';
  await sink.deliver(piece);
  expect(await numbers('rotated')).toEqual([1]);
});

const url = 'postgres://127.0.0.1/db';
test.each([
  [{ url: 'mysql://127.0.0.1', table: 't' }, 'a', /must start with postgres/],
  [{ url: 'postgres://u:12/34@127.0.0.1', table: 't' }, 'a', /%2F/],
  [{ url: `${url}?ssl_mode=require`, table: 't' }, 'a', /the parameter ssl_mode/],
  [{ url: `${url}?sslmode=on`, table: 't' }, 'a', /sslmode must be disable or/],
  [{ url: `${url}?target_session_attrs=standby`, table: 't' }, 'a', /a sink cannot write/],
  [{ url, table: 'a.b.c' }, 'a', /TABLE or SCHEMA.TABLE/],
  [{ url, table: 't', keyBy: ['b'] }, 'a', /names b, which is no column/],
  [{ url, table: 't' }, 'é'.repeat(32), /takes 63 bytes/],
])('%j is refused before anything runs', (settings, column, message) => {
  expect(checking({ postgres: settings }, { [column]: 'INTEGER' })).toThrow(message);
});

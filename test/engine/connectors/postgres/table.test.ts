import { afterAll, beforeAll, expect, test } from 'vitest';
import { table } from '../../../../crds/source.ts';
import { checkSource, inferColumns, readTable } from '../../../../engine/connectors/sources.ts';
import { startPostgres } from '../../../support/postgres.ts';
import { freePort } from '../../../support/redis.ts';
import { secret } from '../pieces.ts';
import { collect, columnsOf, connectionIn, contextFor, count, idsOf } from '../source-harness.ts';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

async function read(sql, { schema, url = postgres.url } = {}) {
  const spec = table.parse({ name: 't', postgres: { urlFrom: secret('url'), sql }, schema });
  const context = contextFor({ readSecret: async () => url });
  const columns = await (schema
    ? columnsOf(schema)
    : inferColumns(spec, await connectionIn(), context));
  checkSource(spec, columns);
  return {
    columns,
    ...(await collect(columns, (into) => readTable(spec, columns, into, context))),
  };
}

test("with no schema, the query's types are kept, and so is every digit", async () => {
  const cases = [
    ['9007199254740993', 'BIGINT', '9007199254740993'],
    ['12345678901234567890.10::numeric(22,2)', 'DECIMAL(22,2)', '12345678901234567890.10'],
    ['1.5::numeric', 'DECIMAL(38,18)', '1.500000000000000000'],
    ['0.1::float8 + 0.2::float8', 'DOUBLE', 0.1 + 0.2],
    ["'-inf'::float8", 'DOUBLE', -Infinity],
    ['true', 'BOOLEAN', true],
    ['NULL::int', 'INTEGER', null],
    [String.raw`e'é"\\\n'::varchar(9)`, 'VARCHAR', 'é"\\\n'],
    [
      "'2026-01-01 01:00:10.5+01'::timestamptz",
      'TIMESTAMP WITH TIME ZONE',
      '2026-01-01T00:00:10.5Z',
    ],
    ["'2026-02-03'::date", 'DATE', '2026-02-03'],
    ["'01:02:03'::time", 'TIME', '01:02:03'],
    [String.raw`'\x00ff5c'::bytea`, 'BLOB', String.raw`\x00\xFF\x5C`],
    ['ARRAY[1, NULL]', 'INTEGER[]', '[1, NULL]'],
    [`'{"a": 1.10}'::jsonb`, 'JSON', '{"a":1.10}'],
    ["'10.0.0.1'::inet", 'VARCHAR', '10.0.0.1'],
  ];
  const { columns, rows, bad } = await read(
    `SELECT ${cases.map(([sql], i) => `${sql} AS "C ${i}"`)}`,
  );
  expect(bad).toEqual([]);
  expect(columns.map(({ name, type }) => [type, rows[0][name]])).toEqual(
    cases.map(([, ...rest]) => rest),
  );
});

test('a schema picks columns, and a value that does not fit it is a bad record', async () => {
  const sql =
    'SELECT \'x\' AS other, CASE n WHEN 2500 THEN 1.7 ELSE n END AS "ID" FROM generate_series(0, 3999) n';
  const found = await read(sql, { schema: 'id INTEGER' });
  expect(idsOf(found)).toEqual(count(4000).filter((id) => id !== 2500));
  expect(found.bad).toMatchObject([
    { position: 'row 2501', error: expect.stringContaining('1.7') },
  ]);
});

test('each reading gives the rows of that moment, and the query may end as people end one', async () => {
  await postgres.query('CREATE TABLE regions (id int)');
  expect(idsOf(await read('TABLE regions;\n'))).toEqual([]);
  await postgres.query('INSERT INTO regions VALUES (1)');
  expect(idsOf(await read('SELECT id FROM regions; -- all'))).toEqual([1]);
  expect(idsOf(await read('SELECT id FROM regions -- all'))).toEqual([1]);
});

test.each([
  ['SELECT * FROM nowhere', /relation "nowhere" does not exist/],
  ['SELECT 1 AS a, 2 AS "A"', /two columns named A/],
  ["SELECT nextval('counter')", /read-only/],
])('%s is refused for good', async (sql, message) => {
  await postgres.query('CREATE SEQUENCE IF NOT EXISTS counter');
  await expect(read(sql)).rejects.toMatchObject({
    kind: expect.stringMatching(/permanent|invalid/),
    message: expect.stringMatching(message),
  });
});

test('an outage is transient', async () => {
  const url = `postgres://app:pw@127.0.0.1:${await freePort()}/db`;
  await expect(read('SELECT 1', { url })).rejects.toMatchObject({
    kind: 'transient',
    reason: 'SourceUnavailable',
  });
});

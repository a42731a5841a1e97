import { expect, test } from 'vitest';
import { rowAsJson } from '../../../engine/connectors/formats/encode-values.ts';
import { queryState } from '../../../engine/runtime/state-query.ts';
import { Database } from '../../../engine/sql/database.ts';
import { at, fileSource, Recording, specOf, TestQuery } from '../../support/query.ts';

async function ask(query, sql, more = {}) {
  const database = await Database.open({ threads: 1 });
  try {
    const connection = await database.connect();
    const { environment } = new Recording(query);
    const request = { sql, environment, commit: () => query.lastCommit(), ...more };
    const { table, columns } = await query.withCheckpoint((checkpoint) =>
      queryState(connection, checkpoint, request),
    );
    await expect(connection.run(`FROM '${query.folder}/names.json'`)).rejects.toThrow('disabled');
    const rows = await connection.rows(`SELECT ${rowAsJson(columns)} AS row FROM ${table}`);
    return rows.map(({ row }) => Object.values(JSON.parse(row)));
  } finally {
    await database.close();
  }
}

/** Each step is a name, its SQL, the mode of a sink that reads it if one does, and other settings. */
async function ran(steps) {
  const spec = specOf(
    [fileSource('log', 'id INTEGER, k VARCHAR, n INTEGER, ts TIMESTAMP', '1h')],
    steps.map(([name, sql, , more]) => ({ name, sql, ...more })),
    'append',
    {
      tables: [{ name: 'names', file: { path: 'names.json' }, schema: 'k VARCHAR, label VARCHAR' }],
      sinks: steps
        .filter(([, , outputMode]) => outputMode)
        .map(([name, , outputMode]) => ({ name, from: name, outputMode, console: {} })),
    },
  );
  const query = new TestQuery(spec, { nowMs: () => Date.parse(at(30)) });
  query.write('names.json', '{"k": "a", "label": "Ay"}');
  query.add(
    'log',
    [1, 2, 3].map((id) => ({ id, k: 'a', n: id, ts: at(id) })),
  );
  await query.feed({ log: [{ id: 2, k: 'b', n: 0, ts: at(4) }] });
  return query;
}

const LATEST = 'FROM log QUALIFY row_number() OVER (PARTITION BY id ORDER BY ts DESC) = 1';
const COUNTS = 'SELECT k, count(*) AS c FROM log GROUP BY k';
const WINDOWS = 'SELECT window_start, count(*) FROM tumble(log, ts, INTERVAL 1 MINUTE) GROUP BY 1';

test('SQL runs over the present rows of each kind of step, and commits nothing', async () => {
  const query = await ran([
    ['latest', LATEST],
    ['totals', 'SELECT upper(k) AS k, sum(n) * 10 AS total FROM latest GROUP BY ALL'],
    [
      'pairs',
      'SELECT a.id, b.id AS other FROM latest a JOIN latest b ON a.k = b.k AND a.id < b.id',
    ],
    ['many', `${COUNTS} HAVING c > 1`, 'update'],
    ['never', 'SELECT count(*) AS c FROM log WHERE n > 9', 'update'],
    ['top', `${COUNTS} ORDER BY c LIMIT 1`, 'complete'],
    ['windows', WINDOWS, 'complete'],
    ['labelled', 'SELECT id, label FROM latest JOIN names USING (k)', 'changes'],
    ['recent', 'SELECT id FROM latest WHERE ts > now() - INTERVAL 28 SECOND', 'changes'],
    ['parsed', `SELECT if(n = 0, k, '7')::INTEGER AS n FROM latest`, 'update', { onError: 'skip' }],
  ]);
  const before = await query.lastCommit();
  const all = (step) =>
    `(SELECT list(t::VARCHAR ORDER BY t) FROM (SELECT concat_ws(' ', *COLUMNS(*)) AS t FROM ${step}))`;
  const expected = {
    totals: ['A 40', 'B 0'],
    pairs: ['1 3'],
    many: ['a 3'],
    never: ['0'],
    top: ['b 1'],
    windows: ['2025-03-01 00:00:00+00 4'],
    labelled: ['1 Ay', '3 Ay'],
    recent: ['2', '3'],
    parsed: ['7', '7'],
  };
  const selects = Object.keys(expected).map((step) => `${all(step)} AS ${step}`);
  expect(await ask(query, `SELECT ${selects.join(', ')}`)).toEqual([Object.values(expected)]);
  const sql = `WITH log AS (FROM Latest) SELECT id, n AS id, '2025-03-01 00:00'::TIMESTAMP FROM log ORDER BY n DESC;`;
  expect(await ask(query, sql, { limit: 2 })).toEqual([
    [3, 3, at(0)],
    [1, 1, at(0)],
  ]);
  expect(await ask(query, 'SELECT id FROM latest ORDER BY n')).toEqual([[2], [1], [3]]);
  expect(await query.lastCommit()).toEqual(before);
});

test('SQL is refused what has no present rows, and all that a step is refused', async () => {
  const query = await ran([
    ['counts', COUNTS, 'update'],
    ['windows', WINDOWS, 'append'],
    ['mixed', 'SELECT k FROM counts UNION ALL SELECT k FROM log'],
    ['short', 'SELECT k, left(label, 1) AS letter FROM names'],
    ['labelled', 'SELECT letter, c FROM counts JOIN short USING (k)', 'update'],
  ]);
  for (const [sql, pattern] of [
    ['FROM log', /append-only.*primaryKey.*changing sources and steps: counts/],
    ['FROM windows', /append-only.*open windows/],
    ['FROM mixed', /a part of it is append-only/],
    ['FROM names', /lookup table/],
    ['FROM labelled', /reads table names/],
    ['FROM "counts#1"', /no source or step named counts#1/],
    [`FROM '${query.folder}/names.json'`, /no source or step named/],
    [`FROM read_text('${query.folder}/names.json')`, /^--sql: .*declared inputs/],
    ['DELETE FROM counts', /^--sql: .*SELECT/],
    ['SELECT nothing FROM counts', /^--sql: .*"nothing" not found/],
    ['SELECT k::INTEGER FROM counts', /^--sql: .*Could not convert/],
  ])
    await expect(ask(query, sql), sql).rejects.toThrow(pattern);
});

test('SQL over a source sees its stored columns, and is told of the others', async () => {
  const source = fileSource('t', 'id INTEGER, k VARCHAR, n INTEGER', undefined, {
    primaryKey: ['id'],
  });
  const query = new TestQuery(specOf([source], ['SELECT sum(n) AS n FROM t'], 'changes'));
  query.write('names.json', '{}');
  await query.feed({ t: [{ id: 1, k: 'a', n: 2 }] });
  expect(await ask(query, 'FROM t')).toEqual([[1, 2]]);
  await expect(ask(query, 'SELECT k FROM t')).rejects.toThrow(
    'source t does not store k, since no step reads it',
  );
});

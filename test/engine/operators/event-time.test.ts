// What the operators that wait for a watermark keep, and how they take edits. test/system/event-time.test.ts
// compares their results with one query over all input.
import { expect, test } from 'vitest';
import { readLastCommit } from '../../../engine/checkpoint/commit-log.ts';
import { readState } from '../../../engine/runtime/state-rows.ts';
import { Database } from '../../../engine/sql/database.ts';
import { at, fileSource, specOf, TestQuery } from '../../support/query.ts';
import { changesSinks, heldBy } from './changing.ts';
import { event, joinedToTable } from './event-time.ts';
import { SCHEMA } from './oracle.ts';

const row = (t, n, k = 'a') => ({ id: t, k, n, ts: at(t) });
const queryOf = (step, more = {}) =>
  new TestQuery(specOf([fileSource('x', SCHEMA, '0s')], [{ name: 's', ...step }], 'append', more));

/** Each of the step's state tables, as `weir state` shows it. */
async function stateOf(query) {
  const database = await Database.open({ threads: 1 });
  try {
    const connection = await database.connect();
    const tables = await query.withCheckpoint((checkpoint) =>
      readState(connection, checkpoint, { step: 's', commit: () => readLastCommit(checkpoint) }),
    );
    const state = {};
    for (const { name, table } of tables) state[name] = await connection.rows(`FROM ${table}`);
    return state;
  } finally {
    await database.close();
  }
}

const BY_KEY = 'OVER (PARTITION BY k ORDER BY ts)';

test('OVER keeps only what its frames need, counts late rows, and forgets a key by stateTtl', async () => {
  const sql = `SELECT lag(n) ${BY_KEY} AS before, sum(n) ${BY_KEY} AS total FROM x`;
  const query = queryOf({ sql, stateTtl: '20s' });
  await query.feed({ x: [row(1, 1), row(2, 2), row(3, 4), row(4, 8), row(5, 16)] });
  expect(await stateOf(query)).toMatchObject({
    waiting: [{ n: 16 }],
    history: [{ k: 'a', n: 8 }],
    totals: [{ k: 'a', rows: 4n }],
  });
  query.add('x', [row(2, 100), row(30, 0, 'b')]);
  const { rows, batches } = await query.run();
  expect(rows).toEqual([{ before: 8, total: 31 }]);
  expect(JSON.stringify(batches)).toMatch(/"lateRows":1/);
  expect(await stateOf(query)).toMatchObject({ history: [], totals: [] });
});

test('OVER keeps its state through an edit that needs no more of it, and refuses another', async () => {
  const query = queryOf({ sql: `SELECT sum(n) ${BY_KEY} AS total FROM x` });
  await query.feed({ x: [row(1, 1), row(2, 2)] });
  const edit = (step) => (query.spec = { ...query.spec, steps: [{ name: 's', ...step }] });
  edit({
    sql: `SELECT z, sum(n) ${BY_KEY} AS total, row_number() ${BY_KEY} AS place FROM (SELECT *, 7 AS z FROM x)`,
    stateTtl: '1h',
  });
  query.spec.migrations = [{ id: 'z', step: 's', set: { z: '6' } }];
  expect(await query.feed({ x: [row(3, 4), row(4, 0)] })).toEqual([
    { z: 6, total: 3, place: 2 },
    { z: 7, total: 7, place: 3 },
  ]);
  edit({ sql: `SELECT lag(n) ${BY_KEY} AS total FROM x` });
  await expect(query.run()).rejects.toThrow(/functions with OVER change[^]*discard: true/);
});

test('windows by now() close by the clock with no input, and lose no row when it is set back', async () => {
  let seconds = 0;
  const counts = (call) =>
    `SELECT '${call[0]}' AS kind, window_start AS s, count(*) AS c FROM ${call} GROUP BY ALL`;
  const sql = [
    'tumble(x, now(), INTERVAL 10 SECOND)',
    'hop(x, current_timestamp, INTERVAL 10 SECOND, INTERVAL 20 SECOND)',
    'session(x, now(), INTERVAL 5 SECOND)',
  ]
    .map(counts)
    .join(' UNION ALL ');
  const query = new TestQuery(specOf([fileSource('x', SCHEMA)], [sql]), {
    nowMs: () => Date.parse(at(seconds)),
  });
  const feedAt = async (time, count) => {
    seconds = time;
    const rows = await query.feed(
      count > 0 ? { x: Array.from({ length: count }, () => row(0, 0)) } : {},
    );
    return rows
      .map(({ kind, s, c }) => `${kind} ${(Date.parse(s) - Date.parse(at(0))) / 1000} ${c}`)
      .sort();
  };
  expect(await feedAt(3, 2)).toEqual([]);
  expect(await feedAt(10, 0)).toEqual(['h -10 2', 's 3 2', 't 0 2']);
  expect(await feedAt(4, 1)).toEqual([]);
  query.spec = { ...query.spec, stop: { flush: true } };
  expect(await feedAt(11, 0)).toEqual(['h 0 3', 'h 10 1', 's 10 1', 't 10 1']);
});

test('a delete that has no time ends its version at the highest event time before it', async () => {
  const query = joinedToTable('SELECT y.n FROM x ASOF LEFT JOIN y USING (k, ts)');
  const put = (t, n, k) => ({ op: 'c', after: row(t, n, k) });
  await query.feed({ y: [put(1, 10, 'a'), put(1, 20, 'b'), put(4, 0, 'c')] });
  const remove = (k) => ({ op: 'd', before: { k } });
  const y = [remove('a'), put(6, 0, 'c'), remove('b'), put(9, 0, 'c')];
  const x = [row(3, 0, 'a'), row(4, 0, 'a'), row(5, 0, 'b'), row(6, 0, 'b'), row(9, 0)];
  expect((await query.feed({ x, y })).map(({ n }) => n)).toEqual([10, null, 20, null]);
});

test('a new as-of join starts from its table, passes over replays, and keeps only the versions that it needs', async () => {
  const query = joinedToTable('FROM x');
  const put = (t, n, k) => event('u', t, row(t, n, k), t);
  await query.feed({ y: [put(1, 10, 'a'), put(2, 20, 'b')] });
  const edit = (sql) => (query.spec = { ...query.spec, steps: [{ name: 's', sql }] });
  edit('SELECT x.id, y.n FROM x ASOF LEFT JOIN y USING (k, ts)');
  const x = [3, 5, 7, 9, 11].map((t) => row(t, 0));
  const y = [put(4, 11, 'a'), event('d', 6, { k: 'a' }, 6), put(8, 12, 'a'), put(4, 11, 'a')];
  const joined = await query.feed({ x, y: [...y, event('t', 9, null, 9), put(10, 13, 'a')] });
  expect(joined.map(({ n }) => n)).toEqual([10, 11, null, null]);
  edit('SELECT x.id, y.n + 1 AS n FROM x ASOF JOIN y USING (k, ts)');
  expect(await query.feed({ x: [row(20, 0)], y: [put(15, 14, 'c')] })).toEqual([{ id: 11, n: 14 }]);
  expect(await stateOf(query)).toMatchObject({
    waiting: [{ id: 20 }],
    versions: [{ n: 13 }, { n: 14 }],
  });
});

test('a table that an as-of join reads gives a new step all its rows', async () => {
  const sources = [
    fileSource('t', SCHEMA, '0s'),
    fileSource('rates', SCHEMA, '0s', { primaryKey: ['k'] }),
  ];
  const steps = [
    'SELECT t.k, rates.n FROM t ASOF JOIN rates ON t.k = rates.k AND t.ts >= rates.ts',
    'SELECT sum(n)::INTEGER AS n FROM rates',
  ];
  const query = new TestQuery(
    specOf(sources, [steps[0]], 'append', { sinks: changesSinks(['step1']) }),
  );
  query.add('t', [row(1, 0)]);
  await query.feed({ t: [row(2, 0)], rates: [row(1, 1, 'a'), row(1, 2, 'b')] });
  query.spec = specOf(sources, steps, 'append', { sinks: changesSinks(['step1', 'step2']) });
  await query.feed({ rates: [row(2, 10, 'a')] });
  expect(heldBy(query, 'step2')).toEqual([{ n: 12 }]);
});

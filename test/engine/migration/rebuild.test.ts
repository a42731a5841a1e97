// Queries that are edited with `rebuild`, and what their sinks then hold.
import { rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { CommitLog } from '../../../engine/checkpoint/commit-log.ts';
import { Tap } from '../../faults/support/tap.ts';
import { startPostgres } from '../../support/postgres.ts';
import { at, fileSource, specOf, TestQuery } from '../../support/query.ts';
import { startRedis } from '../../support/redis.ts';
import { jsonLines } from '../../support/weir.ts';
import { refusalOf } from './changes.ts';

let postgres, redis;
beforeAll(async () => {
  [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
});
afterAll(() => Promise.all([postgres.stop(), redis.stop()]));

const SCHEMA = 'k VARCHAR, v INTEGER, ts TIMESTAMP';
const STREAM = fileSource('t', SCHEMA, '0s');
const totals = (where = 'true', from = 't') =>
  `SELECT k, sum(v)::INTEGER AS s FROM ${from} WHERE ${where} GROUP BY k`;
const windows = (where = 'true', from = 't') => `
  SELECT second(window_start)::INTEGER AS w, window_start, k, sum(v)::INTEGER AS s
  FROM tumble(${from}, ts, INTERVAL 10 SECOND) WHERE ${where} GROUP BY ALL`;
const rebuild = (step = 'result', more = {}) => ({
  migrations: [{ id: 'again', step, rebuild: true, ...more }],
});
const spec = (steps, sinks, more = {}, sources = [STREAM]) =>
  specOf(
    sources,
    Object.entries(typeof steps === 'string' ? { result: steps } : steps).map(([name, sql]) => ({
      name,
      sql,
    })),
    'append',
    { sinks, ...more },
  );
/** Rows from words such as `a5@12`: a key, a value and a second. */
const rows = (text) =>
  text.split(' ').map((word) => {
    const [, k, v, second = 0] = /^([a-z]+)(-?\d+)(?:@(\d+))?$/.exec(word);
    return { k, v: Number(v), ts: at(Number(second)) };
  });

const toTable = (name, keyBy, more = {}) => ({
  name,
  postgres: { url: postgres.url, table: name, keyBy },
  ...more,
});
const toFiles = (name, outputMode, more = {}) => ({
  name,
  outputMode,
  file: { path: name },
  ...more,
});
const word = ({ w, k, s }) => `${k}${s}${w === undefined ? '' : `@${w}`}`;
const words = (all) => all.map(word).sort().join(' ');
const table = async (name) => words(await postgres.query(`SELECT * FROM ${name}`));
const written = (query, name) => query.filesIn(name).flatMap(jsonLines);
const changes = (all) =>
  all
    .map((row) => `${row._change === 'delete' ? '-' : '+'}${word(row)}`)
    .sort()
    .join(' ');

test('a mended filter corrects a running total, and sinks get only the difference', async () => {
  const sinks = [
    toTable('totals', ['k']),
    toFiles('feed', 'changes'),
    toFiles('raw', 'append', { from: 't' }),
  ];
  const query = new TestQuery(spec(totals(), sinks), { redisUrl: redis.url });
  await query.feed({ t: rows('a5 a-1 b-9 c3') });
  const sent = written(query, 'feed').length;

  query.spec = spec(totals('v > 0'), sinks, rebuild());
  const { logs } = await query.run({ executors: 2 });
  expect(await table('totals')).toBe('a5 c3');
  expect(changes(written(query, 'feed').slice(sent))).toBe('+a5 -a4 -b-9');
  expect(logs).toContain('rebuilt result from 4 rows');

  await query.feed({ t: rows('a2 b1') });
  expect(await table('totals')).toBe('a7 b1 c3');
  expect(written(query, 'raw')).toHaveLength(6);
  expect(await query.lastCommit()).toMatchObject({ lastUpgrade: { number: 1 } });
});

test('closed windows are corrected or deleted, late rows count, and an append-only sink gets nothing again', async () => {
  const key = ['window_start', 'k'];
  const sinks = [
    toTable('closed', key),
    toTable('updated', key, { outputMode: 'update' }),
    toFiles('log', 'append'),
  ];
  const query = new TestQuery(spec(windows(), sinks));
  for (const text of ['a5@1 a-1@2 b-9@3', 'a1@11 c1@25', 'a100@4 c-1@26'])
    await query.feed({ t: rows(text) });
  expect(await table('closed')).toBe('a1@10 a4@0 b-9@0');

  query.spec = spec(windows('v > 0'), sinks, rebuild());
  const { logs } = await query.run();
  expect(logs.join()).toContain('sink closed may keep keys');
  expect(await table('closed')).toBe('a105@0 a1@10');
  expect(await table('updated')).toBe('a105@0 a1@10 c1@20');

  await query.feed({ t: rows('d1@31 a7@5') });
  expect(await table('closed')).toBe('a105@0 a1@10 c1@20');
  expect(words(written(query, 'log'))).toBe('a1@10 a4@0 b-9@0 c1@20');
});

test('a rebuild deletes the windows of a version that was already replaced', async () => {
  const sinks = [toTable('twice', ['window_start', 'k'])];
  const query = new TestQuery(spec(windows(), sinks));
  await query.feed({ t: rows('a1@1 b-9@3 a2@11') });
  query.spec = spec(windows('v > 0'), sinks);
  await query.feed({ t: rows('a3@21') });
  expect(await table('twice')).toBe('a1@0 a2@10 b-9@0');

  query.spec = spec(windows('v > 0'), sinks, rebuild());
  await query.run();
  expect(await table('twice')).toBe('a1@0 a2@10');
  expect((await query.lastCommit()).sinks[0].earlierPlans).toBeUndefined();
});

test('a changes sink has its final rows taken back as they were written, or the rebuild is refused', async () => {
  const sinks = [toFiles('feed', 'changes')];
  const query = new TestQuery(spec(windows(), sinks));
  await query.feed({ t: rows('a5@1 a-1@2 b2@3 a1@11') });
  query.spec = spec(windows('v > 0'), sinks, rebuild());
  await query.run();
  expect(changes(written(query, 'feed').slice(2))).toBe('+a5@0 -a4@0');

  await query.feed({ t: rows('b1@4') });
  query.spec = spec(windows('v > 1'), sinks, rebuild('result', { id: 'once more' }));
  expect(await refusalOf(query.run())).toMatch(/^sink feed: .* late rows/);
  query.spec = { ...query.spec, sinks: [toFiles('fresh', 'changes')] };
  await query.run();
  expect(changes(written(query, 'fresh'))).toBe('+a5@0 +b2@0');
});

test('an earlier step keeps its state, and passes each row on once', async () => {
  const steps = (where) => ({
    closed: windows(),
    result: `SELECT k, sum(s)::INTEGER AS s FROM closed WHERE ${where} GROUP BY k`,
  });
  const sinks = [toTable('layered', ['k']), toFiles('log', 'append', { from: 'closed' })];
  const query = new TestQuery(spec(steps('true'), sinks));
  await query.feed({ t: rows('a1@1 b-9@2 a2@11 a4@21') });
  query.spec = spec(steps('s > 0'), sinks, rebuild());
  await query.run();
  expect(await table('layered')).toBe('a3');
  await query.feed({ t: rows('b1@31') });
  expect(await table('layered')).toBe('a7');
  expect(words(written(query, 'log'))).toBe('a1@0 a2@10 a4@20 b-9@0');
});

test('a stream that is joined to a changing table is replayed without that table', async () => {
  const sources = [STREAM, fileSource('rates', SCHEMA, undefined, { primaryKey: ['k'] })];
  const joined = (value) =>
    `SELECT k, sum(${value} * rates.v)::INTEGER AS s FROM t JOIN rates USING (k) GROUP BY k`;
  const sinks = [toTable('joined', ['k'])];
  const query = new TestQuery(spec(joined('1'), sinks, {}, sources));
  const rates = query.add('rates', rows('a10 b100'));
  await query.feed({ t: rows('a1 a2 b3') });
  rmSync(rates);
  query.spec = spec(joined('t.v'), sinks, rebuild(), sources);
  await query.run();
  expect(await table('joined')).toBe('a30 b300');
  await query.feed({ rates: rows('a1') });
  expect(await table('joined')).toBe('a3 b300');
});

test('a table that lacks a column is read again, with no entry', async () => {
  const keyed = (schema) => [fileSource('t', schema, undefined, { primaryKey: ['k'] })];
  const sinks = [toTable('widened', ['k'])];
  const query = new TestQuery(spec('SELECT k, 0 AS s FROM t', sinks, {}, keyed('k VARCHAR')));
  const first = query.add('t', rows('a1 b2'));
  await query.feed({ t: rows('a3') });
  query.spec = spec('SELECT k, v AS s FROM t', sinks, {}, keyed('k VARCHAR, v INTEGER'));
  await query.run();
  expect(await table('widened')).toBe('a3 b2');

  rmSync(first);
  query.spec = spec(
    'SELECT k, v + coalesce(second(ts), 9)::INTEGER AS s FROM t',
    sinks,
    {},
    keyed(SCHEMA),
  );
  expect(await refusalOf(query.run())).toContain('step: t, set: {"ts": "NULL"}}');
  query.spec.migrations = [{ id: 'without-history', step: 't', set: { ts: 'NULL' } }];
  await query.run();
  expect(await table('widened')).toBe('a12 b11');
});

test('a rebuild whose input is gone is refused, and the time that it names lets it through', async () => {
  const sinks = [toTable('partial', ['k'])];
  const query = new TestQuery(spec(totals(), sinks));
  const first = query.add('t', rows('a1 b1'));
  await query.feed({ t: rows('a2') });
  rmSync(first);
  query.spec = spec(totals('v > 0'), sinks, rebuild());
  const refusal = await refusalOf(query.run());
  expect(await table('partial')).toBe('a3 b1');

  const [, from] = /from: "(.*)"/.exec(refusal);
  query.spec = spec(totals('v > 0'), sinks, rebuild('result', { from }));
  await query.run();
  expect(await table('partial')).toBe('a2');
});

test('a row that fails in the replay calls the rebuild off, and the old version runs on', async () => {
  const sinks = [toTable('failing', ['k'])];
  const query = new TestQuery(spec(totals(), sinks));
  await query.feed({ t: rows('a1 b2') });
  query.spec = spec(totals('k::INTEGER > 0'), sinks, rebuild());
  await expect(query.run()).rejects.toThrow(/step result: .*Could not convert/);
  expect((await query.lastCommit()).rebuild).toBeUndefined();
  query.spec = spec(totals(), sinks);
  await query.feed({ t: rows('a1') });
  expect(await table('failing')).toBe('a2 b2');
});

test('the old version goes on beside the replay, which a restart takes up and the old spec calls off', async () => {
  const source = { name: 't', rate: { rowsPerSecond: 1e9, limit: 1_500_000 } };
  const counts = (modulus) =>
    `SELECT 'k' AS k, count(*)::INTEGER AS s FROM t WHERE value % ${modulus} = 0 GROUP BY ALL`;
  const sinks = [toTable('flowing', ['k'])];
  const trigger = { processingTime: '10ms' };
  const query = new TestQuery(spec(counts(1), sinks, { trigger }, [source]));
  const runUntil = async (holds) => {
    let running;
    // The stop begins inside a commit, so that no later one comes first.
    const wrapStore = (store) =>
      watchingCommits(store, (head) => holds(head) && void running.stop());
    running = query.start({ wrapStore });
    await running.done;
    return running;
  };
  const hasReplayed = ({ rebuild: under }) => under?.replays[0].rows > 0;
  await runUntil(({ sources }) => sources[0].offset?.next === 1_500_000);

  const more = { ...source, rate: { ...source.rate, limit: 1_600_000 } };
  const mended = spec(counts(2), sinks, { trigger, ...rebuild() }, [more]);
  query.spec = mended;
  const { done } = await runUntil(hasReplayed);
  expect((await done).rebuild).toMatchObject({ of: ['result'], rowsRead: 262_144, percent: 17 });
  query.spec = spec(counts(1), sinks, { trigger }, [source]);
  const { logs } = await runUntil((head) => !head.rebuild);
  expect(logs).toContain('the rebuild is called off');
  expect(await table('flowing')).toBe('k1500000');

  query.spec = mended;
  await runUntil(hasReplayed);
  const resumed = await runUntil(({ sources }) => sources[0].offset?.next === 1_600_000);
  expect(resumed.logs).toContain('going on with the rebuild of result');
  expect(await table('flowing')).toBe('k800000');
});

test('a query whose old version or sink has failed for good is neither stuck nor failed while it rebuilds', async () => {
  await postgres.query('CREATE TABLE strict (k text PRIMARY KEY, s int, owner text NOT NULL)');
  const sources = [
    { name: 't', rate: { rowsPerSecond: 1e9, limit: 1_500_000 } },
    fileSource('texts', 'text VARCHAR'),
  ];
  const version = (cast, into, more = {}) =>
    spec(
      {
        result: "SELECT 'k' AS k, count(*)::INTEGER AS s FROM t GROUP BY ALL",
        numbers: `SELECT ${cast}(text AS INTEGER) AS n FROM texts`,
      },
      [
        { ...toTable(into, ['k']), name: 'db', from: 'result' },
        toFiles('numbers', 'append', { from: 'numbers' }),
      ],
      more,
      sources,
    );
  const trigger = { processingTime: '10ms' };
  const query = new TestQuery(version('CAST', 'strict', { trigger }));
  await expect(query.run()).rejects.toThrow(/owner/);

  query.add('texts', [{ text: 'seven' }]);
  query.spec = version('TRY_CAST', 'lenient', { trigger, ...rebuild() });
  let status;
  const seen = [];
  const wrapStore = (store) =>
    watchingCommits(store, (head) => head.rebuild && seen.push(status()));
  const observer = { onDriverStarted: (read) => (status = read) };
  const running = query.start({ wrapStore, observer });
  await expect.poll(() => table('lenient').catch(String), { timeout: 30_000 }).toBe('k1500000');
  await running.stop();
  expect(running.logs).toContainEqual(expect.stringContaining('the old version waits'));
  expect(seen.at(-1)).toMatchObject({
    pendingMs: 0,
    report: { problem: { kind: 'transient', reason: 'SinkRefused' } },
  });
});

test('a rebuild that takes away a time far ahead takes the watermark back too', async () => {
  const sinks = [toTable('unstuck', ['window_start', 'k'])];
  const filtered = (where, more) => {
    const all = spec(
      { timed: `FROM t WHERE ${where}`, result: windows('true', 'timed') },
      sinks,
      more,
    );
    all.steps[0].watermark = { column: 'ts' };
    return { ...all, sources: [fileSource('t', SCHEMA)] };
  };
  const query = new TestQuery(filtered('true'));
  await query.feed({ t: rows('a1@1 x-1@9000 a2@11') });
  query.spec = filtered('v > 0', rebuild('timed'));
  await query.run();
  await query.feed({ t: rows('a4@12 a8@21') });
  expect(await table('unstuck')).toBe('a1@0 a6@10');
});

test('the rows of a source that is discarded beside a rebuild are not late', async () => {
  const sources = [STREAM, fileSource('u', SCHEMA, '0s')];
  const steps = { pooled: 'FROM t UNION ALL FROM u', result: windows('true', 'pooled') };
  const sinks = [toTable('reread', ['window_start', 'k'])];
  const query = new TestQuery(spec(steps, sinks, {}, sources));
  const wrong = query.add('u', rows('a10@2 a0@21'));
  await query.feed({ t: rows('a1@1 a0@22') });
  rmSync(wrong);
  query.spec.migrations = [...rebuild().migrations, { id: 'mended', source: 'u', discard: true }];
  await query.feed({ u: rows('a20@2 a0@21') });
  expect(await table('reread')).toBe('a21@0');
});

test('a renamed step does not close again the windows that an idle source let close', async () => {
  const idle = { watermark: { column: 'ts', idleTimeout: '1m' } };
  const sources = [STREAM, fileSource('u', SCHEMA, '0s', idle)];
  const named = (name, more) =>
    spec(
      { pooled: 'FROM t UNION ALL FROM u', [name]: windows('true', 'pooled') },
      [toFiles('log', 'append')],
      more,
      sources,
    );
  let nowMs = Date.now();
  const query = new TestQuery(named('before'), { nowMs: () => nowMs });
  await query.feed({ t: rows('a1@1') });
  nowMs += 120_000;
  await query.feed({ t: rows('a2@11') });
  query.spec = named('result', rebuild('result', { renamedFrom: 'before' }));
  await query.feed({ t: rows('a3@21') });
  expect(words(written(query, 'log'))).toBe('a1@0 a2@10');
});

test('final rows are deleted even if the new SQL needs no replay', async () => {
  const sources = [STREAM, fileSource('rates', SCHEMA, undefined, { primaryKey: ['k'] })];
  const sinks = [toTable('moved', ['k']), toFiles('feed', 'changes')];
  const steps = (from) => ({ kept: 'FROM rates', result: `SELECT k, v AS s FROM ${from}` });
  const keeping = [toFiles('rates', 'changes', { from: 'kept' }), ...sinks];
  const query = new TestQuery(spec(steps('t'), keeping, {}, sources));
  await query.feed({ t: rows('a1 b2'), rates: rows('b3 c4') });
  query.spec = spec(steps('rates'), keeping, rebuild(), sources);
  await query.run();
  expect(await table('moved')).toBe('b3 c4');
  expect(changes(written(query, 'feed').slice(2))).toBe('+b3 +c4 -a1 -b2');
});

test('a source that is now decoded otherwise has the rows of its old decoding deleted', async () => {
  const dated = (timestampFormat) => [fileSource('t', SCHEMA, undefined, { timestampFormat })];
  const sql = 'SELECT k, month(ts)::INTEGER AS s FROM t';
  const sinks = [toTable('decoded', ['k', 's'])];
  const query = new TestQuery(spec(sql, sinks, {}, dated('%m/%d/%Y')));
  await query.feed({ t: [{ k: 'a', ts: '01/02/2025' }] });
  const migrations = [{ id: 'day-first', source: 't', rebuild: true }];
  query.spec = spec(sql, sinks, { migrations }, dated('%d/%m/%Y'));
  await query.run();
  expect(await table('decoded')).toBe('a2');
});

test('a source that is rebuilt may get another primary key', async () => {
  const keyed = (...primaryKey) => [fileSource('t', SCHEMA, undefined, { primaryKey })];
  const sinks = [toTable('rekeyed', ['k'])];
  const query = new TestQuery(spec(totals(), sinks, {}, keyed('k')));
  await query.feed({ t: rows('a1@1 a2@2 a4@2') });
  const migrations = [{ id: 'by-time', source: 't', rebuild: true }];
  query.spec = spec(totals(), sinks, { migrations }, keyed('k', 'ts'));
  await query.feed({ t: rows('a10@1') });
  expect(await table('rekeyed')).toBe('a14');
});

test("a step's from does not cut short the versions of a table that it joins as of a time", async () => {
  const sources = [STREAM, fileSource('rates', SCHEMA, '0s', { primaryKey: ['k'] })];
  const joined = (value) =>
    `SELECT t.k, ${value} AS s FROM t ASOF JOIN rates ON t.k = rates.k AND t.ts >= rates.ts`;
  const sinks = [toTable('priced', ['k'])];
  const query = new TestQuery(spec(joined('rates.v'), sinks, {}, sources));
  query.add('rates', rows('a10@0 z0@50'));
  await query.feed({ t: rows('a2@1 z0@5') });
  // The files were modified at the first and the second second of 2025.
  const entry = rebuild('result', { from: '2025-01-01T00:00:02Z' });
  query.spec = spec(joined('t.v * rates.v'), sinks, entry, sources);
  await query.run();
  expect(await table('priced')).toBe('a20');
});

test('a compaction just before the switch keeps the state that a difference is computed from', async () => {
  const sinks = [toTable('compacted', ['k'])];
  const query = new TestQuery(spec(totals(), sinks));
  // The replay's layer is the sixteenth, which calls for a compaction.
  for (let count = 1; count < 15; count++) query.add('t', rows('a1 b-1'));
  await query.feed({ t: rows('a1') });

  const tap = new Tap();
  const recipe = tap.hold('writePart', (name) => name.includes('.difference-'));
  const compaction = tap.hold(
    'writePart',
    (name, _bytes, options) => options?.urgent && name.includes('.state-'),
  );
  query.spec = spec(totals('v > 0'), sinks, rebuild());
  const { done, logs } = query.start({ wrapStore: tap.wrapStore });
  const [writeRecipe, compact] = await Promise.all([recipe, compaction]);
  await compact();
  await expect.poll(async () => (await query.lastCommit()).state.layers).toHaveLength(1);
  await writeRecipe();
  await done;
  expect(await table('compacted')).toBe('a15');
  expect(logs.filter((line) => line.startsWith('rebuilt'))).toHaveLength(1);
});

test('a source that the old version first reads during the rebuild is replayed too', async () => {
  const sinks = [toTable('begun', ['k'])];
  const trigger = { processingTime: '10ms' };
  const query = new TestQuery(spec(totals(), sinks, { trigger }));
  const runUntil = (holds) => {
    const wrapStore = (store) =>
      watchingCommits(store, (head) => holds(head) && void running.stop());
    const running = query.start({ wrapStore });
    return running.done;
  };
  await runUntil(() => true);
  // As after a stop that came between a version's first commit and its first batch.
  await query.withCheckpoint(async (checkpoint) => {
    const lease = await checkpoint.acquireLease('test', 60_000);
    const commitLog = await CommitLog.open(checkpoint, lease, new AbortController().signal);
    const sources = commitLog.head.sources.map((source) => ({ ...source, offset: undefined }));
    await commitLog.commit((head) => ({ ...head, sources }));
    await checkpoint.releaseLease(lease);
  });
  query.add('t', rows('a1 a-5'));
  query.spec = spec(totals('v > 0'), sinks, { trigger, ...rebuild() });
  await runUntil(({ lastUpgrade }) => lastUpgrade);
  expect(await table('begun')).toBe('a1');
});

/** A store that calls `onCommit` with each commit record. */
function watchingCommits(store, onCommit) {
  const open = store.open.bind(store);
  store.open = (...args) => {
    const checkpoint = open(...args);
    const commit = checkpoint.commit.bind(checkpoint);
    checkpoint.commit = async (lease, parent, head) => {
      await commit(lease, parent, head);
      onCommit(JSON.parse(head.record));
    };
    return checkpoint;
  };
  return store;
}

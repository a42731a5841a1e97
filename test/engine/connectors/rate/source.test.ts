import { expect, test } from 'vitest';
import { count, Replay, replayed, Run } from '../source-harness.ts';

const valuesOf = ({ rows }) => rows.map((row) => Number(row.value));

test('rows come at the rate, through a restart and a change of rate', async () => {
  let nowMs = 0;
  const run = await Run.start({ rate: { rowsPerSecond: 2 } }, { nowMs: () => nowMs });
  await run.batch();
  nowMs = 1200;
  expect((await run.batch()).rows).toEqual([
    { timestamp: '1970-01-01T00:00:00Z', value: '0' },
    { timestamp: '1970-01-01T00:00:00.5Z', value: '1' },
  ]);
  await run.restart({ rate: { rowsPerSecond: 10 } });
  expect((await run.batch()).rows).toEqual([
    { timestamp: '1970-01-01T00:00:01Z', value: '2' },
    { timestamp: '1970-01-01T00:00:01.1Z', value: '3' },
  ]);
});

test('all rows up to the limit are present when it is sealed at the start', async () => {
  const run = await Run.start({ rate: { rowsPerSecond: 1, limit: 5000 }, maxRowsPerTrigger: 3000 });
  await run.seal();
  const { batches, rows } = await run.drain({ readers: 2 });
  expect(valuesOf({ rows })).toEqual(count(5000));
  expect(batches.map((batch) => [batch.ranges.length, batch.backlogRows])).toEqual([
    [2, 2000],
    [2, 0],
  ]);
});

test('a drain takes only the rows that are due', async () => {
  let nowMs = 0;
  const run = await Run.start({ rate: { rowsPerSecond: 1, limit: 100 } }, { nowMs: () => nowMs });
  await run.batch();
  nowMs = 3000;
  await run.seal('drain');
  nowMs = 9000;
  expect(valuesOf(await run.drain())).toEqual([0, 1, 2]);
});

test('a replay gives the same rows with the same times, up to each end', async () => {
  let nowMs = 0;
  const run = await Run.start({ rate: { rowsPerSecond: 2 } }, { nowMs: () => nowMs });
  await run.batch();
  nowMs = 2000;
  const { rows } = await run.drain();
  nowMs = 4000;
  const replay = await Replay.of(run, { rate: { rowsPerSecond: 7 }, maxRowsPerTrigger: 1 });
  expect(await replay.batch()).toMatchObject({ rows, hasUnread: false });
  const later = await run.drain();
  await replay.restart();
  expect((await replay.drain({ bytes: 1 })).rows).toEqual(later.rows);
  expect(valuesOf(await replayed(run, { fromMs: 2400 }))).toEqual([5, 6, 7]);
});

test('a replay cannot go back before a change of rate', async () => {
  let nowMs = 0;
  const run = await Run.start({ rate: { rowsPerSecond: 2 } }, { nowMs: () => nowMs });
  await run.batch();
  nowMs = 1000;
  await run.batch();
  await run.restart({ rate: { rowsPerSecond: 10 } });
  nowMs = 1200;
  const { rows } = await run.batch();
  const { sinceMs } = await (await Replay.of(run)).refusal();
  await (await Replay.of(run, { fromMs: sinceMs - 1 })).refusal();
  expect((await replayed(run, { fromMs: sinceMs })).rows).toEqual(rows);
});

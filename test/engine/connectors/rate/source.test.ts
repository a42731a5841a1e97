import { expect, test } from 'vitest';
import { count, Run } from '../source-harness.ts';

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

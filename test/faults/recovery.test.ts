// What a driver must not take on trust: the head that it finds, and its own tidying.
import { expect, test } from 'vitest';
import { outage, sharedRedis, startCounting } from './support/counting.ts';
import { until } from './support/until.ts';

const redis = sharedRedis();

test('what a compaction leaves behind is deleted, though it fails every time', async () => {
  const { query, addPods, round } = await startCounting(redis);
  const [{ tap }] = await addPods(1);
  const left = [];
  const isMerged = (part, _bytes, options) => options?.urgent === true && part.includes('.state-');
  tap.on('writePart', isMerged, async (call, part) => {
    await call();
    left.push(part);
    throw outage();
  });
  while (left.length === 0) await round();

  await until(() => left.length >= 2);
  expect(await query.checkpoint.listParts()).not.toContain(left[0]);
});

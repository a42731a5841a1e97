// Whole queries, with their source and sinks on the same servers, through the servers' own failovers.
import { expect, onTestFinished, test } from 'vitest';
import { startCluster, startSentinel } from '../support/redis-topologies.ts';
import { isBatch, startCounting } from './support/counting.ts';
import { until } from './support/until.ts';

test.for([
  ['a Sentinel replaces a primary that has fallen silent', startSentinel, 'freeze'],
  ['a Cluster replaces the node that has the head', startCluster, 'kill'],
])('batches go on, exact, when %s', async ([, start, by]) => {
  const topology = await start();
  onTestFinished(() => topology.stop());
  const url = `${topology.url}?timeoutMs=1500`;
  const counting = await startCounting({ url }, { durability: 'fsync' });
  const { query, addPods, feed, round, nextBatchId } = counting;
  const [driver] = await addPods(2);

  const [commit] = await Promise.all([
    driver.tap.hold('commit', isBatch(await nextBatchId())),
    feed(),
  ]);
  const old = await topology.failOver({ key: query.keys.root, by });
  commit().catch(() => {});
  await round();
  await round();
  expect(await topology.primaryOf(query.keys.root)).not.toBe(old);
  expect(await until(() => query.owners())).toHaveLength(2);
});

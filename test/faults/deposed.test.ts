// A driver may stand still past its lease, or die, and another takes over.
import { expect, onTestFinished, test } from 'vitest';
import { startProxy } from '../support/proxy.ts';
import { isBatch, patient, sharedRedis, startCounting } from './support/counting.ts';
import { Tap } from './support/tap.ts';
import { until } from './support/until.ts';

const redis = sharedRedis();
const isOutput = (part) => part.includes('.output-');

test('a driver that wakes in a commit changes nothing, though its epoch was issued again', async () => {
  const { query, addPods, feed, lapse, round, quiet, nextBatchId } = await startCounting(redis);
  const [old] = await addPods(1);
  await quiet();
  const batchId = await nextBatchId();
  const [wake] = await Promise.all([old.tap.hold('commit', isBatch(batchId)), feed()]);
  old.tap.freeze();
  await lapse(old);
  // As after a failover to a replica that had not heard of the lease.
  await redis.client.hincrby(query.keys.root, 'epoch', -1);

  const tap = new Tap();
  const held = tap.hold('commit');
  query.addPod({ tap });
  const goOn = await held;
  await expect(wake()).rejects.toMatchObject({ reason: 'LeaseLost' });
  expect(await nextBatchId()).toBe(batchId);
  await goOn();
  old.tap.thaw();
  await round();
});

test('a driver that wakes in a delivery changes nothing', async () => {
  const { query, streamOf, addPods, feed, lapse, round, read } = await startCounting(redis);
  const proxy = await startProxy(redis.port);
  onTestFinished(() => proxy.stop());
  const [old] = await addPods(1, () =>
    query.addPod({ environment: { checkpointUrl: patient(proxy.url) } }),
  );
  const rounds = (await read('counts')).at(-1).n;
  const [wake] = await Promise.all([proxy.hold(streamOf('drawn')), feed()]);
  await feed();
  // The store has a commit before its driver knows of it, but the other sink's output comes after.
  await until(async () => (await read('counts')).at(-1).n === rounds + 2);
  old.tap.freeze();
  await lapse(old);
  query.addPod();
  await round();

  const [sendNextPiece] = await Promise.all([proxy.hold(streamOf('drawn')), wake()]);
  sendNextPiece();
  old.tap.thaw();
  await round();
});

test('rows drawn at random are delivered once, as first written, when the driver dies just after', async () => {
  const { query, addPods, round, lapse, read, nextBatchId } = await startCounting(redis);
  const [old] = await addPods(1);
  const batchId = await nextBatchId();
  const isAfterBatch = (...args) =>
    old.tap.count('commit', isBatch(batchId)) > 1 && isBatch(batchId)(...args);
  await Promise.all([old.tap.hold('commit', isAfterBatch), round()]);
  old.tap.freeze();
  const first = await read('drawn');
  expect((await query.lastCommit()).sinks[0].undelivered).not.toEqual([]);

  await lapse(old);
  const next = query.addPod();
  await round();
  expect(next.tap.count('readPart', isOutput)).toBeGreaterThan(0);
  expect((await read('drawn')).slice(0, first.length)).toEqual(first);
});

test('a driver that wakes while it deletes leftovers takes none of its successor', async () => {
  const { query, feed, lapse, round, expectExact, delivered } = await startCounting(redis);
  const tap = new Tap();
  const listing = tap.hold('listParts');
  const old = query.addPod({ tap });
  const wake = await listing;
  await round();
  await delivered();
  const silenced = ['renewLease', 'announce', 'checkRoom', 'commit'];
  for (const method of silenced)
    tap.on(
      method,
      () => true,
      () => new Promise(() => {}),
    );
  await lapse(old);
  const next = query.addPod();
  await until(async () => (await query.driver()) === next);
  await feed();
  await expectExact();

  const [deleted] = await Promise.all([tap.hold('deleteParts'), wake()]);
  await expect(deleted()).rejects.toMatchObject({ reason: 'LeaseLost' });
  await next.end();
  query.addPod();
  await round();
});

test('a marker that a successor has advanced is not taken for lost commits', async () => {
  const { query, addPods, lapse, round } = await startCounting(redis);
  const proxy = await startProxy(redis.port);
  onTestFinished(() => proxy.stop());
  await (await addPods(1))[0].end();
  const asking = proxy.hold('\r\nget\r\n');
  const old = query.addPod({ environment: { checkpointUrl: patient(proxy.url) } });
  const wake = await asking;
  for (const method of ['renewLease', 'announce'])
    old.tap.on(
      method,
      () => true,
      async () => {},
    );
  await lapse(old);
  query.addPod();
  await round();

  wake();
  await until(() => old.logs.length > 1);
  expect(old.logs.join()).not.toContain('lost commits');
});

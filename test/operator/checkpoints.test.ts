import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Checkpoints } from '../../operator/checkpoints.ts';
import { queryObject } from '../../operator/kubernetes/objects.ts';
import { parseQuery } from '../../operator/query.ts';
import { freePort, startRedis } from '../support/redis.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis({ password: 'p@ss word' });
});
afterAll(() => redis.stop());

function checkpointsOf({ live = [], url = redis.url } = {}) {
  const stores = [
    { name: 'default', url, namespaces: ['*'] },
    { name: 'private', url: redis.url, namespaces: ['bank'] },
  ];
  const mayExist = ({ uid }) => live.includes(uid);
  const checkpoints = new Checkpoints({ stores, defaultStore: 'default' }, mayExist);
  onTestFinished(() => checkpoints.close());
  return checkpoints;
}

function queryOf(uid, checkpoint, { namespace = 'shop', status = {} } = {}) {
  const metadata = { name: uid, uid, namespace, resourceVersion: '1' };
  return parseQuery(queryObject.parse({ metadata, spec: { checkpoint }, status }));
}

test('of two queries that claim a checkpoint at once, one gets it until it is gone', async () => {
  const live = ['a', 'b'];
  const checkpoints = checkpointsOf({ live });
  const [a, b] = live.map((uid) => queryOf(uid, { name: 'shared' }));
  const free = await checkpoints.view(a);
  await Promise.all([checkpoints.claim(a, free), checkpoints.claim(b, free)]);
  const { ref } = await checkpoints.view(a);
  expect((await checkpoints.view(b)).problem.message).toContain('the query shop/a writes');

  live.shift();
  await checkpoints.claim(b, await checkpoints.view(b));
  expect(await checkpoints.view(b)).toMatchObject({ kind: 'claimed', ref });
});

test('a lost checkpoint stays missing, even when another takes its name', async () => {
  const checkpoints = checkpointsOf();
  const fresh = queryOf('c');
  await checkpoints.claim(fresh, await checkpoints.view(fresh));
  const bound = queryOf('c', {}, { status: { checkpoint: (await checkpoints.view(fresh)).ref } });
  await redis.client.flushall();
  expect((await checkpoints.view(bound)).kind).toBe('missing');
  await checkpoints.claim(fresh, await checkpoints.view(fresh));
  expect((await checkpoints.view(bound)).kind).toBe('missing');
});

test('a store serves only the namespaces that it was given to', async () => {
  const checkpoints = checkpointsOf();
  const viewFrom = (namespace) =>
    checkpoints.view(queryOf('d', { store: 'private' }, { namespace }));
  expect((await viewFrom('bank')).kind).toBe('unclaimed');
  expect((await viewFrom('shop')).problem).toMatchObject({
    reason: 'StoreNotAllowed',
    message: expect.stringContaining('(it has: default)'),
  });
});

test.each([
  ['is down', async () => `redis://:hunter2@127.0.0.1:${await freePort()}`, 'StoreUnavailable'],
  ['has no URL', async () => 'hunter2@redis', 'StoreRefused'],
])('a store that %s is shown without its password, and harms no other', async (_, url, reason) => {
  const checkpoints = checkpointsOf({ url: await url() });
  const { problem } = await checkpoints.view(queryOf('e'));
  expect(problem.reason).toBe(reason);
  expect(problem.message).not.toContain('hunter2');
  const elsewhere = queryOf('e', { store: 'private' }, { namespace: 'bank' });
  expect((await checkpoints.view(elsewhere)).kind).toBe('unclaimed');
});

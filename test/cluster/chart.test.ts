// One release through its life, with a running query and a suspended one. Each test goes on from
// where the one before it ended.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Counter } from './support/counter.ts';
import { eventually, freshNamespace, get, kubectl, list, run } from './support/kubectl.ts';
import { TestQuery, TRICKLE } from './support/query.ts';
import { connectToRedis, helm, install, redisPassword, SYSTEM } from './support/release.ts';

const NEXT = { image: { tag: 'next' } };
const OPERATOR = `-n ${SYSTEM} -l app.kubernetes.io/component=operator`;
const operatorLog = () => kubectl(`logs ${OPERATOR} --tail=-1`);

let redis, password, running, suspended, pods;

beforeAll(async () => {
  await install();
  redis = await connectToRedis();
  password = await redisPassword();
  running = await new Counter(redis.client, await freshNamespace('first')).apply();
  suspended = await new Counter(redis.client, await freshNamespace('second')).apply();
  await Promise.all([running.advances(), suspended.advances()]);
  await suspended.patch({ suspend: true });
  await suspended.reaches({ phase: 'Stopped' });
  await suspended.feed();
  pods = await running.podNames();
});

afterAll(async () => {
  redis?.close();
  await kubectl('delete sq --all --all-namespaces --timeout=3m');
});

test('an upgrade to a new image restarts no query, and a suspended one resumes exactly', async () => {
  await install(NEXT);
  await eventually(async () => expect(await list(`pods ${OPERATOR}`)).toHaveLength(1));
  await suspended.patch({ suspend: false });
  await suspended.runs({ image: 'weir:test' });
  await suspended.isExact();
  await running.runs({ image: 'weir:test' });
  expect(await running.podNames()).toEqual(pods);
  expect(await redisPassword()).toBe(password);
});

test('a restart moves a busy query to the new image', async () => {
  suspended.keepFeeding();
  await kubectl(`annotate ${suspended.ref} weir.dev/restart=1`);
  await suspended.runs({ image: 'weir:next' });
  const images = async () => (await suspended.pods()).map(({ spec }) => spec.containers[0].image);
  await eventually(async () => expect(await images()).toEqual(['weir:next']));
  await suspended.isExact();
});

test('a failed upgrade is rolled back, and queries never notice', async () => {
  const broken = install({ image: { tag: 'Not A Tag' } }, ['--wait', '--timeout=3s']);
  await expect(broken).rejects.toThrow('UPGRADE FAILED');
  await helm('rollback weir --wait');
  await running.advances();
  expect(await running.podNames()).toEqual(pods);
});

test('queries and checkpoints outlive the release', async () => {
  const { checkpoint } = await running.status();
  redis.close();
  await helm('uninstall weir --wait');
  await eventually(async () => expect(await get(`pod weir-redis-0 -n ${SYSTEM}`)).toBeUndefined());
  await install({ ...NEXT, watchNamespaces: [running.namespace, suspended.namespace] });
  redis = await connectToRedis();
  running.redis = suspended.redis = redis.client;
  await running.isExact();
  await running.runs({ checkpoint });
  expect(await running.podNames()).toEqual(pods);
});

test('with Roles alone, queries run, scale and are deleted in the named namespaces only', async () => {
  const own = '-l app.kubernetes.io/name=weir';
  expect(await list(`clusterroles,clusterrolebindings ${own}`)).toEqual([]);
  const outsider = await new TestQuery(await freshNamespace('third'), 'query').apply(TRICKLE);
  const fresh = await new TestQuery(suspended.namespace, 'fresh').apply(TRICKLE);
  await kubectl(`scale ${running.ref} --replicas=2`);
  await Promise.all([fresh.runs(), running.runs(), suspended.delete()]);
  expect(await running.pods()).toHaveLength(2);
  await running.isExact();
  await Promise.all([fresh.delete(), running.delete()]);

  expect(await operatorLog()).not.toMatch(/forbidden/i);
  expect(await operatorLog()).not.toContain(password);
  const untouched = await outsider.get();
  expect(untouched.status).toEqual({ observedGeneration: -1 });
  expect(untouched.metadata.finalizers).toBeUndefined();
});

test('with an outdated CRD, the operator says which to apply and waits for it', async () => {
  const file = 'crds/streamingqueries.yaml';
  const outdated = parse(readFileSync(file, 'utf8'));
  const { status } = outdated.spec.versions[0].schema.openAPIV3Schema.properties;
  delete status.properties.checkpoint;
  const serverSide = ['apply', '--server-side', '--force-conflicts', '-f'];
  await run('kubectl', [
    'patch',
    'crd',
    outdated.metadata.name,
    '--type=merge',
    '--patch',
    JSON.stringify({ spec: outdated.spec }),
  ]);
  try {
    await kubectl(`delete pods ${OPERATOR}`);
    await eventually(async () =>
      expect(await operatorLog()).toMatch(
        /outdated \(it lacks status\.checkpoint\).*crds\/streaming/,
      ),
    );
    expect(await operatorLog()).not.toContain('leading');
  } finally {
    await run('kubectl', [...serverSide, file]);
  }
  await eventually(async () => expect(await operatorLog()).toContain('leading'));
});

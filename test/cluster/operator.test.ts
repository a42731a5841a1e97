// The operator's own faults. Its queries are suspended, so that they need no pods.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { eventually, freshNamespace, listen } from './support/kubectl.ts';
import { startOperator } from './support/proxied-operator.ts';
import { TestQuery, TRICKLE } from './support/query.ts';
import { connectToRedis, install } from './support/release.ts';

const SUSPENDED = { ...TRICKLE, suspend: true };

let api, redis;
const started = [];

beforeAll(async () => {
  await install({ operator: { replicas: 0 } });
  [api, redis] = await Promise.all([listen('proxy --port=0'), connectToRedis()]);
});

afterAll(async () => {
  await Promise.all(started.map((operator) => operator.kill()));
  api?.close();
  redis?.close();
});

async function operatorOf(namespace: string, role: 'leader' | 'standby') {
  const operator = await startOperator(api.port, namespace, redis.url);
  started.push(operator);
  const gauge = `weir_operator_leader ${role === 'leader' ? 1 : 0}`;
  await eventually(async () => expect(await operator.metrics()).toContain(gauge));
  return operator;
}

async function settledQuery(prefix: string) {
  const query = new TestQuery(await freshNamespace(prefix), 'query');
  const leader = await operatorOf(query.namespace, 'leader');
  await (await query.apply(SUSPENDED)).reaches({ phase: 'Stopped' });
  return { query, leader };
}

describe.concurrent('the operator', () => {
  test('acts on an edit and a delete though its watches are reset, and then pass nothing', async () => {
    const { query, leader } = await settledQuery('silent');
    leader.reset();
    await query.patch({ executors: 2 });
    await query.reaches({ observedGeneration: 2 });

    leader.faults.silentWatches = true;
    await query.patch({ executors: 3 });
    await query.reaches({ observedGeneration: 3 });
    await query.delete();
    expect(await query.get()).toBeUndefined();
  });

  test('stands by without writing, and takes over from a leader that is killed', async () => {
    const { query, leader } = await settledQuery('killed');
    const standby = await operatorOf(query.namespace, 'standby');
    await query.patch({ executors: 2 });
    await query.reaches({ observedGeneration: 2 });
    expect(standby.writes).toEqual([]);

    await leader.kill();
    await query.patch({ executors: 3 });
    await query.reaches({ observedGeneration: 3 });
    await eventually(async () =>
      expect(await standby.metrics()).toContain('weir_operator_queries{phase="Stopped"} 1'),
    );
    await query.delete();
  });

  test('ends before another leads, when it may no longer renew its Lease', async () => {
    const { query, leader } = await settledQuery('deposed');
    const standby = await operatorOf(query.namespace, 'standby');
    leader.faults.forbiddenLease = true;
    expect(await leader.exited).toEqual([1, null]);
    expect(standby.writes).toEqual([]);

    await query.patch({ executors: 2 });
    await query.reaches({ observedGeneration: 2 });
    expect(standby.writes).not.toEqual([]);
    await query.delete();
  });
});

import { expect } from 'vitest';
import { readReport } from '../../../engine/checkpoint/control.ts';
import type { CheckpointStore } from '../../../engine/checkpoint/store.ts';
import { eventually, get, run } from './kubectl.ts';
import type { TestQuery } from './query.ts';

/** The name of the pod that drives. */
export async function driverOf(query: TestQuery, store: CheckpointStore): Promise<string> {
  const { id } = (await query.status()).checkpoint;
  return eventually(async () => {
    const { driver } = await readReport(store.open(id, { durability: 'memory' }));
    const pod = (await query.podNames()).find((name) => driver.includes(name));
    expect(pod).toBeDefined();
    return pod;
  });
}

/** Resolves once the pod has gone. */
export async function evict({ namespace }: TestQuery, name: string) {
  const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  // As in `kubectl drain`: the budget's count of healthy pods may be a moment behind.
  await eventually(() =>
    run('kubectl', ['create', '--raw', path, '-f-'], JSON.stringify(eviction)),
  );
  await eventually(async () => expect(await get(`pod ${name} -n ${namespace}`)).toBeUndefined());
}

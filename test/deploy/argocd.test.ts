// Runs the health check on statuses that the operator writes. Argo CD's Lua is 5.1, as is Redis's.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { snapshotStatusOf } from '../../operator/decide/snapshot.ts';
import { OUTAGE, REBUILD, REF, Simulation } from '../operator/simulation.ts';
import { startRedis } from '../support/redis.ts';

const { data } = parse(readFileSync('deploy/argocd/health.yaml', 'utf8'));

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

/** Argo CD opens few of Lua's libraries, unless it is told to. */
async function healthOf(kind: string, { metadata, status }) {
  const script = `
    local obj, encode = cjson.decode(ARGV[1]), cjson.encode
    local string, math, cjson, redis
    return encode((function() ${data[`resource.customizations.health.weir.dev_${kind}`]} end)())`;
  const object = JSON.stringify({ kind, metadata, status });
  const health = JSON.parse(await redis.client.eval(script, 0, object));
  return `${health.status} (${health.message})`;
}

const problem = (kind, reason) => ({ kind, reason, message: 'the cause' });
const converged = (query) => (query.converge(), query);
const end = (query, state) => converged(converged(query.report({ state })).rollOut());
const resume = (query) => ((query.metadata.annotations['weir.dev/resume'] = '1'), query);

test.for([
  [
    'is unseen',
    () => ({ metadata: { generation: 1 }, status: { observedGeneration: -1 } }),
    'Progressing (Waiting',
  ],
  ['starts', () => converged(new Simulation()), 'Progressing (Starting'],
  ['runs', (query) => query, 'Healthy (Running'],
  ['has an unseen change', (query) => query.edit({ timeZone: 'CET' }), 'Progressing (Waiting'],
  [
    'is being changed',
    (query) => converged(query.edit({ timeZone: 'CET' })),
    'Progressing (Upgrading',
  ],
  [
    'is being rebuilt',
    (query) => converged(converged(query.edit({})).report({ rebuild: REBUILD })),
    'Progressing (Rebuilding: Rebuilding totals: 25%',
  ],
  [
    'had a change refused',
    (query) => converged(query.report({ refusal: problem('invalid', 'ChangeRefused') })),
    'Degraded (ChangeRefused: the cause)',
  ],
  [
    'fails',
    (query) => converged(query.report({ problem: problem('permanent', 'RowFailed') })),
    'Degraded (RowFailed',
  ],
  [
    'waits for its store',
    (query) => converged(Object.assign(query, { checkpoint: OUTAGE })),
    'Progressing (StoreUnavailable',
  ],
  ['is stopping', (query) => converged(query.edit({ suspend: true })), 'Progressing (Stopping'],
  [
    'is suspended',
    (query) => end(converged(query.edit({ suspend: true })), 'stopped'),
    'Suspended (Suspended',
  ],
  ['has completed', (query) => end(query, 'completed'), 'Healthy (Completed'],
  ['has an unseen resume', (query) => resume(end(query, 'completed')), 'Progressing (Waiting'],
  [
    'was resumed',
    (query) =>
      converged(
        converged(resume(end(query, 'completed')))
          .rollOut()
          .report(),
      ),
    'Healthy (Running',
  ],
])('Argo CD sees the health of a query that %s', async ([, story, expected]) => {
  expect(await healthOf('StreamingQuery', story(Simulation.running()))).toContain(expected);
});

test.for([
  [{ kind: 'bound', checkpoint: REF }, 'Progressing'],
  [{ kind: 'taken', taken: { takenAt: '2026-01-01T00:00:00Z', batches: 1, bytes: 1 } }, 'Healthy'],
  [{ kind: 'lost' }, 'Degraded'],
])('Argo CD sees the health of a snapshot that is %j', async ([observed, expected]) => {
  const snapshot = { metadata: { generation: 1 }, status: snapshotStatusOf({}, observed, 1, 0) };
  expect(await healthOf('QuerySnapshot', snapshot)).toContain(expected);
});

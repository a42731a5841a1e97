// A query's status, pods and size while its driver reports a rebuild.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Kubectl } from '../../cli/cluster/kubectl.ts';
import { ClusterClient } from '../../cli/manage/cluster-client.ts';
import { figuresOf } from '../support/load.ts';
import { REBUILD, Simulation } from './simulation.ts';

const REBUILDING = 'Upgrading Reconciling Rebuilding';

function rebuilding(query = Simulation.running(), more = {}) {
  query.edit({ migrations: [{ id: 'again', step: 'totals', rebuild: true }] }).converge();
  query.rollOut().report({ rebuild: REBUILD, ...more });
  query.converge();
  return query;
}

/** Reconciles every 5 s with this report, and gives the number of pods at the end. */
function runFor(query: Simulation, seconds: number, report: object) {
  for (let passed = 0; passed < seconds; passed += 5) {
    query.rollOut().report(report).wait(5000).converge();
  }
  return query.deployment.spec.replicas;
}

test('a query is Upgrading, and shows the progress, until the driver has switched', () => {
  const query = rebuilding();
  expect(query.summary).toBe(REBUILDING);
  expect(query.status.rebuild).toEqual({ ...REBUILD, progress: '25%, 1m30s left' });
  query.report().converge();
  expect([query.summary, query.status.rebuild]).toEqual(['Running Ready Running', undefined]);
});

test('progress is written every ten seconds, and has one Event', () => {
  const query = rebuilding();
  query.statusWrites = 0;
  for (let percent = 26; percent <= 55; percent++) {
    query.report({ rebuild: { ...REBUILD, percent } });
    query.wait(1000).converge();
  }
  expect([query.statusWrites, query.status.rebuild.percent]).toEqual([3, 55]);
  expect(query.events.filter(({ reason }) => reason === 'Rebuilding')).toHaveLength(1);
});

test('an outage is the reason while it lasts, and the phase stays', () => {
  const problem = { kind: 'transient', reason: 'SourceUnavailable', message: '' };
  expect(rebuilding(undefined, { problem }).summary).toBe(
    'Upgrading Reconciling SourceUnavailable',
  );
});

test.for([
  ['had completed', { trigger: { availableNow: true } }, { state: 'completed' }],
  ['slept', { trigger: { schedule: '0 0 1 1 *' } }, { sleep: { sinceMs: 0, untilMs: 4e12 } }],
])('a query that %s keeps its pod for a rebuild', ([, spec, before]) => {
  const query = Simulation.running(spec);
  expect(runFor(query, 10, before)).toBe(0);
  const report = { rebuild: REBUILD, sleep: before.sleep };
  expect(runFor(rebuilding(query), 60, report)).toBe(1);
  expect(query.summary).toBe(REBUILDING);
});

test('a stop pauses a rebuild, and stalls the query unless its spec asked for the stop', () => {
  const stopped = { rebuild: REBUILD, state: 'stopped', stopReason: 'a condition' };
  const [met, suspended] = [rebuilding(), rebuilding().edit({ suspend: true })];
  suspended.converge();
  for (const query of [met, suspended]) {
    expect(runFor(query, 10, stopped)).toBe(0);
    expect(query.status.rebuild.progress).toBe('25%');
  }
  expect(met.summary).toBe('Stopped Stalled RebuildUnfinished');
  expect(suspended.summary).toBe('Stopped Ready Suspended');
});

test('weir restart waits for the new pods, and not for the rebuild', async () => {
  const query = rebuilding();
  const resource = () =>
    structuredClone({ metadata: query.metadata, spec: {}, status: query.status });
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(Kubectl.prototype, 'get').mockImplementation(async () => resource());
  vi.spyOn(Kubectl.prototype, 'patch').mockImplementation(async (_kind, _name, { metadata }) => {
    Object.assign(query.metadata, metadata);
    return resource();
  });
  const poll = await new ClusterClient({}).restart('orders');
  query.converge();
  expect(await poll()).toEqual({ isDone: false, note: expect.stringContaining('New pods') });
  query.rollOut().converge();
  const note = 'orders is Upgrading: Rebuilding totals: 25%, 1m30s left';
  expect(await poll()).toEqual({ isDone: true, note });
});

test('the autoscaler adds executors for the live load, and removes none until the switch', () => {
  const autoscaling = { maxExecutors: 4, scaleDownDelay: '20s' };
  const query = rebuilding(Simulation.running({ autoscaling }));
  query.reading = figuresOf(1, 3);
  expect(runFor(query, 5, { rebuild: REBUILD })).toBe(4);
  query.reading = figuresOf(4, 0.1);
  expect(runFor(query, 120, { rebuild: REBUILD })).toBe(4);
  expect(runFor(query, 60, {})).toBe(1);
});

test('the autoscaler doubles the executors of a long rebuild, with no load to go by', () => {
  const query = rebuilding(Simulation.running({ autoscaling: { maxExecutors: 6 } }));
  const withLeft = (secondsLeft) => ({ rebuild: { ...REBUILD, secondsLeft } });
  expect(runFor(query, 115, withLeft(3600))).toBe(1);
  expect(runFor(query, 120, withLeft(3600))).toBe(2);
  expect(runFor(query, 240, withLeft(500))).toBe(2);
  expect(runFor(query, 360, withLeft(3600))).toBe(6);
});

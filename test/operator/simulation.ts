// Plays out the operator's decisions on plain data, so that a test can walk a query through its life.
import { decide } from '../../operator/decide/decide.ts';
import { isInactive } from '../../operator/decide/evictions.ts';
import { deploymentObject, podObject, queryObject } from '../../operator/kubernetes/objects.ts';
import { parseQuery } from '../../operator/query.ts';
import { executorDeployment } from '../../operator/resources/workload.ts';

export const SPEC = {
  sources: [{ name: 'ticks', rate: { rowsPerSecond: 1 } }],
  sinks: [{ name: 'out', console: {} }],
};
export const REF = { store: 'default', name: 'shop/orders', id: 'c1' };
export const OUTAGE = {
  kind: 'unavailable',
  problem: { kind: 'transient', reason: 'StoreUnavailable', message: 'it does not answer' },
};
/** As a driver reports it. It began when a simulation does. */
export const REBUILD = {
  of: ['totals'],
  startedAt: '2026-01-01T00:00:00Z',
  rowsRead: 100,
  rowsLeft: 300,
  percent: 25,
  secondsLeft: 90,
};

const IDENTITY = { namespace: 'shop', uid: 'u1', resourceVersion: '1' };
const READY = {
  phase: 'Running',
  conditions: [{ type: 'Ready', status: 'True' }],
  containerStatuses: [{}],
};

export class Simulation {
  nowMs = Date.parse('2026-01-01T00:00:00Z');
  metadata = { ...IDENTITY, name: 'orders', generation: 1, annotations: {}, finalizers: [] };
  checkpoint = { kind: 'unclaimed', store: REF.store, name: REF.name };
  defaults = { image: 'weir:1', imagePullPolicy: 'IfNotPresent', imagePullSecrets: [] };
  spec;
  status = {};
  deployment;
  foreignDeployment;
  reading;
  snapshotIn;
  head = { restores: [], hasRunnableVersion: true };
  accounts = [];
  pods = [];
  events = [];
  statusWrites = 0;

  constructor(spec = {}) {
    this.spec = { ...SPEC, ...spec };
  }

  static running(spec = {}) {
    const simulation = new Simulation(spec);
    simulation.converge();
    simulation.rollOut().report().converge();
    return simulation;
  }

  get observed() {
    const { metadata, spec, status, nowMs, checkpoint, foreignDeployment, defaults, deployment } =
      this;
    const pods = this.pods.map((pod) => podObject.parse(pod));
    return {
      ...{ nowMs, checkpoint, foreignDeployment, defaults },
      head: this.head,
      snapshotIn: this.snapshotIn,
      accounts: this.accounts,
      reading: this.reading,
      query: parseQuery(queryObject.parse({ metadata, spec, status })),
      deployment: deploymentObject.optional().parse(deployment),
      pods: pods.filter((pod) => !isInactive(pod, nowMs)),
      inactivePods: pods.filter((pod) => isInactive(pod, nowMs)),
    };
  }

  /** The phase, the kstatus condition that is true, and its reason. */
  get summary() {
    const holding = this.status.conditions.slice(0, 3).filter(({ status }) => status === 'True');
    return [this.status.phase, ...holding.flatMap(({ type, reason }) => [type, reason])].join(' ');
  }

  get podSpec() {
    return this.deployment.spec.template.spec;
  }

  /** Reconciles until nothing is left to do at once, and lists what was done. */
  converge(): string[] {
    const done = [];
    for (let round = 0; round < 10; round++) {
      const { actions, status, events = [] } = decide(this.observed);
      if (actions.length === 0 && !status) return done;
      for (const action of actions) this.#act(action);
      done.push(...actions.map(({ kind }) => kind));
      this.events.push(...events);
      if (status) this.status = JSON.parse(JSON.stringify(status));
      if (status) this.statusWrites++;
    }
    throw new Error(`the operator does not come to rest: ${done}`);
  }

  edit(change: object) {
    this.spec = JSON.parse(JSON.stringify({ ...this.spec, ...change }));
    this.metadata.generation++;
    return this;
  }

  delete() {
    this.metadata.deletionTimestamp ??= new Date(this.nowMs).toISOString();
    return this.edit({});
  }

  wait(ms: number) {
    this.nowMs += ms;
    return this;
  }

  /** As the driver does, about what it was last asked. */
  report(more = {}) {
    const { revision, executors } = this.checkpoint.desired;
    this.checkpoint.report = { revision, executors, state: 'running', driver: 'pod-0', ...more };
    return this;
  }

  addPod(status: object = READY) {
    const metadata = { ...IDENTITY, ...this.deployment.spec.template.metadata };
    this.pods.push({ metadata: { ...metadata, name: `pod-${this.pods.length}` }, status });
    return this;
  }

  /** As Kubernetes does when all goes well. */
  rollOut() {
    this.pods = [];
    while (this.pods.length < (this.deployment?.spec.replicas ?? 0)) this.addPod();
    return this;
  }

  #act(action) {
    const { kind, template, replicas, desired } = action;
    if (kind === 'addFinalizer') this.metadata.finalizers = ['weir.dev/stop'];
    if (kind === 'removeFinalizer') this.metadata.finalizers = [];
    if (kind === 'claim') this.checkpoint = { kind: 'claimed', ref: REF, storeDigest: 's1' };
    if (kind === 'writeDesired') this.checkpoint.desired = desired;
    if (kind === 'scale') this.deployment.spec.replicas = replicas;
    if (kind === 'killPods') this.pods = [];
    if (kind === 'forceDeletePods') {
      const names = action.pods.map(({ metadata }) => metadata.name);
      this.pods = this.pods.filter(({ metadata }) => !names.includes(metadata.name));
    }
    if (kind === 'deleteDeployment') this.deployment = this.foreignDeployment = undefined;
    if (kind !== 'deploy') return;
    if (!this.status.checkpoint) throw new Error('pods came before the checkpoint was in status');
    this.deployment = executorDeployment(this.observed.query, template, replicas);
    Object.assign(this.deployment.metadata, IDENTITY);
  }
}

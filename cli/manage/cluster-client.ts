// Manages a query on a cluster: it edits resources, as kubectl could, and polls their status.
import { isDeepStrictEqual } from 'node:util';
import type { Condition, QueryStatus } from '../../crds/status.ts';
import { API_VERSION } from '../../crds/streaming-query.ts';
import { newRestoreRequest } from '../../engine/checkpoint/restore.ts';
import { WeirError } from '../../engine/errors.ts';
import { RESTART_ANNOTATION, RESUME_ANNOTATION } from '../../operator/query.ts';
import { type ClusterFlags, Kubectl } from '../cluster/kubectl.ts';
import {
  type ClusterQuery,
  clusterQuery,
  findSnapshot,
  getQuery,
  lacksOperator,
  QUERIES,
  SNAPSHOTS,
} from '../cluster/queries.ts';
import { refused } from '../errors.ts';
import { formatAge } from '../output.ts';
import {
  adviceFor,
  deleteInCheckpoint,
  done,
  noteOf,
  type Poll,
  type QueryClient,
  type QuerySummary,
  shownStatus,
  type StopOptions,
  undoneIfRefused,
} from './client.ts';

/** The Stalled reasons which mean that a request was refused, and the query is unchanged. */
const REFUSALS = ['ChangeRefused', 'InvalidSpec', 'SnapshotNotFound', 'NameReserved'];

export class ClusterClient implements QueryClient {
  readonly #flags: ClusterFlags;
  readonly #kubectl: Kubectl;

  constructor(flags: ClusterFlags) {
    this.#flags = flags;
    this.#kubectl = new Kubectl(flags);
  }

  async list(): Promise<QuerySummary[]> {
    const queries = await this.#kubectl.list(QUERIES, clusterQuery);
    return queries.map((await lacksOperator(this.#kubectl)) ? staleSummaryOf : summaryOf);
  }

  async status(name: string): Promise<QuerySummary> {
    const query = await getQuery(this.#kubectl, name);
    return (await lacksOperator(this.#kubectl)) ? staleSummaryOf(query) : summaryOf(query);
  }

  async stop(name: string, manner: StopOptions): Promise<Poll> {
    const stop = manner.mode && { stop: manner };
    return this.#untilReady(await this.#patch(name, { spec: { suspend: true, ...stop } }));
  }

  async resume(name: string): Promise<Poll> {
    const value = new Date().toISOString();
    const metadata = { annotations: { [RESUME_ANNOTATION]: value } };
    const query = await this.#patch(name, { metadata, spec: { suspend: null } });
    const poll = this.#untilReady(query, ({ observedResume }) => observedResume === value);
    return async () => {
      const progress = await poll();
      if (!progress.isDone || (await this.status(name)).phase !== 'Stopped') return progress;
      const message = `${progress.note} again. Clear that condition of stop.when, and resume it`;
      throw new WeirError('permanent', 'StoppedAgain', message);
    };
  }

  async restart(name: string): Promise<Poll> {
    const metadata = { annotations: { [RESTART_ANNOTATION]: new Date().toISOString() } };
    const query = await this.#patch(name, { metadata });
    return this.#untilReady(query, ({ podSettings }) => podSettings !== query.status.podSettings);
  }

  async takeSnapshot(name: string, snapshot: string): Promise<Poll> {
    await getQuery(this.#kubectl, name);
    const type = { apiVersion: API_VERSION, kind: 'QuerySnapshot' };
    await this.#kubectl.create({ ...type, metadata: { name: snapshot }, spec: { query: name } });
    return async () => {
      const found = await findSnapshot(this.#kubectl, snapshot);
      if (!found) throw new WeirError('permanent', 'NotFound', `snapshot ${snapshot} was deleted`);
      const ready = readiness(found.status.conditions);
      const isDone = ready?.status === 'True';
      const waiting = ready?.message ?? 'waiting for the operator';
      return { isDone, note: isDone ? `snapshot ${snapshot} taken` : waiting };
    };
  }

  async deleteSnapshot(name: string, snapshot: string): Promise<Poll> {
    const found = await findSnapshot(this.#kubectl, snapshot);
    if (!found) return deleteInCheckpoint(name, snapshot, this.#flags);
    if (found.spec.query !== name)
      throw refused(`snapshot ${snapshot} is of the query ${found.spec.query}, not of ${name}`);
    await this.#kubectl.delete(SNAPSHOTS, snapshot);
    return async () => {
      const isDone = (await findSnapshot(this.#kubectl, snapshot)) === undefined;
      return { isDone, note: isDone ? `snapshot ${snapshot} deleted` : 'waiting for the operator' };
    };
  }

  async restore(name: string, snapshot: string): Promise<Poll> {
    const { restoreFrom: earlier } = (await getQuery(this.#kubectl, name)).spec;
    const restoreFrom = newRestoreRequest(snapshot, Date.now());
    const query = await this.#patch(name, { spec: { restoreFrom } });
    if (query.spec.suspend) return done(`${name} is suspended, and is restored when it is resumed`);
    const poll = undoneIfRefused(this.#untilReady(query), () =>
      this.#patch(name, { spec: { restoreFrom: earlier ? { id: null, ...earlier } : null } }),
    );
    return async () => {
      const progress = await poll();
      if (!progress.isDone) return progress;
      const { spec, status } = await getQuery(this.#kubectl, name);
      const isAsked = isDeepStrictEqual(spec.restoreFrom, restoreFrom);
      if (isAsked || status.restores?.id === restoreFrom.id) return progress;
      const message = `another change to ${name} replaced spec.restoreFrom before the restore was done. If a GitOps tool syncs it, ask for the restore in its manifest`;
      throw new WeirError('permanent', 'RestoreWithdrawn', message);
    };
  }

  async #patch(name: string, patch: object): Promise<ClusterQuery> {
    await getQuery(this.#kubectl, name);
    return clusterQuery.parse(await this.#kubectl.patch(QUERIES, name, patch));
  }

  /**
   * Polls until the status has observed the edit (its generation, and `isObserved`) and is Ready, or
   * lacks only a rebuild. That may take hours, and comes after a restore and a rollout.
   */
  #untilReady(
    { metadata }: ClusterQuery,
    isObserved: (status: QueryStatus) => boolean = () => true,
  ): Poll {
    return async () => {
      const query = await getQuery(this.#kubectl, metadata.name);
      const { observedGeneration = -1, conditions } = query.status;
      if (observedGeneration < metadata.generation || !isObserved(query.status))
        return { isDone: false, note: 'waiting for the operator' };
      const ready = readiness(conditions);
      const note = noteOf(metadata.name, summaryOf(query));
      if (ready?.status === 'True') return { isDone: true, note };
      return { isDone: ready?.reason === 'Rebuilding', note: `${note}: ${ready?.message}` };
    };
  }
}

/** Returns the Ready condition. Throws if the resource is Stalled. */
function readiness(conditions: readonly Condition[] = []): Condition | undefined {
  const stalled = conditions.find(({ type, status }) => type === 'Stalled' && status === 'True');
  if (!stalled) return conditions.find(({ type }) => type === 'Ready');
  const kind = REFUSALS.includes(stalled.reason) ? 'invalid' : 'permanent';
  throw new WeirError(kind, stalled.reason, stalled.message);
}

function staleSummaryOf(query: ClusterQuery): QuerySummary {
  const { phase, updatedAt } = query.status;
  const last = updatedAt ? `it said ${phase} ${formatAge(updatedAt)} ago` : 'it was never written';
  const message = `No operator is running, so the status is frozen: ${last}`;
  return { ...summaryOf(query), phase: 'Unknown', message, advice: [] };
}

function summaryOf({ metadata: { name }, spec, status }: ClusterQuery): QuerySummary {
  const { phase = 'Pending', conditions } = status;
  const ready = conditions?.find(({ type }) => type === 'Ready');
  const missing = conditions?.find(({ reason }) => reason === 'MissingInput');
  // A rebuild's progress has a field of its own.
  const isNormal = ready?.status === 'True' || ready?.reason === 'Rebuilding';
  const message = (isNormal && phase !== 'Sleeping' ? missing : ready)?.message;
  return { name, phase, message, ...shownStatus.parse(status), advice: adviceFor(status, spec) };
}

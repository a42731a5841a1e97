// Carries out a decision. Every write is safe to repeat, so a failure just ends the reconcile.
import { randomUUID } from 'node:crypto';
import type { QueryStatus } from '../crds/status.ts';
import { API_VERSION, GROUP } from '../crds/streaming-query.ts';
import { messageOf } from '../engine/errors.ts';
import type { Context } from './context.ts';
import { CONFLICT, NOT_FOUND, unless } from './kubernetes/api.ts';
import { pathOf } from './kubernetes/objects.ts';
import { FINALIZER, type Query } from './query.ts';
import { deploymentName } from './resources/identity.ts';
import type { Template } from './resources/template.ts';
import { disruptionBudget, executorDeployment, storeSecret } from './resources/workload.ts';
import type { Action, QueryEvent } from './world.ts';

const QUERY_TYPE = { apiVersion: API_VERSION, kind: 'StreamingQuery' };
const MAX_EVENT_LENGTH = 1024;

export async function act(context: Context, query: Query, action: Action): Promise<unknown> {
  const { api, checkpoints } = context;
  const { namespace, finalizers } = query.metadata;
  switch (action.kind) {
    case 'addFinalizer':
      return setFinalizers(context, query, [...finalizers, FINALIZER]);
    case 'removeFinalizer':
      return setFinalizers(
        context,
        query,
        finalizers.filter((name) => name !== FINALIZER),
      );
    case 'claim':
      return checkpoints.claim(query, action.checkpoint);
    case 'desire':
      return checkpoints.desire(query, action.ref, action.desired);
    case 'release':
      return checkpoints.release(query, action.ref);
    case 'deleteCheckpoint':
      return checkpoints.delete(query, action.ref);
    case 'deploy':
      return deploy(context, query, action.template, action.replicas);
    case 'scale':
      return scale(context, query, action.replicas);
    case 'deleteDeployment': {
      const options = { preconditions: { uid: action.uid }, propagationPolicy: 'Background' };
      return unless([NOT_FOUND, CONFLICT], api.delete(deploymentPath(query), options));
    }
    case 'killPods': {
      const paths = action.pods.map(({ metadata }) => pathOf('pods', namespace, metadata.name));
      const kill = (path: string): Promise<unknown> => api.delete(path, { gracePeriodSeconds: 1 });
      return Promise.all(paths.map((path) => unless([NOT_FOUND], kill(path))));
    }
  }
}

/** Fails with a conflict if the query has changed since the status was decided. */
export async function writeStatus(
  { api, caches }: Context,
  { metadata: { name, namespace, resourceVersion } }: Query,
  status: QueryStatus,
): Promise<void> {
  const path = `${pathOf('streamingqueries', namespace, name)}/status`;
  const metadata = { name, namespace, resourceVersion };
  caches.queries.refresh(await api.apply(path, { ...QUERY_TYPE, metadata, status }));
}

/** Never fails: a namespace that is being deleted refuses Events. */
export async function record(context: Context, query: Query, event: QueryEvent): Promise<void> {
  const { name, namespace, uid } = query.metadata;
  const { type, reason, message } = event;
  context.log(type === 'Warning' ? 'warn' : 'info', message, { namespace, query: name, reason });
  const now = new Date().toISOString();
  try {
    await context.api.create(pathOf('events', namespace), {
      metadata: { name: `${name}.${randomUUID()}` },
      involvedObject: { ...QUERY_TYPE, name, namespace, uid },
      ...event,
      message: message.slice(0, MAX_EVENT_LENGTH),
      source: { component: `${GROUP}/operator` },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    });
  } catch (error) {
    context.log('warn', 'an Event was refused', {
      namespace,
      query: name,
      error: messageOf(error),
    });
  }
}

async function setFinalizers(context: Context, query: Query, finalizers: string[]): Promise<void> {
  const { name, namespace, resourceVersion } = query.metadata;
  const path = pathOf('streamingqueries', namespace, name);
  const written = await context.api.merge(path, { metadata: { finalizers, resourceVersion } });
  context.caches.queries.refresh(written);
}

async function deploy(
  { api, caches, checkpoints }: Context,
  query: Query,
  template: Template,
  replicas: number,
): Promise<void> {
  const { namespace } = query.metadata;
  const secret = storeSecret(query, template, checkpoints.urlOf(query, template.checkpoint));
  const budget = disruptionBudget(query);
  await unless([CONFLICT], api.create(pathOf('secrets', namespace), secret));
  await unless([CONFLICT], api.create(pathOf('poddisruptionbudgets', namespace), budget));
  const deployment = executorDeployment(query, template, replicas);
  caches.deployments.refresh(await api.apply(deploymentPath(query), deployment));
}

// Not by apply, which would need the whole template, and would bring back a deleted Deployment.
async function scale({ api, caches }: Context, query: Query, replicas: number): Promise<void> {
  caches.deployments.refresh(await api.merge(deploymentPath(query), { spec: { replicas } }));
}

function deploymentPath(query: Query): string {
  return pathOf('deployments', query.metadata.namespace, deploymentName(query));
}

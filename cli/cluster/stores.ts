// Finds a cluster's checkpoint stores, with no more than the user's own rights, and reaches them.
import { parse } from 'yaml';
import { z } from 'zod';
import { GROUP } from '../../crds/streaming-query.ts';
import { withStore } from '../../engine/checkpoint/open.ts';
import type { CheckpointStore } from '../../engine/checkpoint/store.ts';
import { WeirError } from '../../engine/errors.ts';
import { parseRedisUrl } from '../../engine/redis/url.ts';
import type { Kubectl } from './kubectl.ts';
import type { ClusterQuery } from './queries.ts';

const OPERATOR_LABELS = 'app.kubernetes.io/name=weir,app.kubernetes.io/component=operator';
const SERVICE_HOST = /^([a-z\d-]+)\.([a-z\d-]+)\.svc(\.|$)/i;

const holder = z.object({
  metadata: z.object({ name: z.string(), namespace: z.string(), creationTimestamp: z.string() }),
  data: z.record(z.string(), z.string()).default({}),
});
const holders = z.object({ items: z.array(holder) });

const config = z.object({
  stores: z.array(z.object({ name: z.string(), url: z.string().optional() })),
});

const mountedSecret = z.object({
  name: z.string(),
  items: z.tuple([z.object({ key: z.string(), path: z.string() })]),
});
const volume = z.object({
  projected: z.object({ sources: z.array(z.object({ secret: mountedSecret.optional() })) }),
});
const operator = z.object({
  spec: z.object({
    template: z.object({ spec: z.object({ volumes: z.tuple([volume], z.unknown()) }) }),
  }),
});

export interface StoreAddress {
  readonly name: string;
  readonly url: string;
}

/** The query's own Secret has it, once the query has had pods. */
export async function storeUrlOf(kubectl: Kubectl, query: ClusterQuery): Promise<string> {
  const selector = `--selector=${GROUP}/query-uid=${query.metadata.uid}`;
  const newest = holders
    .parse(await kubectl.list('secrets', selector))
    .items.toSorted((a, b) =>
      a.metadata.creationTimestamp < b.metadata.creationTimestamp ? -1 : 1,
    )
    .at(-1);
  if (newest?.data.url) return decoded(newest.data.url);
  const wanted = query.status.checkpoint?.store;
  const store = (await listStores(kubectl)).find(({ name }) => name === wanted);
  if (store) return store.url;
  throw new WeirError('permanent', 'NotFound', `no operator has a store named ${wanted}`);
}

/** From the operator's configuration, and the Secrets that are mounted beside it. */
export async function listStores(
  kubectl: Kubectl,
  scope = ['--all-namespaces'],
): Promise<StoreAddress[]> {
  const { items } = holders.parse(
    await kubectl.list('configmaps', `--selector=${OPERATOR_LABELS}`, ...scope),
  );
  if (items.length === 0) {
    const message =
      "Weir's operator was not found. Name its namespace with -n, or use --checkpoint";
    throw new WeirError('invalid', 'NotFound', message);
  }
  const stores = items.map(async ({ metadata, data }) => {
    const beside = kubectl.in(metadata.namespace);
    const { spec } = operator.parse(await beside.get('deployments', metadata.name));
    const mounted = spec.template.spec.volumes[0].projected.sources.flatMap((s) => s.secret ?? []);
    const addresses = config.parse(parse(data['config.yaml'] ?? '')).stores.map(async (store) => {
      const own = mounted.find(({ items: [{ path }] }) => path === `stores/${store.name}`);
      const secret = own && holder.optional().parse(await beside.get('secrets', own.name));
      const value = decoded(secret?.data[own?.items[0].key ?? ''] ?? '');
      const url = store.url?.replace('://', `://:${encodeURIComponent(value)}@`) ?? value.trim();
      return { name: store.name, url };
    });
    return Promise.all(addresses);
  });
  return (await Promise.all(stores)).flat();
}

/** A Service of the cluster is reached through a port-forward, and any other address directly. */
export async function withClusterStore<T>(
  kubectl: Kubectl,
  url: string,
  work: (store: CheckpointStore) => Promise<T>,
): Promise<T> {
  const { topology, endpoints, tls, options } = parseRedisUrl(url);
  const [{ host, port } = { host: '', port: 0 }] = endpoints;
  const [, service, namespace] = (topology === 'standalone' && SERVICE_HOST.exec(host)) || [];
  if (!service || !namespace) return withStore(url, work);
  const tunnel = await kubectl.in(namespace).forward(`service/${service}`, port);
  const local = url.replace(
    /^(?<start>[^?]*@|[^/]*\/\/)[^/?]*/,
    `$<start>127.0.0.1:${tunnel.port}`,
  );
  const named = `${local}${local.includes('?') ? '&' : '?'}servername=${host}`;
  try {
    return await withStore(tls && !options.servername ? named : local, work);
  } finally {
    tunnel.close();
  }
}

function decoded(base64: string): string {
  return Buffer.from(base64, 'base64').toString();
}

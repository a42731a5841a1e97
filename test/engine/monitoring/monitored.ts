// Monitors for queries that run in the test's process.
import { onTestFinished } from 'vitest';
import { writeDesired } from '../../../engine/checkpoint/control.ts';
import { startMonitor } from '../../../engine/monitoring/server.ts';
import { serve } from '../../../engine/runtime/serve.ts';
import { at, fileSource, Recording, specOf, TestQuery } from '../../support/query.ts';

export const VIEWS = {
  name: 'views',
  sql: 'SELECT window_start, page, count(*) AS n FROM tumble(clicks, ts, INTERVAL 1 MINUTE) GROUP BY ALL',
};

/** Counts clicks as they come, and skips bad ones. */
export const clicksSpec = (more = {}) =>
  specOf(
    [fileSource('clicks', 'page VARCHAR, ts TIMESTAMP', '0s', { onBadRecord: 'skip' })],
    [VIEWS],
    'update',
    { trigger: {}, ...more },
  );

export async function monitor(options = {}) {
  const started = await startMonitor({
    namespace: 'shop',
    query: 'page-views',
    host: '127.0.0.1',
    port: 0,
    isReady: () => true,
    ...options,
  });
  let closing;
  const close = () => (closing ??= started.close());
  onTestFinished(close);
  const address = `127.0.0.1:${started.port}`;
  const url = `http://${address}`;
  const text = async () => (await fetch(`${url}/metrics`)).text();
  return {
    ...started,
    close,
    address,
    url,
    text,
    status: async () => (await fetch(`${url}/status.json`)).json(),
    /** Each series, named without `weir_` and the labels that all of them have. */
    async series() {
      const lines = (await text()).matchAll(/^weir_(\w+)\{(.*)\} (\S+)$/gm);
      return Object.fromEntries(
        [...lines].map(([, name, labels, value]) => {
          const own = labels.split(',').filter((label) => !/^(namespace|query)=/.test(label));
          return [
            own.length > 0 ? `${name}{${own.join().replaceAll('"', '')}}` : name,
            Number(value),
          ];
        }),
      );
    },
  };
}

/** A query that has counted three clicks, and whose spec now asks for a rebuild. */
export async function editedClicks(options = {}) {
  const query = new TestQuery(clicksSpec({ trigger: { availableNow: true } }), options);
  await query.feed({ clicks: [0, 1, 2].map((second) => ({ page: 'a', ts: at(second) })) });
  query.spec = clicksSpec({ migrations: [{ id: 'again', step: 'views', rebuild: true }] });
  return query;
}

/** Starts a query that has a rebuild to do, and holds back the commit of its switch until `release`. */
export function startUntilSwitch(query: TestQuery, observer) {
  let release, onHeld;
  const released = new Promise((resolve) => (release = resolve));
  const held = new Promise((resolve) => (onHeld = resolve));
  const wrapStore = (store) => {
    const open = store.open.bind(store);
    store.open = (...args) => {
      const checkpoint = open(...args);
      const commit = checkpoint.commit.bind(checkpoint);
      checkpoint.commit = async (lease, parent, head) => {
        if (JSON.parse(head.record).migrations.length > 0) {
          onHeld();
          await released;
        }
        return commit(lease, parent, head);
      };
      return checkpoint;
    };
    return store;
  };
  query.start({ observer, wrapStore });
  onTestFinished(() => release());
  return { held, release };
}

/** Asks for the query's present spec, as the operator does. */
export function apply(query: TestQuery, revision: string) {
  return query.withStore(async (store) => {
    const checkpoint = store.open(await store.findOrCreate(query.name), { durability: 'memory' });
    await writeDesired(checkpoint, { revision, spec: query.spec, stop: false, executors: 1 });
  });
}

/** An executor as a pod runs it, with its monitor. */
export async function startPod(query: TestQuery, host: string, overrides = {}) {
  const watching = await monitor({
    findDriver: () => query.withCheckpoint((checkpoint) => checkpoint.leaseHolder()),
  });
  const { environment } = new Recording(query, { observer: watching.observer, ...overrides });
  const leaving = new AbortController();
  const done = query.withStore(async (store) =>
    serve({
      store,
      checkpointId: await store.find(query.name),
      environment,
      host,
      leave: leaving.signal,
      mayDrive: true,
    }),
  );
  const leave = () => {
    leaving.abort();
    return done;
  };
  onTestFinished(leave);
  return { ...watching, leave };
}

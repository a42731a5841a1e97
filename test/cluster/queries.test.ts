// Queries under the chart as it installs by default, with a second store to break.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openStore } from '../../engine/checkpoint/open.ts';
import { keyIn } from '../../engine/redis/namespaces.ts';
import { Counter } from './support/counter.ts';
import { driverOf, evict } from './support/driver.ts';
import { readFlights } from './support/flights.ts';
import { apply, eventually, freshNamespace, get, kubectl, list } from './support/kubectl.ts';
import { startPostgresForPods } from './support/postgres.ts';
import { TestQuery, TRICKLE } from './support/query.ts';
import { connectToRedis, install, SYSTEM } from './support/release.ts';
import { startSpareStore } from './support/spare-store.ts';

let redis, store, spare;

beforeAll(async () => {
  spare = await startSpareStore();
  await install({ stores: [spare.values] });
  redis = await connectToRedis();
  store = await openStore(redis.url);
});

afterAll(async () => {
  await store?.close();
  redis?.close();
  await kubectl('delete sq --all --all-namespaces --timeout=3m');
});

const counterIn = async (prefix: string) => new Counter(redis.client, await freshNamespace(prefix));
const queryIn = async (prefix: string) => new TestQuery(await freshNamespace(prefix), 'query');

describe.concurrent('a query', () => {
  test('stays exact while it is scaled, and its driver is evicted and killed', async () => {
    const query = await (await counterIn('scale')).apply();
    query.keepFeeding();
    await query.runs({ executors: 1 });
    await evict(query, await driverOf(query, store));
    await query.advances();

    await kubectl(`scale ${query.ref} --replicas=3`);
    await query.runs({ executors: 3 });
    await query.advances();
    await evict(query, await driverOf(query, store));
    await query.advances();
    await kubectl(`delete pod ${await driverOf(query, store)} -n ${query.namespace} --force`);
    await query.advances();

    await kubectl(`scale ${query.ref} --replicas=2`);
    await query.runs({ executors: 2 });
    await query.isExact();
    await query.delete();
  });

  test('over real flights is exact after losing its pod and the operator, and a suspension', async () => {
    const { flights, hours } = await readFlights(40_000);
    const query = await queryIn('flights');
    const [input, output] = ['in', 'out'].map((name) => keyIn(query.namespace, name));
    async function feed(quarter: number) {
      const part = flights.slice(quarter * 10_000, (quarter + 1) * 10_000);
      const entries = part.map((flight) => ['xadd', input, '*', ...Object.entries(flight).flat()]);
      await redis.client.pipeline(entries).exec();
    }
    const written = () => redis.client.xlen(output);
    const passes = (rows) => eventually(async () => expect(await written()).toBeGreaterThan(rows));
    await query.apply({
      sources: [
        {
          name: 'flights',
          redis: { streams: ['in'] },
          schema: 'date TIMESTAMP, origin VARCHAR, delay INTEGER',
          watermark: { column: 'date' },
          maxRowsPerTrigger: 2500,
        },
      ],
      steps: [
        {
          name: 'delays',
          sql: `SELECT window_start, origin, count(*) AS flights,
                  sum(delay) AS total_delay, max(delay) AS worst_delay
                FROM tumble(flights, date, INTERVAL 1 HOUR) GROUP BY ALL`,
        },
      ],
      sinks: [{ name: 'out', redis: { stream: 'out' } }],
      trigger: { processingTime: '300ms' },
    });

    await feed(0);
    await passes(0);
    await feed(1);
    await kubectl(`delete pods -n ${query.namespace} --all --grace-period=1`);
    await kubectl(`delete pods -n ${SYSTEM} -l app.kubernetes.io/component=operator`);
    const before = await written();
    await feed(2);
    await passes(before);
    await query.patch({ suspend: true });
    await query.reaches({ phase: 'Stopped', executors: 0, Ready: { reason: 'Suspended' } });
    await eventually(async () => expect(await query.pods()).toEqual([]));
    await feed(3);
    expect(await written()).toBeLessThan(hours.length);
    await query.patch({ suspend: false });
    await query.runs({ watermark: { time: expect.stringMatching(/^2001-01/), heldBy: 'flights' } });

    await passes(hours.length - 1);
    const entries = await redis.client.xrange(output, '-', '+');
    expect(entries.map(([, fields]) => fields.join()).sort()).toEqual(
      hours.map((hour) => Object.entries(hour).flat().join()).sort(),
    );
    expect((await query.events()).map(({ reason }) => reason)).toEqual(
      expect.arrayContaining(['Starting', 'Running', 'Suspended']),
    );
    await query.delete();
  });

  test('is applied again after each kind of deletion, and gives each row once', async () => {
    const query = await (await counterIn('again')).apply();
    query.keepFeeding();
    const { checkpoint } = await query.runs();
    const rival = new TestQuery(query.namespace, 'rival');
    await rival.apply({ ...TRICKLE, checkpoint: { name: checkpoint.name, onDelete: 'delete' } });
    await rival.stalls('CheckpointInUse', { phase: 'Failed' });
    await rival.delete();

    await query.delete('--cascade=foreground');
    expect(await list(`deployments,pods,secrets,pdb -n ${query.namespace}`)).toEqual([]);
    await query.apply({ checkpoint: { onDelete: 'delete' } });
    await query.runs({ checkpoint });
    await query.isExact();

    await query.delete();
    await redis.client.del(query.key('out'));
    await query.apply();
    expect((await query.runs()).checkpoint.id).not.toBe(checkpoint.id);
    await query.isExact();
    expect(await redis.client.keys(`*${checkpoint.id}*`)).toEqual([]);
    await query.delete();
  });

  test('runs on in its old pod while a change cannot start or is refused', async () => {
    const query = await (await counterIn('stall')).apply();
    await query.runs();
    const pods = await query.podNames();
    const changes = {
      ImagePullFailed: { image: 'weir:Not A Tag' },
      Unschedulable: { resources: { requests: { cpu: 4096 } } },
      PodsRefused: { podTemplate: { spec: { nodeSelector: { 'not a label': 'x' } } } },
      InvalidSpec: { steps: [{ name: 'totals', sql: 'SELECT nothing FROM input' }] },
    };
    for (const [reason, change] of Object.entries(changes)) {
      await query.apply(change);
      await query.stalls(reason, { phase: 'Running' });
      await query.advances();
    }
    await query.apply({ trigger: { processingTime: '500ms' } });
    await query.runs({ Stalled: { status: 'False' } });
    await eventually(async () => expect(await query.podNames()).toEqual(pods));
    await query.isExact();
    await query.delete();
  });

  test('that is mended with a rebuild corrects its Postgres table while input flows', async ({
    onTestFinished,
  }) => {
    const postgres = await startPostgresForPods();
    onTestFinished(postgres.stop);
    const query = await counterIn('rebuild');
    const metadata = { name: 'postgres', namespace: query.namespace };
    await apply({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { url: postgres.url } });
    const urlFrom = { secretKeyRef: { name: 'postgres', key: 'url' } };
    const sinks = [
      ...query.sinks,
      { name: 'mirror', postgres: { urlFrom, table: 'totals', keyBy: ['k'] } },
    ];
    const table = () => postgres.query('SELECT seen::text, total::text FROM totals ORDER BY k');

    // It has four keys too many, and leaves out a third of the rows.
    const sql =
      'SELECT n % 20 AS k, count(*) AS seen, sum(n) AS total FROM input WHERE n % 3 > 0 GROUP BY k';
    await query.apply({ sinks, steps: [{ name: 'totals', sql }] });
    query.keepFeeding();
    await query.runs();
    await eventually(async () => expect(await table()).toHaveLength(20));
    const pods = await query.podNames();

    await query.apply({ sinks, migrations: [{ id: 'mended', step: 'totals', rebuild: true }] });
    const firstReady = await query.runs();
    expect(firstReady.storedPlan.migrations).toMatchObject([{ id: 'mended' }]);
    expect(firstReady.lastUpgrade).toBeDefined();
    expect(firstReady.rebuild).toBeUndefined();
    expect(await kubectl(`get ${query.ref}`)).toMatch(/KEEPING-UP +REBUILD +AGE/);

    await query.isExact();
    await eventually(async () => expect(await table()).toEqual(query.totals));
    expect(await query.podNames()).toEqual(pods);
    await query.delete();
  });

  test('shows a flushed store and an outage, and is deleted in spite of them', async () => {
    const namespace = await freshNamespace('outage');
    const checkpoint = { store: spare.values.name, onDelete: 'delete' };
    const spec = { ...TRICKLE, checkpoint, stop: { timeout: '2s' } };
    const flushed = await new TestQuery(namespace, 'flushed').apply(spec);
    const before = await flushed.runs();
    await spare.flush();
    await flushed.stalls('CheckpointMissing', { phase: 'Failed', checkpoint: before.checkpoint });
    await eventually(async () => expect(await flushed.pods()).toEqual([]));
    await flushed.delete();

    const query = await new TestQuery(namespace, 'cut-off').apply(spec);
    const { id } = (await query.runs()).checkpoint;
    await spare.stop();
    await query.reaches({ Ready: { status: 'False', reason: 'StoreUnavailable' } });
    await query.delete();
    await eventually(async () => {
      expect(await query.pods()).toEqual([]);
      const event = (await query.events()).find(({ reason }) => reason === 'LeftBehind');
      expect(event.message).toContain(`checkpoint ${namespace}/cut-off (id ${id})`);
    });
  });

  test('is seldom written to while it is busy, and never while it is idle', async () => {
    const query = await (await counterIn('quiet')).apply({ trigger: { processingTime: '100ms' } });
    query.keepFeeding();
    const first = await query.runs({ lastBatch: {} });
    const next = await eventually(async () => {
      const status = await query.runs();
      expect(status.lastBatch.id).toBeGreaterThan(first.lastBatch.id);
      return status;
    });
    expect(Date.parse(next.updatedAt) - Date.parse(first.updatedAt)).toBeGreaterThanOrEqual(10_000);
    expect(next.Ready.lastTransitionTime).toBe(first.Ready.lastTransitionTime);

    await query.isExact();
    const versions = async () =>
      (await list(`sq,deployments,secrets -n ${query.namespace}`)).map(
        ({ metadata }) => metadata.resourceVersion,
      );
    let last = { versions: await versions(), sinceMs: Date.now() };
    await eventually(async () => {
      const now = await versions();
      if (`${now}` !== `${last.versions}`) last = { versions: now, sinceMs: Date.now() };
      expect(Date.now() - last.sinceMs, 'time without a write').toBeGreaterThan(16_000);
    });
    await query.delete();
  });

  test('whose code always throws is not ready until mended code commits', async () => {
    const query = await queryIn('throws');
    const running = (body: string) => {
      const code = `export function onRow(row, ctx) { ${body}; }`;
      const process = { from: 'ticks', keyBy: ['value'], schema: 'value BIGINT', code };
      return query.apply({ ...TRICKLE, steps: [{ name: 'fragile', process }] });
    };
    await running("throw new Error('out of luck')");
    const message = expect.stringMatching(/fragile.*out of luck/s);
    await query.reaches({ phase: 'Failed', Ready: { status: 'False', message } });
    const table = () => kubectl(`get ${query.ref}`);
    expect(await table()).toMatch(/PHASE +READY +REASON.*\nquery +Failed +False +RowFailed /);

    await running('ctx.emit({ value: row.value })');
    await kubectl(`wait ${query.ref} --for=condition=Ready --timeout=3m`);
    expect(await table()).toMatch(/EXECUTORS +BATCH.*\nquery +Running +True +Running +1 /);
    await query.runs({ lastBatch: {} });
    await query.delete();
  });

  test('reads its Secret and volume, completes, and goes with its namespace', async () => {
    const query = await queryIn('doomed');
    const { namespace } = query;
    const metadata = { name: 'given', namespace };
    const url = redis.url.replace(/@.*/, `@weir-redis.${SYSTEM}.svc:6379`);
    await apply(
      { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { url } },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'a.json': '{"n":1}\n{"n":2}\n' } },
    );
    const urlFrom = { secretKeyRef: { name: 'given', key: 'url' } };
    await query.apply({
      sources: [{ name: 'rows', file: { path: '/input' }, schema: 'n INTEGER' }],
      sinks: [{ name: 'out', redis: { urlFrom, stream: namespace } }],
      trigger: { availableNow: true },
      podTemplate: {
        spec: {
          volumes: [{ name: 'input', configMap: { name: 'given' } }],
          containers: [{ volumeMounts: [{ name: 'input', mountPath: '/input' }] }],
        },
      },
    });
    await query.reaches({ phase: 'Completed', executors: 0, Ready: { status: 'True' } });
    expect(await redis.client.xlen(namespace)).toBe(2);

    await query.patch({ trigger: { availableNow: null } });
    await query.runs();
    const [pod] = await query.podNames();
    const metrics = `get --raw /api/v1/namespaces/${namespace}/pods/${pod}:8080/proxy/metrics`;
    expect(await kubectl(metrics)).toContain('weir_');
    expect(await redis.client.xlen(namespace)).toBe(2);

    await kubectl(`delete namespace ${namespace} --timeout=3m`);
    expect(await get(`namespace ${namespace}`)).toBeUndefined();
  });

  test("leaves somebody else's Deployment of the same name alone", async () => {
    const query = await queryIn('taken');
    const name = `query-executor -n ${query.namespace}`;
    await kubectl(`create deployment ${name} --image=theirs --replicas=0`);
    await query.apply(TRICKLE);
    await query.stalls('NameTaken');
    await query.delete();
    expect((await get(`deployment ${name}`)).metadata.generation).toBe(1);
  });

  test('is explained by kubectl', async () => {
    // This also renews kubectl's cached list of resources, which `explain` would not.
    expect(await kubectl('api-resources --api-group=weir.dev')).toMatch(/ qs [^]* sq /);
    expect(await kubectl('explain sq.spec.stop.timeout')).toContain('Default: 5m');
    expect(await kubectl('explain qs.spec')).toMatch(/query\s+<string> -required-\s+The Streaming/);
  });

  test.for([
    ['set exactly one of', { sinks: [{ name: 'out' }] }],
    ['spec.trigger.processingTime', { trigger: { processingTime: '10' } }],
    ['unknown field "spec.executor"', { executor: 2 }],
  ])('is refused by the API server with "%s"', async ([message, change]) => {
    const refusal = new TestQuery('default', 'refused').apply({ ...TRICKLE, ...change });
    await expect(refusal).rejects.toThrow(message);
  });
});

// A busy query's life, through the weir command.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { keyIn } from '../../engine/redis/namespaces.ts';
import { jsonLines, manifestOf, weir } from '../support/weir.ts';
import { Counter } from './support/counter.ts';
import { eventually, freshNamespace, get, kubectl } from './support/kubectl.ts';
import { TestQuery } from './support/query.ts';
import { connectToRedis, install, SYSTEM } from './support/release.ts';

let redis;
beforeAll(async () => {
  await install();
  redis = await connectToRedis();
});
afterAll(() => redis?.close());

const commandIn = (namespace: string) => async (words: string) => {
  const { code, stdout, stderr } = await weir([...words.split(' '), '-n', namespace]);
  expect(code, stderr).toBe(0);
  return stdout;
};

test('a busy query is changed, restored, drained and deleted, and its output stays exact', async () => {
  const query = new TestQuery(await freshNamespace('life'), 'totals');
  const { namespace } = query;
  const [input, output] = ['in', 'out'].map((name) => keyIn(namespace, name));
  const command = commandIn(namespace);
  const specWith = (columns: string, more = {}) => ({
    sources: [{ name: 'input', redis: { streams: ['in'] }, schema: 'n BIGINT' }],
    steps: [{ name: 'totals', sql: `SELECT ${columns} FROM input GROUP BY ALL` }],
    sinks: [
      { name: 'copy', from: 'input', redis: { stream: 'out' } },
      { name: 'sums', outputMode: 'update', console: {} },
    ],
    trigger: { processingTime: '250ms' },
    checkpoint: { onDelete: 'delete' },
    ...more,
  });
  const advances = async () => {
    const before = await redis.client.xlen(output);
    await eventually(async () => expect(await redis.client.xlen(output)).toBeGreaterThan(before));
  };

  let fed = 0;
  const feeding = setInterval(() => redis.client.xadd(input, '*', 'n', fed++), 20);
  onTestFinished(() => clearInterval(feeding));
  const COUNTS = 'n % 4 AS k, count(*) AS seen';
  await (await query.apply(specWith(COUNTS))).runs();
  const pods = await query.podNames();
  await advances();

  const top = { id: 'top', step: 'totals', reset: ['top'] };
  await (await query.apply({ ...specWith(`${COUNTS}, max(n) AS top`), migrations: [top] })).runs();
  const rekeyed = specWith(`${COUNTS}, max(n) AS top, n >= 0 AS late`);
  const folder = mkdtempSync(join(tmpdir(), 'weir-life-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'query.json'), JSON.stringify(manifestOf(rekeyed, query.name)));
  expect(await weir(['plan', join(folder, 'query.json'), '-n', namespace])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('migrations:'),
  });
  await (await query.apply(rekeyed)).stalls('ChangeRefused', { phase: 'Running' });
  await advances();

  const migrations = [{ id: 'late', step: 'totals', set: { late: 'false' } }];
  const { lastUpgrade } = await (await query.apply({ ...rekeyed, migrations })).runs();
  const stateIn = async (flags = '') =>
    jsonLines(await command(`state totals totals -o json${flags}`));
  const seenIn = (rows) => rows.reduce((sum, { seen }) => sum + seen, 0);
  const rewoundTo = seenIn(await stateIn(` --snapshot ${lastUpgrade.snapshot}`));
  await advances();
  expect(await weir(['restore', 'totals', 'typo', '-n', namespace])).toMatchObject({ code: 2 });
  expect((await query.get()).spec.restoreFrom).toBeUndefined();
  await command(`restore totals ${lastUpgrade.snapshot}`);
  expect(await query.podNames()).toEqual(pods);

  clearInterval(feeding);
  await redis.client.ping();
  expect(await command('stop totals --mode drain')).toBe('totals is Stopped (suspended)\n');
  expect(await query.pods()).toEqual([]);

  // Each row once up to the restore, and then once more from the snapshot on.
  const copied = (await redis.client.xrange(output, '-', '+')).map(([, [, n]]) => Number(n));
  const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
  const restoredAt = copied.length - (fed - rewoundTo);
  expect(restoredAt).toBeGreaterThan(rewoundTo);
  expect(copied).toEqual([...range(0, restoredAt), ...range(rewoundTo, fed)]);

  await command('snapshot totals final');
  const rows = await stateIn(' --snapshot final');
  expect([seenIn(rows), seenIn(rows.filter(({ late }) => !late))]).toEqual([fed, rewoundTo]);
  expect(Math.max(...rows.map(({ top }) => top))).toBe(fed - 1);
  await command('snapshot totals final --delete');
  const listed = JSON.parse(await command('snapshot totals --list -o json'));
  expect(listed.map(({ origin }) => origin)).toEqual(['change', 'change', 'change']);

  expect(await command('resume totals')).toBe('totals is Running\n');
  const { checkpoint } = await query.status();
  const { stdout } = await weir(['checkpoints', 'list', '-o', 'json']);
  const usedBy = `the query ${namespace}/totals`;
  expect(JSON.parse(stdout)).toContainEqual(expect.objectContaining({ ...checkpoint, usedBy }));
  await query.delete();
  expect(await redis.client.keys(`*${checkpoint.id}*`)).toEqual([]);
  expect((await redis.client.keys(`*${namespace}:*`)).sort()).toEqual([input, output]);
  expect(await kubectl(`get weir -n ${namespace} -o name`)).toBe('');
});

test('a snapshot starts a second query, whose migration outlives the operator and the driver, and all goes with the namespace', async () => {
  const namespace = await freshNamespace('second');
  const command = commandIn(namespace);
  const first = await new Counter(redis.client, namespace, 'first').apply();
  const { checkpoint } = await first.runs();
  await first.isExact();
  expect(await command('status first')).toContain('Running');
  await command('snapshot first base');

  const pods = await first.podNames();
  await command('restart first');
  await eventually(async () => expect(await first.podNames()).not.toContain(pods[0]));
  await first.isExact();

  const { sources, steps } = (await first.get()).spec;
  const sinks = [{ name: 'sums', outputMode: 'update', console: {} }];
  const second = new TestQuery(namespace, 'second');
  const spec = {
    sources,
    steps,
    sinks,
    restoreFrom: { snapshot: 'base' },
    checkpoint: { leaseTtl: '2s' },
  };
  await (await second.apply(spec)).runs();
  const seen = async () =>
    jsonLines(await command('state second totals -o json')).reduce((sum, row) => sum + row.seen, 0);
  await eventually(async () => expect(await seen()).toBe(200));

  await second.patch({ migrations: [{ id: 'double', step: 'totals', set: { seen: 'seen * 2' } }] });
  await Promise.all([
    kubectl(`delete pods -n ${SYSTEM} -l app.kubernetes.io/component=operator --grace-period=1`),
    kubectl(`delete pods -n ${namespace} -l weir.dev/query=second --grace-period=1`),
  ]);
  await second.runs();
  expect(await seen()).toBe(400);

  await kubectl(`delete namespace ${namespace} --timeout=3m`);
  expect(await get(`namespace ${namespace}`)).toBeUndefined();
  await commandIn(SYSTEM)(`checkpoints delete ${checkpoint.name} --force`);
  expect(await commandIn(SYSTEM)('checkpoints list')).not.toContain(checkpoint.name);
});

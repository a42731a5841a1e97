// The built `weir run`, from Kafka to Kafka and to Postgres, killed at seeded moments.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../engine/connectors/pieces.ts';
import { range } from '../engine/connectors/sink-contract.ts';
import { startPostgres } from '../support/postgres.ts';
import { useKafka } from './broker.ts';

const SEED = Number(process.env.SEED ?? 1);
const KILLS = 5;
const EVENTS = 5000;
const weir = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const kafka = useKafka();
let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

/**
 * Each round adds input, starts the query, and kills it soon after `written` has grown, which is
 * while it delivers. A last run finishes the work.
 */
async function runThroughKills(spec, feed, written) {
  const folder = temporaryFolder();

  function start(more = {}) {
    const query = {
      apiVersion: 'weir.dev/v1alpha1',
      kind: 'StreamingQuery',
      metadata: { name: 'killed' },
      spec: { ...spec, ...more, checkpoint: { leaseTtl: '2s' } },
    };
    writeFileSync(join(folder, 'query.yaml'), JSON.stringify(query));
    const child = spawn(process.execPath, [weir, 'run', 'query.yaml'], { cwd: folder });
    onTestFinished(() => void child.kill('SIGKILL'));
    const outcome = Promise.all([once(child, 'exit'), text(child.stderr)]);
    return { child, ended: outcome.then(([[code, signal], errors]) => ({ code, signal, errors })) };
  }

  const delaysMs = fc.sample(fc.noBias(fc.nat(250)), { seed: SEED, numRuns: KILLS });
  for (const [round, delayMs] of delaysMs.entries()) {
    await feed(range((EVENTS / KILLS) * round, (EVENTS / KILLS) * (round + 1)));
    const before = await written();
    const { child, ended } = start();
    while ((await written()) === before && child.exitCode === null) await sleep(50);
    await sleep(delayMs);
    child.kill('SIGKILL');
    expect(await ended).toEqual({ code: null, signal: 'SIGKILL', errors: expect.any(String) });
  }
  const last = await start({ trigger: { availableNow: true } }).ended;
  expect(last).toEqual({ code: 0, signal: null, errors: expect.any(String) });
}

/** A source, and what adds events to it, each time after aborted ones that must never be seen. */
async function events(unusual = {}) {
  const topic = await kafka.create({ partitions: 3 });
  const recordOf = (id) => {
    const key = `k${id % 7}`;
    return { key, value: unusual[id] ?? JSON.stringify({ id, key }) };
  };
  async function feed(ids) {
    for (const end of ['abort', 'commit']) {
      await kafka.produce(topic, ids.map(recordOf), { transaction: topic });
      await kafka.java(end, { transaction: topic });
    }
  }
  const address = { brokers: kafka.brokers(), topics: [topic] };
  return { feed, source: { name: 'events', kafka: address, maxRowsPerTrigger: 300 } };
}

const KEYS = range(0, 7).map((k) => `k${k}`);
const idsOf = (key) => range(0, EVENTS).filter((id) => `k${id % 7}` === key);

test(`Kafka to Kafka loses and repeats nothing, and keeps each key's order (seed ${SEED})`, async () => {
  const [copies, counts] = [await kafka.create({ partitions: 2 }), await kafka.create()];
  const to = (topic) => ({ brokers: kafka.brokers(), topic, keyBy: ['key'] });
  const { source, feed } = await events();
  const spec = {
    sources: [{ ...source, schema: 'id INTEGER, key VARCHAR' }],
    steps: [{ name: 'totals', sql: 'SELECT key, count(*) AS n FROM events GROUP BY key' }],
    sinks: [
      { name: 'copies', from: 'events', kafka: to(copies) },
      { name: 'counts', from: 'totals', outputMode: 'update', kafka: to(counts) },
    ],
  };
  await runThroughKills(spec, feed, async () => `${await kafka.java('ends', { topic: copies })}`);

  const [copied, counted] = [await kafka.consume(copies), await kafka.consume(counts)];
  const valuesOf = (records, key) =>
    records.filter((r) => r.key === key).map((r) => JSON.parse(r.value));
  expect(copied).toHaveLength(EVENTS);
  for (const key of KEYS) {
    expect(valuesOf(copied, key).map(({ id }) => id)).toEqual(idsOf(key));
    const running = valuesOf(counted, key).map(({ n }) => n);
    expect(running).toEqual([...new Set(running)].sort((a, b) => a - b));
    expect(running.at(-1)).toBe(idsOf(key).length);
  }
});

test(`Kafka to Postgres does too, with a dead letter for each bad row (seed ${SEED})`, async () => {
  await postgres.query(
    "CREATE TABLE names AS SELECT 'k' || k AS key, k FROM generate_series(0, 6) k",
  );
  const bad = {
    100: '{"id":',
    200: '{"id":"x","key":"k4"}',
    300: '{"id":300,"key":"k6","note":"\\u0000"}',
  };
  const { source, feed } = await events(bad);
  const { url } = postgres;
  await postgres.query('CREATE TABLE copies (id int)');
  const spec = {
    sources: [{ ...source, schema: 'id VARCHAR, key VARCHAR, note VARCHAR' }],
    tables: [{ name: 'names', postgres: { url, sql: 'SELECT * FROM names' } }],
    steps: [
      {
        name: 'typed',
        sql: 'SELECT CAST(id AS INTEGER) AS id, k, note FROM events JOIN names USING (key)',
      },
      { name: 'totals', sql: 'SELECT k, sum(id) AS total FROM typed GROUP BY k' },
    ],
    sinks: [
      { name: 'copies', from: 'typed', postgres: { url, table: 'copies' } },
      {
        name: 'sums',
        from: 'totals',
        outputMode: 'update',
        postgres: { url, table: 'sums', keyBy: ['k'] },
      },
    ],
    deadLetters: { postgres: { url, table: 'dead' } },
  };
  await runThroughKills(
    spec,
    feed,
    async () => (await postgres.query('SELECT FROM copies')).length,
  );

  const copies = await postgres.query('SELECT id FROM copies ORDER BY id');
  expect(copies.map(({ id }) => id)).toEqual(range(0, EVENTS).filter((id) => !(id in bad)));
  const totalOf = (key) =>
    idsOf(key).reduce((sum, id) => sum + (id === 100 || id === 200 ? 0 : id), 0);
  expect(await postgres.query('SELECT total::int FROM sums ORDER BY k')).toEqual(
    KEYS.map((key) => ({ total: totalOf(key) })),
  );
  expect(await postgres.query('SELECT origin, reason FROM dead ORDER BY origin')).toEqual([
    { origin: 'copies', reason: 'rejected' },
    { origin: 'events', reason: 'malformed' },
    { origin: 'typed', reason: 'error' },
  ]);
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sorted, TestQuery } from '../../support/query.ts';
import { startRedis } from '../../support/redis.ts';
import { oneShot, randomBatches, SCHEMA } from '../../engine/operators/oracle.ts';
import { specWith } from '../../engine/migration/changes.ts';

const TYPES = ['INTEGER', 'BIGINT', 'DECIMAL(24, 2)'];
const MEASURES = [
  'count(*)',
  'sum(n)',
  'avg(id)',
  'min(n)',
  'count(DISTINCT n)',
  'list(id ORDER BY id)',
];
const KEYS = ['k', 'n', 'id % 3'];

const rotated = (items, by) => items.map((_, index) => items[(index + by) % items.length]);
const without = (items, at) => (items.length > 1 ? items.toSpliced(at % items.length, 1) : items);

const CHANGES = {
  rename: ({ version }) => ({ version: version + 1 }),
  reorder: ({ keys, measures }, by) => ({
    keys: rotated(keys, by),
    measures: rotated(measures, by),
  }),
  widen: ({ type }) => ({ type: Math.min(type + 1, TYPES.length - 1) }),
  dropKey: ({ keys }, at) => ({ keys: without(keys, at) }),
  dropMeasure: ({ measures }, at) => ({ measures: without(measures, at) }),
  grow: ({ seconds }, by) => ({ seconds: seconds * (2 + (by % 2)) }),
};

const change = fc.tuple(fc.constantFrom(...Object.keys(CHANGES)), fc.nat(5));
const historyOf = (runs) =>
  fc.record({
    isWindowed: fc.boolean(),
    measures: fc.shuffledSubarray(MEASURES, { minLength: 1, maxLength: 3 }),
    edits: fc.array(fc.array(change, { minLength: 1, maxLength: 5, size: 'max' }), {
      minLength: runs - 1,
      maxLength: runs - 1,
    }),
  });

/** What one case's step is in each run. */
function versionsOf({ edits, ...first }, number) {
  const versions = [{ ...first, number, version: 0, keys: KEYS, type: 0, seconds: 5 }];
  const edit = (step, [name, by]) => ({ ...step, ...CHANGES[name](step, by) });
  for (const changes of edits) versions.push(changes.reduce(edit, versions.at(-1)));
  return versions;
}

const nameOf = ({ number, version }) => `case${number}_${version}`;

function columnsOf({ keys, measures, version }) {
  return [...keys, ...measures].map((sql) => `${sql} AS "${sql} ${version}"`).join(', ');
}

function stepOf(step) {
  const { number, isWindowed, type, seconds } = step;
  const select = `SELECT ${number} AS number, ${columnsOf(step)}`;
  return isWindowed
    ? `${select}, window_start FROM tumble(_typed${type}, ts, INTERVAL ${seconds} SECOND) GROUP BY ALL`
    : { sql: `${select} FROM _typed${type} GROUP BY ALL`, mode: 'complete' };
}

// Every case is a step of one query, since starting a query costs far more than a step does.
function specFor(cases, run) {
  const steps = Object.fromEntries([
    ...TYPES.map((type, index) => [`_typed${index}`, `SELECT * REPLACE (n::${type} AS n) FROM a`]),
    ...cases.map((versions) => [nameOf(versions[run]), stepOf(versions[run])]),
  ]);
  const migrations = cases
    .map((versions) => [nameOf(versions[run]), nameOf(versions[run - 1] ?? versions[run])])
    .filter(([step, renamedFrom]) => step !== renamedFrom)
    .map(([step, renamedFrom]) => ({ id: step, step, renamedFrom }));
  // No window closes before the last run, so those that grow lack nothing.
  for (const step of cases.map((versions) => versions[run]).filter(({ isWindowed }) => isWindowed))
    migrations.push({ id: `${nameOf(step)} ${run}`, step: nameOf(step), keep: ['window_start'] });
  const stop = { flush: run === cases[0].length - 1 };
  return specWith(steps, { mode: 'append', delay: '1h', schema: SCHEMA, migrations, stop });
}

// `runs` has the number of executors in each run. The spec changes between runs.
test.for([
  { count: 60, runs: [1, 1] },
  { count: 4, runs: [1, 3, 2] },
])(
  'after accepted changes, each of $count steps gives what its last SQL gives over all input, on $runs executors',
  { timeout: 300_000 },
  async ({ count, runs }, { onTestFinished }) => {
    const redis = await startRedis({ config: { appendonly: 'no' } });
    onTestFinished(() => redis.stop());
    const cases = fc
      .sample(historyOf(runs.length), { seed: count, numRuns: count })
      .map(versionsOf);
    const batches = randomBatches(5, ['a'], runs.length);
    const query = new TestQuery({}, { redisUrl: redis.url });
    let rows;
    for (const [run, executors] of runs.entries()) {
      query.spec = specFor(cases, run);
      rows = await query.feed(batches[run], { executors });
    }

    const selects = cases.map((versions) => {
      const last = versions.at(-1);
      const start = `moment(-1740787200 + (1740787200 + t) // ${last.seconds} * ${last.seconds})`;
      const window = last.isWindowed ? `, ${start} AS window_start` : '';
      const select = `SELECT ${last.number} AS number, ${columnsOf(last)}${window} FROM a GROUP BY ALL`;
      return `SELECT to_json(each) AS row FROM (${select}) AS each`;
    });
    const expected = (await oneShot(batches, selects.join(' UNION ALL '))).map(({ row }) => row);
    for (const [number, versions] of cases.entries()) {
      const ofCase = (all) => sorted(all.filter((row) => row.number === number));
      // A complete result is written by the last batch, and again by the flush.
      const times = versions[0].isWindowed ? [expected] : [expected, expected];
      expect(ofCase(rows), JSON.stringify(versions)).toEqual(ofCase(times.flat()));
    }
  },
);

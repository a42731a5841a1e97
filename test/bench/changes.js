// What a change costs a running query: how long one that rewrites no state holds output up, and how
// a rewrite's time grows with the keys. Prints Markdown.
import { availableParallelism, cpus } from 'node:os';
import { withPod } from './pod.js';

const CHANGES = 5;
const BATCHES_BETWEEN = 4;
const KEYS = Number(process.argv[2] ?? 100_000);

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

function specOf({ rate, maxRowsPerTrigger, trigger = {} }, sql, migrations = []) {
  return {
    sources: [{ name: 'x', rate, maxRowsPerTrigger }],
    steps: [{ name: 'totals', sql }],
    sinks: [{ name: 'out', console: {}, outputMode: 'update' }],
    migrations,
    trigger,
  };
}

/** A change's delay is the gap between commits that it falls in, less the usual gap. */
function measureDelay(load) {
  const sql = (least) =>
    `SELECT value % 1000 AS key, count(*) AS n FROM x WHERE value >= ${least} GROUP BY ALL`;
  return withPod(specOf(load, sql(0)), async ({ apply, timeOf, events }) => {
    const [usualMs, switchingMs] = [[], []];
    let [wanted, running] = [sql(0), undefined];
    events.on('plan', (text) => (running = text));
    for (let batch = 0; batch < BATCHES_BETWEEN; batch++) await timeOf('batch');
    let lastMs = performance.now();
    const nextGapMs = async () => -lastMs + (lastMs = await timeOf('batch'));
    for (let change = 1; change <= CHANGES; change++) {
      for (let batch = 0; batch < BATCHES_BETWEEN; batch++) usualMs.push(await nextGapMs());
      const applied = apply(specOf(load, (wanted = sql(change))));
      const gapsMs = [];
      while (running !== wanted) gapsMs.push(await nextGapMs());
      // The switch may have been committed by itself, ahead of the new version's first batch.
      switchingMs.push(Math.max(...gapsMs, await nextGapMs()));
      await applied;
    }
    const gapMs = median(usualMs);
    return { gapMs, delays: switchingMs.map((each) => Math.max(0, each / gapMs - 1)) };
  });
}

const totals = (keys, measures) =>
  `SELECT ${keys}, ${measures} FROM x GROUP BY ALL HAVING count(*) < 0`;
const BOTH_KEYS = "'key ' || (value // 2) AS pair, value % 2 AS side";
const REWRITES = {
  'Add an aggregate': totals(BOTH_KEYS, 'sum(value) AS total, avg(value) AS mean'),
  'Drop a key': totals("'key ' || (value // 2) AS pair", 'sum(value) AS total, avg(value) AS mean'),
};

/** From the start of each rewrite to its commit. */
function measureRewrites(keys) {
  const rate = { rowsPerSecond: 10_000_000, limit: keys };
  const first = specOf({ rate }, totals(BOTH_KEYS, 'sum(value) AS total'));
  return withPod(first, async ({ apply, timeOf }) => {
    await timeOf('batch', ({ steps }) => steps[0].stateRows === keys);
    const timesMs = [];
    for (const sql of Object.values(REWRITES)) {
      const [startMs, endMs] = await Promise.all([
        timeOf('log', (message) => message.startsWith('rewriting')),
        timeOf('plan', (text) => text === sql),
        apply(specOf({ rate }, sql, [{ id: 'mean', step: 'totals', reset: ['mean'] }])),
      ]);
      timesMs.push(endMs - startMs);
    }
    return timesMs;
  });
}

const LOADS = {
  'A trigger of 250 ms, 100,000 rows/s': {
    rate: { rowsPerSecond: 100_000 },
    trigger: { processingTime: '250ms' },
  },
  'No trigger, a backlog, 2,000,000 rows a batch': {
    rate: { rowsPerSecond: 1_000_000_000 },
    maxRowsPerTrigger: 2_000_000,
  },
};

console.log(
  `On ${availableParallelism()} cores of ${cpus()[0].model}, one executor, a checkpoint in a folder.\n`,
);
console.log('| A change that rewrites no state, under | Batch | Median delay | Longest delay |');
console.log('|---|--:|--:|--:|');
for (const [name, load] of Object.entries(LOADS)) {
  const { gapMs, delays } = await measureDelay(load);
  const [usual, longest] = [median(delays), Math.max(...delays)].map(
    (each) => `${each.toFixed(1)} batches`,
  );
  console.log(`| ${name} | ${gapMs.toFixed(0)} ms | ${usual} | ${longest} |`);
}

const [small, large] = [await measureRewrites(KEYS), await measureRewrites(10 * KEYS)];
console.log(
  `\n| Rewrite | ${KEYS.toLocaleString('en')} keys | ${(10 * KEYS).toLocaleString('en')} keys | Ratio |`,
);
console.log('|---|--:|--:|--:|');
for (const [index, name] of Object.keys(REWRITES).entries()) {
  const [few, many] = [small[index], large[index]];
  console.log(
    `| ${name} | ${few.toFixed(0)} ms | ${many.toFixed(0)} ms | ${(many / few).toFixed(1)} |`,
  );
}

// Weir, Spark, Flink and one-shot DuckDB on the same data, in one run. docs/performance.md has the method.
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Database } from '../../../dist/engine/sql/database.js';
import { digest, generate, workplace } from './data.js';
import { duckdb, flink, median, spark, weir } from './engines.js';

const { values: flags } = parseArgs({
  options: {
    rows: { type: 'string', default: '10000000' },
    rounds: { type: 'string', default: '3' },
    batches: { type: 'string', default: '40' },
    'no-peers': { type: 'boolean', default: false },
  },
});
const engines = {
  Weir: weir,
  DuckDB: duckdb,
  ...(!flags['no-peers'] && { Spark: spark, Flink: flink }),
};
const FIGURES = {
  seconds: 'Reference query, seconds',
  peakMib: 'Peak memory, MiB',
  smallBatchMs: 'A batch of 100 rows, ms',
  launchSeconds: 'Launch to the end of a one-file job, seconds',
};

const root = mkdtempSync(join(tmpdir(), 'weir-bench-'));
const database = await Database.open();
try {
  const connection = await database.connect();
  const inputs = {
    full: await generate(connection, join(root, 'full'), 10, Number(flags.rows) / 10),
    small: await generate(connection, join(root, 'small'), Number(flags.batches), 100),
    tiny: await generate(connection, join(root, 'tiny'), 1, 100),
  };
  const results = Object.fromEntries(Object.keys(engines).map((name) => [name, []]));
  let [places, answer] = [0, undefined];
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [name, run] of Object.entries(engines)) {
      const folders = {};
      results[name].push(
        await run(
          (kind) => (folders[kind] = workplace(join(root, `run-${++places}`), inputs[kind])),
        ),
      );
      const own = await digest(connection, folders.full);
      if (own !== (answer ??= own)) throw new Error(`${name} gave ${own}, but Weir gave ${answer}`);
    }
  }
  console.log(
    `${availableParallelism()} cores of ${cpus()[0].model}. All engines agree on ${answer.split(',')[0]}.\n`,
  );
  console.log(table(results));
} finally {
  await database.close();
  rmSync(root, { recursive: true, force: true });
}

/** Each cell has the median, the range over the rounds, and the ratio to Weir. */
function table(results) {
  const shown = (value) => Number(value.toPrecision(3));
  const cell = (name, figure) => {
    const values = results[name].map((result) => result[figure]);
    if (values[0] === undefined) return '';
    const ratio = median(values) / median(results.Weir.map((result) => result[figure]));
    const range =
      values.length > 1 ? ` (${shown(Math.min(...values))} to ${shown(Math.max(...values))})` : '';
    return `${shown(median(values))}${range}${name === 'Weir' ? '' : `, ${ratio.toPrecision(2)}×`}`;
  };
  const names = Object.keys(results);
  const rows = Object.entries(FIGURES).map(([figure, label]) => [
    label,
    ...names.map((name) => cell(name, figure)),
  ]);
  return [['', ...names], ['---', ...names.map(() => '---')], ...rows]
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n');
}

// Runs the reference query on each engine. Each function gives its figures, and leaves its output in
// the folder that `place('full')` makes.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { SCHEMA } from './data.js';

const here = (name) => join(import.meta.dirname, name);

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** The later half, when a virtual machine has warmed up. */
const settled = (batchesMs) => median(batchesMs.slice(batchesMs.length / 2));

export async function weir(place) {
  const run = async (folder) => {
    const spec = {
      sources: [
        {
          name: 'bids',
          file: { path: 'in', maxFilesPerTrigger: 1 },
          schema: SCHEMA,
          watermark: { column: 'ts', delay: '1s' },
        },
      ],
      steps: [
        {
          name: 'totals',
          sql: 'SELECT window_start, auction, count(*) AS bids, max(price) AS top FROM tumble(bids, ts, INTERVAL 10 SECOND) GROUP BY ALL',
        },
      ],
      sinks: [{ name: 'out', file: { path: 'out' } }],
      trigger: { availableNow: true },
    };
    writeFileSync(
      join(folder, 'query.json'),
      JSON.stringify({
        apiVersion: 'weir.dev/v1alpha1',
        kind: 'StreamingQuery',
        metadata: { name: 'bids' },
        spec,
      }),
    );
    const measured = await measure(
      process.execPath,
      [resolve('dist/cli/main.js'), 'run', 'query.json', '--progress', 'progress.jsonl'],
      { cwd: folder },
    );
    const lines = readFileSync(join(folder, 'progress.jsonl'), 'utf8').trim().split('\n');
    return {
      ...measured,
      batchesMs: lines.map((line) => JSON.parse(line).durationMs.triggerExecution),
    };
  };
  const [tiny, full, small] = [
    await run(place('tiny')),
    await run(place('full')),
    await run(place('small')),
  ];
  return {
    seconds: full.seconds,
    peakMib: full.peakMib,
    smallBatchMs: settled(small.batchesMs),
    launchSeconds: tiny.seconds,
  };
}

export async function duckdb(place) {
  const { reports, peakMib } = await measure(process.execPath, [here('duckdb.js'), place('full')]);
  return { seconds: reports[0].seconds, peakMib };
}

export async function spark(place) {
  const { reports, ...figures } = await peer('spark', ['pyspark=4.1.2', 'python=3.12'], place, [
    'small',
  ]);
  return { ...figures, smallBatchMs: settled(reports.at(-1).batchesMs) };
}

export function flink(place) {
  return peer('flink', ['apache-flink=2.1.0', 'setuptools<80'], place, []);
}

/** A peer's start-up is left out: its process is warm, and the time of a one-file job is taken off. */
async function peer(name, packages, place, more) {
  const prefix = resolve('.tools', name);
  if (!existsSync(prefix)) {
    execFileSync(
      'micromamba',
      ['create', '-qy', '--override-channels', '-c', 'conda-forge', '-p', prefix, ...packages],
      { stdio: 'inherit' },
    );
  }
  const env = {
    ...process.env,
    PATH: `${prefix}/bin:${process.env.PATH}`,
    SPARK_LOCAL_IP: '127.0.0.1',
  };
  const folders = ['tiny', 'tiny', 'full', ...more].map(place);
  const { reports, peakMib } = await measure(
    `${prefix}/bin/python`,
    [here(`${name}.py`), ...folders],
    { env, cwd: folders[0] },
  );
  return {
    seconds: reports[2].seconds - reports[1].seconds,
    peakMib,
    launchSeconds: reports[0].afterSeconds,
    reports,
  };
}

async function measure(program, args, options = {}) {
  const startMs = performance.now();
  const elapsed = () => (performance.now() - startMs) / 1000;
  const child = spawn(program, args, {
    ...options,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const reports = [];
  let [errors, peakMib] = ['', 0];
  createInterface(child.stdout).on(
    'line',
    (line) =>
      line.startsWith('{') && reports.push({ ...JSON.parse(line), afterSeconds: elapsed() }),
  );
  child.stderr.on('data', (text) => (errors = `${errors}${text}`.slice(-4000)));
  const sampler = setInterval(
    async () => (peakMib = Math.max(await residentMib(child.pid), peakMib)),
    400,
  );
  const [code] = await once(child, 'close');
  clearInterval(sampler);
  if (code !== 0) throw new Error(`${program} ended with ${code}:\n${errors}`);
  return { seconds: elapsed(), reports, peakMib };
}

async function residentMib(group) {
  const { stdout } = await promisify(execFile)('ps', ['-A', '-o', 'pgid=,rss=']);
  const sizes = stdout
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/).map(Number));
  return sizes.reduce((sum, [pgid, kib]) => sum + (pgid === group ? kib / 1024 : 0), 0);
}

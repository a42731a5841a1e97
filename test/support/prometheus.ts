// A real Prometheus for tests, on a free loopback port with a folder of its own, and its promtool.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findProgram } from './programs.ts';
import { freePort } from './redis.ts';

/** `host:port`, alone or with the labels that service discovery would give it. */
type Target = string | { readonly address: string; readonly labels: Record<string, string> };

export interface PrometheusOptions {
  readonly targets?: readonly Target[];
  /** Default: 250. */
  readonly scrapeIntervalMs?: number;
}

export interface Sample {
  readonly labels: Record<string, string>;
  readonly value: number;
}

export interface TestPrometheus {
  readonly url: string;
  /** An instant query, which throws if Prometheus refuses it. Scraping begins some 5 s after the start. */
  query(promql: string): Promise<Sample[]>;
  /** Ends it, and removes its data. */
  stop(): Promise<void>;
}

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

export function findPrometheus(): Promise<string> {
  return findProgram('prometheus', { conda: 'prometheus', apt: 'prometheus', brew: 'prometheus' });
}

/** Runs promtool with `input` on its standard input. */
export async function promtool(
  parameters: readonly string[],
  input = '',
): Promise<{ code: number; output: string }> {
  // conda-forge's package has no promtool.
  const program = await findProgram('promtool', { apt: 'prometheus', brew: 'prometheus' });
  const child = spawn(program, parameters);
  let output = '';
  child.stdout.on('data', (chunk) => (output += chunk));
  child.stderr.on('data', (chunk) => (output += chunk));
  // It may end without reading.
  child.stdin.on('error', () => {}).end(input);
  const [code] = await once(child, 'close');
  return { code, output };
}

export async function startPrometheus(options: PrometheusOptions = {}): Promise<TestPrometheus> {
  const program = await findPrometheus();
  const folder = await mkdtemp(join(tmpdir(), 'weir-prometheus-'));
  const file = join(folder, 'prometheus.yml');
  await writeFile(file, JSON.stringify(configOf(options)));

  let address: string;
  let child: ChildProcess | undefined;
  while (!child) {
    address = `127.0.0.1:${await freePort()}`;
    child = await launch(program, [
      `--config.file=${file}`,
      `--storage.tsdb.path=${join(folder, 'data')}`,
      `--web.listen-address=${address}`,
    ]).catch((error) => {
      // Another process can take a port between our look and the server's start.
      if (error.message.includes('address already in use')) return undefined;
      throw error;
    });
  }

  const url = `http://${address}`;
  return {
    url,
    async query(query) {
      const body = new URLSearchParams({ query });
      const answer = await (await fetch(`${url}/api/v1/query`, { method: 'POST', body })).json();
      if (answer.status !== 'success') throw new Error(`${answer.error}, in ${query}`);
      const { resultType, result } = answer.data;
      return (resultType === 'scalar' ? [{ metric: {}, value: result }] : result).map(
        ({ metric, value }) => ({
          labels: metric,
          value: Number(value[1].replace('Inf', 'Infinity')),
        }),
      );
    },
    async stop() {
      if (running.has(child)) {
        child.kill('SIGKILL');
        await once(child, 'exit');
      }
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

function configOf({ targets = [], scrapeIntervalMs = 250 }: PrometheusOptions) {
  const groups = targets.map((target) =>
    typeof target === 'string'
      ? { targets: [target] }
      : { targets: [target.address], labels: target.labels },
  );
  return {
    global: { scrape_interval: `${scrapeIntervalMs}ms` },
    scrape_configs: [{ job_name: 'weir', honor_labels: true, static_configs: groups }],
  };
}

function launch(program: string, parameters: string[]): Promise<ChildProcess> {
  const child = spawn(program, parameters, { stdio: ['ignore', 'ignore', 'pipe'] });
  running.add(child);
  child.on('exit', () => running.delete(child));
  return new Promise((resolve, reject) => {
    let log = '';
    child.stderr.on('data', (chunk) => {
      log = `${log}${chunk}`.slice(-8000);
      if (log.includes('Server is ready to receive web requests')) resolve(child);
    });
    child.on('error', reject);
    child.on('close', () => reject(new Error(`${program} did not start:\n${log}`)));
  });
}

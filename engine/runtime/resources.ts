// How much of the machine an executor may use.
import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import type { QuerySpec } from '../../crds/streaming-query.ts';
import { invalidSpec } from '../errors.ts';

const MIB = 1024 * 1024;

/** What Node itself needs, beside DuckDB. */
const RESERVED_BYTES = 160 * MIB;
const MIN_DATABASE_BYTES = 96 * MIB;
const MAX_BATCH_BYTES = 160 * MIB;

const SUFFIXES = new Map([
  ['', 1],
  ['m', 1e-3],
  ...['k', 'M', 'G', 'T'].map((suffix, index) => [suffix, 1000 ** (index + 1)] as const),
  ...['Ki', 'Mi', 'Gi', 'Ti'].map((suffix, index) => [suffix, 1024 ** (index + 1)] as const),
]);

export interface Resources {
  readonly threads: number;
  /** DuckDB's share. Past it, work spills to disk. */
  readonly memoryBytes: number;
  /** How much input one executor takes on in a batch. */
  readonly batchBytes: number;
}

/** The spec's limits, or the container's, or the machine's: whichever is least. */
export function resourcesFor({ resources }: QuerySpec): Resources {
  const { cpu, memory } = resources?.limits ?? {};
  const cores = Math.min(quantity('cpu', cpu), containerCores(), availableParallelism());
  const limitBytes = Math.min(
    quantity('memory', memory),
    process.constrainedMemory() || Infinity,
    totalmem(),
  );
  const memoryBytes = Math.max((limitBytes - RESERVED_BYTES) * 0.6, MIN_DATABASE_BYTES);
  return {
    threads: Math.max(1, Math.ceil(cores)),
    memoryBytes,
    batchBytes: Math.floor(Math.min(memoryBytes / 8, MAX_BATCH_BYTES)),
  };
}

function quantity(name: string, value: string | number | undefined): number {
  if (value === undefined) return Infinity;
  const [, digits, suffix = ''] = /^([\d.]+(?:e\d+)?)([A-Za-z]*)$/.exec(String(value)) ?? [];
  const amount = Number(digits) * (SUFFIXES.get(suffix) ?? Number.NaN);
  if (amount > 0) return amount;
  throw invalidSpec(
    `spec.resources.limits.${name}: expected a quantity such as 2, 500m or 512Mi, not ${value}`,
  );
}

function containerCores(): number {
  const read = (file: string): string => {
    try {
      return readFileSync(`/sys/fs/cgroup/${file}`, 'utf8');
    } catch {
      return '';
    }
  };
  const limit =
    read('cpu.max') || `${read('cpu/cpu.cfs_quota_us')} ${read('cpu/cpu.cfs_period_us')}`;
  const [quotaUs = 0, periodUs = 0] = limit.trim().split(/\s+/).map(Number);
  return quotaUs > 0 && periodUs > 0 ? quotaUs / periodUs : Infinity;
}

// `npm run bench:scaling [-- --small]`. Vitest runs the TypeScript, and would refuse the flag.
import { spawnSync } from 'node:child_process';
import { parseArgs } from 'node:util';

const { values } = parseArgs({ options: { small: { type: 'boolean' } } });
const { status } = spawnSync(
  process.execPath,
  ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/bench/scaling.config.ts'],
  { stdio: 'inherit', env: { ...process.env, BENCH_SIZE: values.small ? 'small' : 'full' } },
);
process.exitCode = status ?? 1;

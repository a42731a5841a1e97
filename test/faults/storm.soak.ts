import { randomInt } from 'node:crypto';
import { test } from 'vitest';
import { runWithFaults } from './support/fault-run.ts';

const seed = Number(process.env.SEED ?? randomInt(2 ** 31));
const faults = Number(process.env.FAULTS ?? 1000);
const log = (line: string) =>
  process.stdout.write(`${(performance.now() / 1000).toFixed(1)} s: ${line}\n`);

test(`output after ${faults} faults of seed ${seed} equals that of a run without faults`, () => {
  log(`seed ${seed}. For the same faults again: SEED=${seed} npm run soak`);
  return runWithFaults(seed, faults, log);
});

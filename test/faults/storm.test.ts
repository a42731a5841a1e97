import { test } from 'vitest';
import { runWithFaults } from './support/fault-run.ts';
import { FAULTS } from './support/faults.ts';

test(
  'output after one fault of each kind equals that of a run without faults',
  { timeout: 600_000 },
  () => runWithFaults(1, Object.keys(FAULTS).length),
);

import { describe, test } from 'vitest';
import { casesIn, fitsOneRun, runAtOnce, runWithRestarts } from './cases.ts';
import { GROUPS } from './groups.ts';

const cases = casesIn(...GROUPS);

describe('in one run', () => {
  test.for(cases.filter(fitsOneRun))('$name: $about', (recorded) => runAtOnce(recorded));
});

describe('with a restart before each batch', () => {
  test.for(cases)('$name: $about', (recorded) => runWithRestarts(recorded));
});

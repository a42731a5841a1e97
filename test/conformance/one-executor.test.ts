import { describe, test } from 'vitest';
import { casesIn, runWithRestarts } from './cases.ts';
import { GROUPS } from './groups.ts';

describe('with a restart before each batch', () => {
  test.for(casesIn(...GROUPS))('$name: $about', (recorded) => runWithRestarts(recorded));
});

import { afterAll, beforeAll, describe, test } from 'vitest';
import { startRedis } from '../../support/redis.ts';
import { casesIn, fitsOneRun, runInHalves, runWithRestarts } from '../../conformance/cases.ts';

const WITH_STATE = ['dedup', 'joins', 'process', 'windows'];

let redis;
beforeAll(async () => {
  redis = await startRedis({ config: { appendonly: 'no' } });
});
afterAll(() => redis.stop());

describe('on three executors, and then on fewer', () => {
  test.for(casesIn(...WITH_STATE))('$name: $about', (recorded) => {
    const options = { redisUrl: redis.url };
    return fitsOneRun(recorded)
      ? runInHalves(recorded, options)
      : runWithRestarts(recorded, 3, options);
  });
});

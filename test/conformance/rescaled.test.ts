import { afterAll, beforeAll, describe, test } from 'vitest';
import { startRedis } from '../support/redis.ts';
import { casesIn, runWithRestarts } from './cases.ts';
import { GROUPS } from './groups.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis({ config: { appendonly: 'no' } });
});
afterAll(() => redis.stop());

describe('on three executors, then one, then two', () => {
  test.for(casesIn(...GROUPS))('$name: $about', (recorded) =>
    runWithRestarts(recorded, 3, { redisUrl: redis.url }),
  );
});

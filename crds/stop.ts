import { z } from 'zod';
import { duration } from './duration.ts';
import { postgresAddress, redisAddress, sqlText, text } from './fields.ts';
import { atMostOne, exactlyOne, onlyWith, withRules } from './rules.ts';

const redis = withRules(z.strictObject(redisAddress), atMostOne('url', 'urlFrom'));

const message = withRules(
  z.strictObject({ ...redisAddress, stream: text.describe('The Redis stream to listen to.') }),
  atMostOne('url', 'urlFrom'),
);

const postgres = withRules(
  z.strictObject({ ...postgresAddress, sql: sqlText.describe('A SELECT of one boolean.') }),
  exactlyOne('url', 'urlFrom'),
);

const condition = withRules(
  z.strictObject({
    file: text.optional().describe('Stops once this path exists.'),
    redisKey: text.optional().describe('Stops once this Redis key is set.'),
    redis: redis.optional().describe('Where redisKey is.'),
    message: message.optional().describe('Stops once a stream gets a new entry.'),
    postgres: postgres.optional().describe('Stops once a query in Postgres returns true.'),
    idleFor: duration.optional().describe('Stops once no source has had input for this long.'),
    at: text.optional().describe('Stops at this time, such as 2026-01-31T09:00:00Z.'),
  }),
  exactlyOne('file', 'redisKey', 'message', 'postgres', 'idleFor', 'at'),
  onlyWith('redis', 'redisKey'),
);
export type StopCondition = z.output<typeof condition>;

export const stop = z.strictObject({
  mode: z
    .enum(['graceful', 'drain', 'immediate'])
    .default('graceful')
    .describe(
      'Finish what was read (graceful), all input present (drain), or nothing (immediate).',
    ),
  flush: z
    .boolean()
    .default(false)
    .describe('Emit open windows at the end of a drain or of availableNow. This is final.'),
  timeout: duration.default('5m').describe('After this long, a stop becomes immediate.'),
  when: z
    .array(condition)
    .max(16)
    .optional()
    .describe('Conditions, any of which stops the query by itself.'),
});
export type StopSpec = z.output<typeof stop>;

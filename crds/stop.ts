import { z } from 'zod';
import { duration } from './duration.ts';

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
});
export type StopSpec = z.output<typeof stop>;

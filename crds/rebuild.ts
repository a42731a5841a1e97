// The progress of a rebuild, as the driver reports it and as people read it.
import { z } from 'zod';
import { formatDuration } from './duration.ts';
import { time } from './fields.ts';

export const rebuild = z.object({
  of: z.array(z.string()).describe('The steps and sources that are rebuilt.'),
  startedAt: time.describe('When it began.'),
  rowsRead: z.number().describe('How many rows it has replayed.'),
  rowsLeft: z.number().describe('About how many rows it has yet to replay.'),
  percent: z.number().meta({ type: 'integer' }).describe('How much of it is done, from 0 to 100.'),
  secondsLeft: z.number().optional().describe('About how long it will take from now.'),
});
export type RebuildStatus = z.output<typeof rebuild>;

/** A printer column shows one field, so a resource's status also has the figures as text. */
export const rebuildInStatus = rebuild.extend({
  progress: z.string().describe('percent and secondsLeft, for kubectl get.'),
});

/** Such as `17%, 2m30s left`. The time is an estimate, so from ten minutes on it has no seconds. */
export function describeProgress({ percent, secondsLeft }: RebuildStatus): string {
  if (!secondsLeft) return `${percent}%`;
  const seconds = secondsLeft < 600 ? secondsLeft : Math.round(secondsLeft / 60) * 60;
  return `${percent}%, ${formatDuration(seconds * 1000)} left`;
}

/** Such as `totals: 17%, 2m30s left`. */
export function describeRebuild(status: RebuildStatus): string {
  return `${status.of.join(', ')}: ${describeProgress(status)}`;
}

/** While no driver works on a rebuild, there is no telling when it will end. */
export function paused(status: RebuildStatus): RebuildStatus {
  return { ...status, secondsLeft: undefined };
}

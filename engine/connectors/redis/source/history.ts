// What a cursor remembers for a replay: after which id reading began, and how many entries it has
// read. A replay that finds as many between those ids has found the same ones, since Redis adds
// entries only at the end.
//
// A stream that is rolled back or replaced breaks that rule, so reading begins anew after a break.
import { z } from 'zod';
import { BEFORE_ALL, type Cursor, cursor } from './stream.ts';

const history = z.object({
  afterId: z.string(),
  /** Including those before a break. */
  count: z.number(),
  /** The last break: its number, how many entries had been read, and the time of the newest. */
  lastBreak: z.object({ number: z.number(), count: z.number(), untilMs: z.number() }).optional(),
  /** Set if reading began under an older checkpoint format, which did not record where. */
  isAssumed: z.boolean().optional(),
});
export type History = z.output<typeof history>;

export const storedCursor = cursor.extend({ history: history.optional() });
export type StoredCursor = z.output<typeof storedCursor>;

export function withNewHistory(first: Cursor): StoredCursor {
  return { ...first, history: { afterId: first.id, count: 0 } };
}

/** A cursor of an older format is assumed to have read every entry that it has passed. */
export function historyOf(at: StoredCursor): History {
  return at.history ?? { afterId: BEFORE_ALL, count: at.passed, isAssumed: true };
}

/** The stream was read up to `lastId` before the break, and is read after `afterId` from now on. */
export function afterBreak(
  { count, lastBreak }: History,
  lastId: string,
  afterId: string,
): History {
  const { number = 0, count: countBefore = 0, untilMs = 0 } = lastBreak ?? {};
  const newestMs = count > countBefore ? Math.max(untilMs, Number.parseInt(lastId)) : untilMs;
  return { afterId, count, lastBreak: { number: number + 1, count, untilMs: newestMs } };
}

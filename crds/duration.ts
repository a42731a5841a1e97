import { z } from 'zod';

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

const SPELLINGS: [unitMs: number, pattern: string][] = [
  [UNIT_MS.ms, 'milliseconds?|ms'],
  [UNIT_MS.s, 'seconds?|secs?|s'],
  [UNIT_MS.m, 'minutes?|mins?|m'],
  [UNIT_MS.h, 'hours?|h'],
  [UNIT_MS.d, 'days?|d'],
  [UNIT_MS.w, 'weeks?|w'],
];

const UNITS = SPELLINGS.map(([, pattern]) => `(${pattern})`).join('|');
const TERM = `([0-9]{1,9}(?:\\.[0-9]{1,6})?) *(?:${UNITS})`;
const DURATION = new RegExp(`^ *(?:${TERM} *)+$`);

/** The milliseconds in `500ms`, `1m30s` or `10 seconds`. */
export function durationMs(text: string): number {
  if (!DURATION.test(text)) throw new RangeError(`"${text}" is not a duration`);
  let totalMs = 0;
  for (const [, amount, ...units] of text.matchAll(new RegExp(TERM, 'g'))) {
    const [unitMs] = SPELLINGS[units.findIndex(Boolean)] ?? [0];
    totalMs += Number(amount) * unitMs;
  }
  return Math.round(totalMs);
}

/** The shortest spelling of a length of time, such as `1m30s`. */
export function formatDuration(totalMs: number): string {
  let restMs = Math.round(totalMs);
  let text = '';
  for (const unit of ['d', 'h', 'm', 's', 'ms'] as const) {
    const amount = Math.floor(restMs / UNIT_MS[unit]);
    if (amount > 0) text += `${amount}${unit}`;
    restMs -= amount * UNIT_MS[unit];
  }
  return text || '0s';
}

const EXPECTED = 'expected a duration with its unit, such as 500ms, 10s, 1m30s, 7d or 10 seconds';

/** Times are counted in microseconds, which a number holds exactly for 285 years. */
const MAX_MS = 36_525 * UNIT_MS.d;

export const duration = z
  .string(EXPECTED)
  .max(64, { abort: true })
  .regex(DURATION, { error: EXPECTED, abort: true })
  .refine((text) => durationMs(text) <= MAX_MS, 'is longer than the limit of 100 years');

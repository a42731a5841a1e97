// Row `value` is due, and stamped, `value / rowsPerSecond` seconds after the source's first start.
import { z } from 'zod';
import type { SourceSpec } from '../../../crds/source.ts';
import { type Column, foldName, INSTANT } from '../../sql/columns.ts';
import type { ConnectorContext } from '../context.ts';
import { HistoryMissing } from '../data-loss.ts';
import type { BatchLimits, Source, SourceBatch } from '../source.ts';
import type { Json } from '../../json.ts';
import { readStored } from '../stored.ts';

export const RATE_COLUMNS: readonly Column[] = [
  { name: 'timestamp', type: INSTANT },
  { name: 'value', type: 'BIGINT' },
];

const PARTITION = 'rate';
const ROW_BYTES = 16;
const MIN_RANGE_ROWS = 1000;

/** Row `value` is due at `timeMs`. A change of rate starts a new schedule from where the old one was. */
const schedule = z.object({ timeMs: z.number(), value: z.number(), rowsPerSecond: z.number() });
type Schedule = z.output<typeof schedule>;

const offset = z.object({ rate: z.literal(1), next: z.number(), schedule });
type Offset = z.output<typeof offset>;
const extent = z.object({ start: z.number(), end: z.number(), schedule });

export function rateSource(
  { rowsPerSecond, limit }: NonNullable<SourceSpec['rate']>,
  maxRows: number | undefined,
  columns: readonly Column[],
  context: ConnectorContext,
): Source {
  let firstPlanMs: number | undefined;
  let sealed: { atMs: number; isAllPresent: boolean } | undefined;
  let replay: { end: Offset; fromMs: number | undefined } | undefined;

  return {
    async plan(position, limits) {
      if (replay) {
        const { end, fromMs } = replay;
        const next = nextToReplay(position.offset, end, fromMs);
        return batchOf(next, end.next, end.schedule, limits);
      }
      const nowMs = sealed?.atMs ?? context.nowMs();
      firstPlanMs ??= nowMs;
      const { next, schedule } = resume(position.offset, rowsPerSecond, firstPlanMs);

      const due =
        schedule.value + Math.floor(((nowMs - schedule.timeMs) * schedule.rowsPerSecond) / 1000);
      const reached = sealed?.isAllPresent ? (limit ?? due) : Math.min(due, limit ?? Infinity);
      return batchOf(next, reached, schedule, { ...limits, rows: limits.rows ?? maxRows });
    },

    async replayTo(end, fromMs) {
      replay = { end: readStored(offset, end.offset ?? null, 'rate'), fromMs };
    },

    async seal(_position, purpose) {
      // For `availableNow`, all `limit` rows are present.
      sealed ??= { atMs: context.nowMs(), isAllPresent: purpose === 'availableNow' };
    },

    async read(range, into) {
      const { start, end, schedule } = extent.parse(range.extent);
      const sinceMicroseconds = `(n - ${schedule.value})::HUGEINT * 1000000 // ${schedule.rowsPerSecond}`;
      const time = `make_timestamptz(${Math.round(schedule.timeMs * 1000)} + (${sinceMicroseconds})::BIGINT)`;
      const values = columns.map(({ name }) => (foldName(name) === 'value' ? 'n' : time));
      const rows = await into.connection.run(
        `INSERT INTO ${into.rows} SELECT ${values.join(', ')} FROM range(${start}, ${end}) AS numbers(n)`,
      );
      return { rows, badRecords: 0 };
    },

    async close() {},
  };
}

/** As many of the rows from `next` up to `reached` as the limits allow. */
function batchOf(
  next: number,
  reached: number,
  schedule: Schedule,
  limits: BatchLimits,
): SourceBatch {
  const present = Math.max(0, reached - next);
  const rows = Math.min(present, limits.rows ?? Infinity, Math.ceil(limits.bytes / ROW_BYTES));
  const count = Math.min(limits.readers, Math.ceil(rows / MIN_RANGE_ROWS));
  const edge = (index: number): number => next + Math.floor((rows * index) / count);
  return {
    ranges: Array.from({ length: count }, (_, index) => ({
      partition: PARTITION,
      bytes: (edge(index + 1) - edge(index)) * ROW_BYTES,
      extent: { start: edge(index), end: edge(index + 1), schedule },
    })),
    offset: { rate: 1, next: next + rows, schedule },
    hasUnread: present > rows,
    backlogRows: present - rows,
  };
}

/** An offset holds only the last schedule, so the rows before that cannot be stamped again. */
function nextToReplay(stored: Json | undefined, end: Offset, fromMs = -Infinity): number {
  const { timeMs, value, rowsPerSecond } = end.schedule;
  const next = stored === undefined ? 0 : readStored(offset, stored, 'rate').next;
  if (next < value && fromMs < timeMs) {
    const what = `the times of rows ${next} to ${value - 1} are not known, as rowsPerSecond has changed since`;
    throw new HistoryMissing(what, timeMs);
  }
  const first = value + Math.ceil(((fromMs - timeMs) * rowsPerSecond) / 1000);
  return Math.max(next, Math.min(first, end.next));
}

function resume(
  stored: Json | undefined,
  rowsPerSecond: number,
  firstPlanMs: number,
): { next: number; schedule: Schedule } {
  if (stored === undefined)
    return { next: 0, schedule: { timeMs: firstPlanMs, value: 0, rowsPerSecond } };
  const { next, schedule: old } = readStored(offset, stored, 'rate');
  if (old.rowsPerSecond === rowsPerSecond) return { next, schedule: old };
  const timeMs = Math.ceil(old.timeMs + ((next - old.value) * 1000) / old.rowsPerSecond);
  return { next, schedule: { timeMs, value: next, rowsPerSecond } };
}

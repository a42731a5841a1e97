// Remembers which of an aggregate's measures were started later than the others, by a `reset` or a `keep`,
// so that a later edit cannot combine one with a whole measure unasked.
import type { MeasureStart, OperatorRecord } from '../checkpoint/commit-record.ts';
import { closes } from '../operators/aggregate.ts';
import type { Aggregate, Measure } from '../plan/plan.ts';
import { findNamed } from '../sql/columns.ts';
import { isAmong, type OperatorMigration } from './operator-migration.ts';

const LONGEST_DAY_US = 25 * 3600e6;

/** A measure that lacks earlier rows. `since` is undefined if this change starts it. */
export interface PartialMeasure {
  readonly name: string;
  readonly since?: Omit<MeasureStart, 'name'>;
}

/** The stored measures that still lack rows. Windows that opened after a measure's start have them all. */
export function storedStarts(records: readonly OperatorRecord[], node: Aggregate): MeasureStart[] {
  const record = findNamed(records, node.id);
  const { window } = node;
  if (!record?.measureStarts) return [];
  if (!closes(node) || window?.kind !== 'fixed') return record.measureStarts;
  const sizeUs = 'sizeUs' in window ? window.sizeUs : window.sizeMonths * 31 * LONGEST_DAY_US;
  // A change of the clocks can make a local window longer than its size.
  const longestUs = window.local ? 2 * sizeUs + 3600e6 : sizeUs;
  return record.measureStarts.filter(
    ({ eventTimeUs = Infinity }) => record.watermarkUs < eventTimeUs + longestUs,
  );
}

/**
 * Refuses a column that newly combines measures with different starts. `continued` maps each new measure to the
 * stored one whose numbers it takes over. `resetOf` gives the entry that starts a measure again.
 */
export function checkSameStarts(
  migration: OperatorMigration,
  continued: ReadonlyMap<Measure, Measure>,
  starts: readonly MeasureStart[],
  resetOf: (measure: Measure) => { reset: string[]; effect: string },
): void {
  const startOf = (stored: Measure): number | undefined => findNamed(starts, stored.name)?.batchId;
  for (const column of new Set([...continued.keys()].flatMap(({ usedBy }) => usedBy))) {
    const used = [...continued].filter(([{ usedBy }]) => isAmong(usedBy, column));
    const stored = used.map(([, each]) => each);
    const [latest] = used.toSorted(([, a], [, b]) => (startOf(b) ?? -1) - (startOf(a) ?? -1));
    if (!column || !latest || new Set(stored.map(startOf)).size < 2) continue;
    const [measure, predecessor] = latest;
    const wereCombined = predecessor.usedBy.some((earlier) =>
      stored.every(({ usedBy }) => isAmong(usedBy, earlier)),
    );
    if (wereCombined) continue;
    const cause = `${column} combines ${measure.qualifiedSql}, which has counted only since batch ${startOf(predecessor)}, with aggregates of earlier rows too`;
    if (migration.isRequested('keep', [column])) migration.note(cause);
    else migration.refuse(cause, resetOf(measure));
  }
}

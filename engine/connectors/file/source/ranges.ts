// Divides a batch's splits among readers.
import { sum } from '../../../sum.ts';
import type { Range } from '../../source.ts';
import { type FileSplit, MIN_RANGE_BYTES, type SplitPlan } from './split.ts';

/** The cost of opening a file, as the bytes that could be read in that time. */
const OPEN_COST_BYTES = 512;

export interface PlannedSplit {
  readonly split: FileSplit;
  readonly plan: SplitPlan;
}

/** How many of a batch's bytes the split takes. */
export function costOf(plan: SplitPlan): number {
  return plan.bytes + OPEN_COST_BYTES;
}

/** Divides the splits, in order, into a range of about equal cost for each reader. */
export function rangesOf(splits: readonly PlannedSplit[], readers: number): Range[] {
  const total = sum(splits.map(({ plan }) => costOf(plan)));
  const count = Math.max(1, Math.min(readers, Math.floor(total / MIN_RANGE_BYTES)));
  const ranges: { bytes: number; extent: FileSplit[] }[] = [];
  let assigned = 0;
  for (const { split, plan } of splits) {
    let [start, cost] = [split.start, OPEN_COST_BYTES];
    for (const end of plan.boundaries) {
      cost += (plan.bytes * (end - start)) / Math.max(1, split.end - split.start);
      const reader = Math.min(count - 1, Math.floor(((assigned + cost / 2) / total) * count));
      const range = (ranges[reader] ??= { bytes: 0, extent: [] });
      const previous = range.extent.at(-1)?.name === split.name ? range.extent.pop() : undefined;
      const damage = end === split.end && plan.damage && { damage: plan.damage };
      range.extent.push({ ...split, start: previous?.start ?? start, end, ...damage });
      range.bytes += cost;
      assigned += cost;
      [start, cost] = [end, 0];
    }
  }
  // The whole source is one partition.
  return Object.values(ranges).map(({ bytes, extent }) => ({
    partition: 'files',
    bytes: Math.ceil(bytes),
    extent,
  }));
}

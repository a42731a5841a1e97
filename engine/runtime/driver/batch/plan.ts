// The first step of a batch: deciding what it reads, and whether it has anything to do.
import { END_OF_TIME } from '../../../operators/operator.ts';
import { CLOCK } from '../../../plan/plan.ts';
import { findNamed } from '../../../sql/columns.ts';
import type { Environment } from '../../environment.ts';
import type { Parent, StageTask } from '../../tasks.ts';
import type { Driver } from '../components.ts';
import { unfilledSinks } from '../sinks/targets.ts';
import type { Version } from '../versions/versions.ts';
import { advanceGenerators, type BatchInput } from '../watermarks/generators.ts';
import { isAnythingDue } from '../watermarks/watermarks.ts';

/** Says that only the input that is there now is to be read, and whether to flush after it. */
export interface Bounded {
  readonly flush: boolean;
}

export interface PlannedBatch extends BatchInput {
  readonly parent: Parent;
  readonly batchId: number;
  /** It cannot be made smaller, so executors give up speed to spare memory. */
  readonly lowMemory: boolean;
  readonly fills: StageTask['fills'];
}

export async function planBatch(
  { environment, pool, versions }: Driver,
  { plan, sources, trigger }: Version,
  bounded: Bounded | undefined,
): Promise<PlannedBatch> {
  const { head } = versions;
  const seal = bounded !== undefined;
  const readAhead = seal || trigger.hurriesThroughBacklog;
  const reads = await sources.plan(head, { executors: pool.size, seal, readAhead });
  // The head is read again, since a compaction may have committed while the sources were asked.
  const parent = versions.parentOf(versions.head);
  if (!parent) throw new Error('a batch needs a Plan');
  const isExhausted = reads.every(({ ranges, hasUnread }) => ranges.length === 0 && !hasUnread);
  const isFlushed = head.watermarks.every(({ watermarkUs }) => watermarkUs >= END_OF_TIME);
  return {
    plan,
    parent,
    reads,
    batchId: head.nextBatchId,
    clockUs: clockOf(environment, head.watermarks),
    watermarks: head.watermarks,
    flush: bounded?.flush === true && isExhausted && !isFlushed,
    lowMemory: sources.size.isSmallest,
    fills: unfilledSinks(plan, versions.head.sinks),
  };
}

/** If the clock is set back, rows must not fall into windows that it has closed. */
export function clockOf({ nowMs }: Environment, watermarks: BatchInput['watermarks']): number {
  const reachedUs = findNamed(watermarks, CLOCK)?.watermarkUs ?? 0;
  return Math.max(nowMs() * 1000, reachedUs < END_OF_TIME ? reachedUs : 0);
}

export function hasWork(batch: PlannedBatch): boolean {
  const { plan, parent, reads, clockUs, flush } = batch;
  if (flush || reads.some(({ ranges, losses }) => ranges.length > 0 || losses?.length)) return true;
  if (batch.fills.length > 0) return true;
  return isAnythingDue(plan, parent.steps, advanceGenerators(batch, []).current, clockUs);
}

// What the parts of a stage share, and how their time and errors are charged to a step.
import type { ErrorPolicy } from '../../../crds/fields.ts';
import type { KeyGroups } from '../../checkpoint/key-groups.ts';
import { WeirError } from '../../errors.ts';
import { plainMessage } from '../../plan/catalog.ts';
import { ownerOf } from '../../plan/owners.ts';
import { isOperation, type Node } from '../../plan/plan.ts';
import { errorPolicyOf } from '../../plan/plan.ts';
import { findNamed } from '../../sql/columns.ts';
import { explainScratchWrite, isExhaustion, isRowError } from '../../sql/exhaustion.ts';
import type { TaskContext } from '../../state/layers.ts';
import type { LocalState } from '../../state/local-state.ts';
import type { PendingChanges } from '../../state/pending-changes.ts';
import type { StageTask, StepResult, TaskResult } from '../tasks.ts';
import type { ErrorHandler } from './error-handler.ts';
import type { InstalledPlan } from './installed-plan.ts';

/** What an executor keeps from one stage to the next, during one attempt at a batch. */
export interface Attempt {
  readonly installed: InstalledPlan;
  readonly state: LocalState;
  readonly errors: ErrorHandler;
  /** The relations that have to hold their whole result in this batch. */
  readonly wholeRelations: ReadonlySet<string>;
  /** The changes to state so far. The last stage stores them in the checkpoint. */
  readonly pending: PendingChanges;
}

export interface StageContext extends TaskContext, Attempt {
  readonly task: StageTask;
  /** The key groups that this executor owns. */
  readonly groups: KeyGroups;
  /** The reply to the driver, which is filled in as the stage runs. */
  readonly result: TaskResult;
}

/** Runs a part of a step, adds its figures to the stage's result, and names the step in any error. */
export async function inStep(
  stage: StageContext,
  node: Node,
  work: (result: StepResult) => Promise<void>,
): Promise<void> {
  stage.signal.throwIfAborted();
  const { step } = node;
  const owner = isOperation(node) ? ownerOf(node.id) : step;
  const result = { step, owner, lateRows: 0, failedRows: 0, elapsedMs: 0 };
  const startMs = performance.now();
  try {
    await work(result);
  } catch (error) {
    throw stepError(step, error);
  }
  stage.result.steps.push({ ...result, elapsedMs: performance.now() - startMs });
}

export function stepError(step: string, thrown: unknown): WeirError {
  const error = explainScratchWrite(thrown);
  if (isExhaustion(error)) error.message = `step ${step}: ${error.message}`;
  if (error instanceof WeirError) return error;
  const reason = isRowError(error) ? 'RowFailed' : 'StepFailed';
  const message = `step ${step}: ${plainMessage(error)}`;
  return new WeirError('permanent', reason, message, { cause: error });
}

export function onErrorOf({ installed }: StageContext, step: string): ErrorPolicy {
  return findNamed(installed.plan.steps, step)?.onError ?? 'fail';
}

/** Applies a step's `onError` to a SELECT of the rows on which it failed. */
export async function handleFailedRows(
  stage: StageContext,
  result: StepResult,
  select: string,
): Promise<void> {
  const { spec } = stage.installed.plan;
  const origin = result.step;
  // The operator that keeps a source's table finds bad records, not failing rows.
  const source = findNamed(spec.sources, origin);
  const policy = source ? errorPolicyOf(spec, source.onBadRecord) : onErrorOf(stage, origin);
  const reason = source ? 'malformed' : 'error';
  result.failedRows += await stage.errors.handle({ origin, reason, policy, select });
}

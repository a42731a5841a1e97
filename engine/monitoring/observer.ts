// The events that the driver sends to monitoring, as to Spark's `StreamingQueryListener`.
import type { Load } from '../../crds/load.ts';
import type { RebuildStatus } from '../../crds/rebuild.ts';
import type { Problem, Report } from '../checkpoint/control.ts';
import type { Plan } from '../plan/plan.ts';
import type { RefusedRows } from './drops.ts';
import type { Progress } from './progress.ts';

/** How the query stands right now, whether or not batches run. */
export interface DriverStatus {
  readonly report: Report;
  /** Every current problem, of which the report has only one. A sink's key is `sink NAME`. */
  readonly problems: ReadonlyMap<string, Problem>;
  readonly plan: Plan | undefined;
  /** The executors that have key groups, and those that had them in the last batch. */
  readonly executors: readonly string[];
  readonly owners: readonly string[];
  /** How long the batch that is due has gone without a commit. Zero when none is due. */
  readonly pendingMs: number;
  readonly stateBytes: number;
  readonly checkpointBytes: number;
  /** For the steps, sources and sinks that have state, by the name that `ownerOf` gives. */
  readonly stateRows: ReadonlyMap<string, number>;
  /** By sink: what is committed and not yet delivered. */
  readonly waiting: ReadonlyMap<string, { readonly rows: number; readonly bytes: number }>;
}

/** Gets events only while this process is the driver. */
export interface Observer {
  /** `status` is cheap, and may be called until `onDriverStopped`. */
  onDriverStarted?(status: () => DriverStatus): void;
  onPlan?(plan: Plan): void;
  onBatch?(progress: Progress): void;
  /** A trigger found nothing to do. */
  onIdle?(intervalMs: number): void;
  /** A slow sink or an error blocks batches. Each source has about this many rows unread. */
  onBlocked?(backlogRows: ReadonlyMap<string, number>): void;
  /** A scan of a source's backlog for event times begins, and ends. No batch runs meanwhile. */
  onScanning?(source: string): void;
  onScanned?(source: string, elapsedMs: number): void;
  /** A rebuild has begun or advanced. Undefined once it is switched to, or called off. */
  onRebuild?(rebuild: RebuildStatus | undefined): void;
  onLoad?(load: Load): void;
  onDelivered?(sink: string, elapsedMs: number): void;
  onRefused?(refused: RefusedRows): void;
  /** Called for each try that fails. */
  onProblem?(problem: Problem): void;
  onDriverStopped?(): void;
}

export function allOf(observers: readonly (Observer | undefined)[]): Required<Observer> {
  return {
    onDriverStarted: (status) => observers.forEach((each) => each?.onDriverStarted?.(status)),
    onPlan: (plan) => observers.forEach((each) => each?.onPlan?.(plan)),
    onBatch: (progress) => observers.forEach((each) => each?.onBatch?.(progress)),
    onIdle: (intervalMs) => observers.forEach((each) => each?.onIdle?.(intervalMs)),
    onBlocked: (backlogRows) => observers.forEach((each) => each?.onBlocked?.(backlogRows)),
    onScanning: (source) => observers.forEach((each) => each?.onScanning?.(source)),
    onScanned: (source, ms) => observers.forEach((each) => each?.onScanned?.(source, ms)),
    onRebuild: (rebuild) => observers.forEach((each) => each?.onRebuild?.(rebuild)),
    onLoad: (load) => observers.forEach((each) => each?.onLoad?.(load)),
    onDelivered: (sink, ms) => observers.forEach((each) => each?.onDelivered?.(sink, ms)),
    onRefused: (refused) => observers.forEach((each) => each?.onRefused?.(refused)),
    onProblem: (problem) => observers.forEach((each) => each?.onProblem?.(problem)),
    onDriverStopped: () => observers.forEach((each) => each?.onDriverStopped?.()),
  };
}

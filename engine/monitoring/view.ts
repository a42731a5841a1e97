// All that the status page is told. It is private to the page, and may change with any release.
import { type Problem, type Report, stopReasonOf } from '../checkpoint/control.ts';
import { adviseOn } from './advice.ts';
import { type GraphNode, graphOf } from './graph.ts';
import type { History, RecentError, Sample } from './history.ts';
import type { Figures } from './present.ts';
import { backlogRowsOf, inputRowsOf, type Progress, total } from './progress.ts';

export interface View {
  readonly namespace: string;
  readonly query: string;
  readonly driving?: Driving;
  /** When this executor does not drive: the pod that does, if that is known. */
  readonly driverPod?: string;
}

export interface Driving {
  readonly nowMs: number;
  readonly state: Report['state'];
  readonly stopReason: string | undefined;
  readonly keepingUp: boolean | undefined;
  readonly problem: Problem | undefined;
  readonly refusal: Problem | undefined;
  readonly advice: readonly string[];
  readonly watermark: Report['watermark'];
  readonly pendingMs: number;
  readonly backlogRows: number;
  readonly stateBytes: number;
  readonly stateRows: number;
  readonly executors: readonly ExecutorView[];
  readonly graph: readonly GraphNode[];
  readonly samples: readonly Sample[];
  readonly batches: readonly BatchView[];
  readonly errors: readonly RecentError[];
}

/** Its part in the last batch. */
export interface ExecutorView {
  readonly name: string;
  readonly drives: boolean;
  readonly rows?: number;
  readonly elapsedMs?: number;
}

export interface BatchView extends Pick<
  Progress,
  'batchId' | 'startedAtMs' | 'delayMs' | 'processingMs'
> {
  readonly inputRows: number;
  readonly outputRows: number;
  /** Bad, late or failed. */
  readonly droppedRows: number;
  readonly backlogRows: number;
}

export function drivingOf(figures: Figures, { samples, batches, errors }: History): Driving {
  const { report, plan, pendingMs, stateBytes } = figures;
  const { state, keepingUp, problem, refusal, watermark, load } = report;
  return {
    nowMs: Date.now(),
    state,
    stopReason: stopReasonOf(report),
    keepingUp,
    problem,
    refusal,
    advice: plan && load ? adviseOn(load, plan.spec).map(({ message }) => message) : [],
    watermark,
    pendingMs,
    backlogRows: total([...figures.backlogRows.values()], (rows) => rows),
    stateBytes,
    stateRows: total([...figures.stateRows.values()], (rows) => rows),
    executors: executorsOf(figures),
    graph: plan ? graphOf(plan, figures) : [],
    samples,
    batches: batches.map(batchOf),
    errors,
  };
}

/** An executor's name is its pod's, and a suffix that is new at each start. */
export function podOf(executor: string): string {
  return executor.replace(/-[0-9a-f]+$/, '');
}

function executorsOf({ executors, owners, lastBatch, report }: Figures): ExecutorView[] {
  return executors.map((name) => ({
    name,
    drives: name === report.driver,
    ...lastBatch?.executors[owners.indexOf(name)],
  }));
}

function batchOf(progress: Progress): BatchView {
  const { batchId, startedAtMs, delayMs, processingMs, sources, steps, sinks } = progress;
  return {
    batchId,
    startedAtMs,
    delayMs,
    processingMs,
    inputRows: inputRowsOf(progress),
    outputRows: total(sinks, ({ rows }) => rows),
    droppedRows:
      total(sources, ({ badRecords }) => badRecords) +
      total(steps, ({ lateRows, failedRows }) => lateRows + failedRows),
    backlogRows: backlogRowsOf(progress),
  };
}

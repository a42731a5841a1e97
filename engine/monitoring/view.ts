// The data that the status page shows. Its form is private to the page, and may change with any
// release.
import { type Problem, type Report, stopReasonOf } from '../checkpoint/control.ts';
import { adviseOn } from './advice.ts';
import { type GraphNode, graphOf, ROLES } from './graph.ts';
import {
  type History,
  MAX_MESSAGE_LENGTH,
  type RecentBatch,
  type RecentError,
  type Sample,
} from './history.ts';
import type { LiveStatus } from './status-tracker.ts';
import { backlogRowsOf, inputRowsOf, outputRowsOf, type Progress, total } from './progress.ts';
import type { DropTotal, Totals } from './totals.ts';

export interface View {
  readonly namespace: string;
  readonly query: string;
  readonly driving?: DriverView;
  /** When this executor does not drive: the pod that does, if that is known. */
  readonly driverPod?: string;
  /** What keeps this executor from driving or, in the last view, the error that ended it. */
  readonly failure?: Problem;
  /** The process is about to exit. `driving` then has the figures that it ended with. */
  readonly isLast?: boolean;
}

export interface DriverView extends Pick<
  Report,
  'state' | 'keepingUp' | 'refusal' | 'missingInput' | 'watermark' | 'droppedRows' | 'rebuild'
> {
  readonly nowMs: number;
  /** When this executor first drove. Its totals count from then; `droppedRows` is the checkpoint's. */
  readonly sinceMs: number | undefined;
  readonly lastInputAtMs: number | undefined;
  readonly stopReason: string | undefined;
  /** Set between two runs of a schedule. */
  readonly nextRun: string | undefined;
  readonly problems: readonly Problem[];
  readonly advice: readonly string[];
  /** The source whose backlog is being scanned. */
  readonly scanning: string | undefined;
  /** How long scans have taken since the last batch. */
  readonly scanMs: number;
  readonly pendingMs: number;
  readonly backlogRows: number;
  readonly stateBytes: number;
  readonly stateRows: number;
  readonly executors: readonly ExecutorView[];
  readonly graph: readonly GraphNode[];
  readonly samples: readonly Sample[];
  readonly batches: readonly BatchView[];
  readonly errors: readonly RecentError[];
  readonly drops: readonly DropView[];
}

/** An executor, with its figures in the last batch. */
export interface ExecutorView {
  readonly name: string;
  readonly drives: boolean;
  readonly rows?: number;
  readonly elapsedMs?: number;
}

export interface BatchView extends Pick<
  Progress,
  'batchId' | 'startedAtMs' | 'delayMs' | 'intervalMs' | 'processingMs' | 'spentMs'
> {
  /** Before the batch, and no part of its time. */
  readonly scanMs: number;
  readonly inputRows: number;
  /** Without dead letters, and the rows that sinks have refused. */
  readonly outputRows: number;
  /** Bad, late, failed or refused. */
  readonly droppedRows: number;
  readonly backlogRows: number;
}

export interface DropView extends DropTotal {
  readonly role: GraphNode['role'];
  readonly isRecent: boolean;
}

export function driverViewOf(status: LiveStatus, history: History, totals: Totals): DriverView {
  const { report, plan, pendingMs, stateBytes, scanning } = status;
  const { state, keepingUp, refusal, missingInput, watermark, droppedRows, rebuild, load } = report;
  return {
    nowMs: Date.now(),
    sinceMs: totals.sinceMs,
    lastInputAtMs: totals.lastInputAtMs,
    state,
    stopReason: stopReasonOf(report),
    nextRun: report.sleep && report.schedule?.nextRun,
    keepingUp,
    problems: [...status.problems.values()].map(shortened),
    refusal,
    missingInput,
    rebuild,
    // The load leaves out a rebuild's work, so advice from it would be wrong.
    advice: plan && load && !rebuild ? adviseOn(load, plan.spec).map(({ message }) => message) : [],
    watermark,
    droppedRows,
    scanning: scanning?.source,
    scanMs: history.scanMs + (scanning ? performance.now() - scanning.sinceMs : 0),
    pendingMs,
    backlogRows: total([...status.backlogRows.values()], (rows) => rows),
    stateBytes,
    stateRows: total([...status.stateRows.values()], (rows) => rows),
    executors: executorsOf(status),
    graph: plan ? graphOf(plan, status, totals) : [],
    samples: history.samples,
    batches: history.batches.map(batchOf),
    errors: history.errors,
    drops: totals.drops.map((drop) => ({
      ...drop,
      role: ROLES[drop.kind],
      isRecent: totals.isRecent(drop),
    })),
  };
}

/** An executor's name is its pod's, and a suffix that is new at each start. */
export function podOf(executor: string): string {
  return executor.replace(/-[0-9a-f]+$/, '');
}

function shortened(problem: Problem): Problem {
  return { ...problem, message: problem.message.slice(0, MAX_MESSAGE_LENGTH) };
}

function executorsOf({ executors, owners, lastBatch, report }: LiveStatus): ExecutorView[] {
  return executors.map((name) => ({
    name,
    drives: name === report.driver,
    ...lastBatch?.executors[owners.indexOf(name)],
  }));
}

function batchOf({ progress, scanMs, refusedRows }: RecentBatch): BatchView {
  const { batchId, startedAtMs, delayMs, intervalMs, processingMs, spentMs, drops } = progress;
  return {
    batchId,
    startedAtMs,
    delayMs,
    intervalMs,
    processingMs,
    spentMs,
    scanMs,
    inputRows: inputRowsOf(progress),
    outputRows: outputRowsOf(progress) - refusedRows,
    droppedRows: total(drops, ({ rows }) => rows) + refusedRows,
    backlogRows: backlogRowsOf(progress),
  };
}

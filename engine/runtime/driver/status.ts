// The driver's report of the query's status, and its writing to the store, where the operator reads
// it.
import { nonZero } from '../../../crds/dropped-rows.ts';
import { type Problem, type Report, writeReport } from '../../checkpoint/control.ts';
import type { CommitLog } from '../../checkpoint/commit-log.ts';
import type { QueryEnvironment } from '../environment.ts';
import { isLasting, problemOf } from '../problems.ts';
import { every } from '../wakeup.ts';

const WRITE_AT_MOST_EVERY_MS = 250;

export class Status {
  readonly #commitLog: CommitLog;
  readonly #environment: QueryEnvironment;
  /** By the component that has the problem: `batch`, `sink NAME`, `housekeeping` and so on. */
  readonly #problems = new Map<string, Problem>();
  #report: Report;
  #written: string | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    commitLog: CommitLog,
    environment: QueryEnvironment,
    driver: string,
    stored: Report | undefined,
  ) {
    this.#commitLog = commitLog;
    this.#environment = environment;
    this.#report = { revision: '', state: 'running', executors: 1, ...stored, driver };
    // The last driver's permanent problem stays in the report until a batch succeeds.
    if (stored?.problem && isLasting(stored.problem)) this.#problems.set('batch', stored.problem);
  }

  get report(): Report {
    // The version that a rebuild switches to may mend a sink, so until then the query has not failed.
    const problems = [...this.#problems].map(([owner, problem]): Problem =>
      this.#report.rebuild && owner.startsWith('sink ') && isLasting(problem)
        ? { ...problem, kind: 'transient' }
        : problem,
    );
    const { lastUpgrade: last, plan, migrations } = this.#commitLog.head;
    return {
      ...this.#report,
      keepingUp: this.#report.missingInput ? false : this.#report.keepingUp,
      droppedRows: nonZero(this.#commitLog.head.droppedRows),
      problem: problems.find(isLasting) ?? problems[0],
      lastUpgrade: last && { time: new Date(last.atMs).toISOString(), snapshot: last.snapshot },
      storedPlan: plan && { hash: plan.hash, migrations },
    };
  }

  get problems(): ReadonlyMap<string, Problem> {
    return new Map(this.#problems);
  }

  get hasEnded(): boolean {
    return this.#report.state === 'stopped' || this.#report.state === 'completed';
  }

  update(fields: Partial<Report>): void {
    const { rebuild: before } = this.#report;
    this.#report = { ...this.#report, ...fields };
    const { rebuild } = this.#report;
    if (rebuild !== before) this.#environment.observer?.onRebuild?.(rebuild);
  }

  noteRunning(): void {
    this.update({
      state: 'running',
      stopReason: undefined,
      stoppingSinceMs: undefined,
      cutShort: undefined,
    });
  }

  noteProblem(owner: string, error: unknown): void {
    const problem = problemOf(error);
    if (problem.message !== this.#problems.get(owner)?.message) {
      this.#environment.log(isLasting(problem) ? 'error' : 'warn', problem.message, {
        reason: problem.reason,
      });
    }
    this.#problems.set(owner, problem);
    this.#environment.observer?.onProblem?.(problem);
  }

  clearProblem(owner: string): void {
    this.#problems.delete(owner);
  }

  /** Resolves once the report, as it is now, is durable. */
  write(): Promise<void> {
    const write = this.#lastWrite.then(async () => {
      const { report } = this;
      const text = JSON.stringify(report);
      if (text === this.#written || report.revision === '') return;
      await writeReport(this.#commitLog.checkpoint, this.#commitLog.lease, report);
      this.#written = text;
    });
    this.#lastWrite = write.catch(() => undefined);
    return write;
  }

  publish(signal: AbortSignal): Promise<void> {
    // Failures are ignored, since renewing the lease meets the same ones and acts on them.
    return every(WRITE_AT_MOST_EVERY_MS, signal, () => this.write().catch(() => undefined));
  }
}

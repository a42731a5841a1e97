// One line of live progress at the foot of a terminal. Elsewhere it only logs how far a rebuild is.
import type { WriteStream } from 'node:tty';
import { addDropped, describeDropped, NO_DROPPED_ROWS } from '../crds/dropped-rows.ts';
import { formatDuration } from '../crds/duration.ts';
import { describeRebuild, type RebuildStatus } from '../crds/rebuild.ts';
import { DEAD_LETTERS } from '../crds/sink.ts';
import { type Report, stopReasonOf } from '../engine/checkpoint/control.ts';
import type { Drop } from '../engine/monitoring/drops.ts';
import type { Observer } from '../engine/monitoring/observer.ts';
import {
  backlogRowsOf,
  droppedRowsOf,
  inputRowsOf,
  type Progress,
} from '../engine/monitoring/progress.ts';
import type { Environment } from '../engine/runtime/environment.ts';

const LOG_REBUILD_EVERY_MS = 30_000;

export class StatusLine implements Observer {
  readonly #stream: WriteStream;
  readonly #startMs = performance.now();
  #batchText = '';
  #rebuildText = '';
  #isDrawn = false;
  /** When a rebuild was first seen, or last logged. */
  #rebuildLoggedAtMs: number | undefined;
  #rows = 0;
  #batches = 0;
  #dropped = NO_DROPPED_ROWS;

  constructor(stream: WriteStream) {
    this.#stream = stream;
  }

  /** Whether the run has had a batch or a rebuild. */
  get hasWorked(): boolean {
    return this.#batches > 0 || this.#rebuildLoggedAtMs !== undefined;
  }

  onBatch(progress: Progress): void {
    this.#rows += inputRowsOf(progress);
    this.#batches++;
    this.#dropped = addDropped(this.#dropped, droppedRowsOf(progress));
    if (!this.#stream.isTTY) return;
    const backlogRows = backlogRowsOf(progress);
    const parts = [
      `batch ${progress.batchId} took ${formatDuration(progress.processingMs)}`,
      counted(this.#rows, 'row', 'rows'),
      this.#droppedText(),
      backlogRows > 0 && `about ${grouped(backlogRows)} to go`,
      progress.watermark?.time && `watermark ${progress.watermark.time}`,
    ];
    this.#batchText = parts.filter(Boolean).join(', ');
    this.#redraw();
  }

  onRebuild(rebuild: RebuildStatus | undefined): void {
    const text = rebuild ? `rebuilding ${describeRebuild(rebuild)}` : '';
    const nowMs = performance.now();
    this.#rebuildLoggedAtMs ??= nowMs;
    if (this.#stream.isTTY) {
      this.#rebuildText = text;
      this.#redraw();
    } else if (rebuild && nowMs - this.#rebuildLoggedAtMs >= LOG_REBUILD_EVERY_MS) {
      this.#rebuildLoggedAtMs = nowMs;
      this.say(text);
    }
  }

  onRefused({ origin, rows }: Drop): void {
    if (origin !== DEAD_LETTERS) this.#dropped = addDropped(this.#dropped, { refused: rows });
  }

  /** Wraps an environment so that its output is printed above the status line. */
  around(environment: Environment): Environment {
    return {
      ...environment,
      print: async (text) => {
        this.clear();
        await environment.print(text);
        this.#redraw();
      },
      log: (...entry) => {
        this.clear();
        environment.log(...entry);
        this.#redraw();
      },
    };
  }

  say(message: string): void {
    this.clear();
    this.#stream.write(`weir: ${message}\n`);
  }

  finish(report: Report): void {
    const [state, stopReason] = [report.state, stopReasonOf(report)];
    const seconds = ((performance.now() - this.#startMs) / 1000).toFixed(1);
    const done = `${counted(this.#rows, 'row', 'rows')} in ${counted(this.#batches, 'batch', 'batches')}`;
    const summary = `${state}${stopReason ? ` (${stopReason})` : ''}: ${done}, ${seconds} s`;
    this.say([summary, this.#droppedText()].filter(Boolean).join('; '));
    if (!report.rebuild) return;
    const { of, percent } = report.rebuild;
    this.say(`the rebuild of ${of.join(', ')} is at ${percent}%, and goes on at the next run`);
  }

  clear(): void {
    this.#draw('');
  }

  #droppedText(): string | undefined {
    const dropped = describeDropped(this.#dropped);
    return dropped && `dropped ${dropped}`;
  }

  #redraw(): void {
    this.#draw([this.#rebuildText, this.#batchText].filter(Boolean).join('; '));
  }

  #draw(text: string): void {
    if (text || this.#isDrawn)
      this.#stream.write(`\r\u001b[K${text.slice(0, (this.#stream.columns || 80) - 1)}`);
    this.#isDrawn = text !== '';
  }
}

function counted(count: number, one: string, many: string): string {
  return `${grouped(count)} ${count === 1 ? one : many}`;
}

function grouped(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

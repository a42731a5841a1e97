// The worker thread of one `process` step. It starts when first needed, and again after it has ended.
import { Worker } from 'node:worker_threads';
import { codeOf, WeirError } from '../../errors.ts';
import type { Process } from '../../plan/plan.ts';
import { type Job, type Outcome, positionOf } from './protocol.ts';

const HEAP_MIB = 512;

export class Thread {
  readonly #node: Process;
  #worker: Worker | undefined;

  constructor(node: Process) {
    this.#node = node;
  }

  async run(job: Job, signal: AbortSignal): Promise<Outcome> {
    signal.throwIfAborted();
    const worker = (this.#worker ??= this.#start());
    const { promise, stopListening } = this.#replyOf(worker, signal);
    worker.postMessage(job);
    try {
      return await promise;
    } catch (error) {
      await this.close();
      throw error;
    } finally {
      stopListening();
    }
  }

  async close(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    await worker?.terminate();
  }

  #start(): Worker {
    const worker = new Worker(new URL('./worker.js', import.meta.url), {
      workerData: this.#node,
      // The environment may hold the passwords of sources and sinks.
      env: {},
      execArgv: [],
      stdout: true,
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MIB },
    });
    // Standard output belongs to the console sink.
    worker.stdout.on('data', (bytes: Buffer) => process.stderr.write(bytes));
    // Between two batches, a crash loses nothing.
    const forget = (): void => {
      if (this.#worker === worker) this.#worker = undefined;
    };
    return worker.on('error', forget).on('exit', forget);
  }

  #replyOf(
    worker: Worker,
    signal: AbortSignal,
  ): { promise: Promise<Outcome>; stopListening: () => void } {
    let stopListening = (): void => undefined;
    const promise = new Promise<Outcome>((resolve, reject) => {
      const onError = (error: unknown): void => reject(this.#crash(error));
      const onExit = (code: number): void => onError(`it exited with code ${code}`);
      const onAbort = (): void => reject(signal.reason);
      worker.on('message', resolve).on('error', onError).on('exit', onExit);
      signal.addEventListener('abort', onAbort);
      stopListening = () => {
        worker.off('message', resolve).off('error', onError).off('exit', onExit);
        signal.removeEventListener('abort', onAbort);
      };
    });
    return { promise, stopListening: () => stopListening() };
  }

  #crash(error: unknown): WeirError {
    const place = [`step ${this.#node.step}`, positionOf(error)].filter(Boolean).join(', ');
    const cause =
      codeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY'
        ? `it used more than ${HEAP_MIB} MiB of memory. Keep less in variables and in each key's state`
        : String(error);
    return new WeirError('permanent', 'StepFailed', `${place}: the code crashed: ${cause}`);
  }
}

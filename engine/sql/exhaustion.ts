// Classifies DuckDB's errors, above all running out of memory or scratch disk. Its messages for those
// advise settings that users cannot reach, so they are replaced with ones that name the spec's.
import { tmpdir } from 'node:os';
import { codeOf, messageOf, WeirError } from '../errors.ts';
import { scratchLimitBytes } from './scratch.ts';

const NO_SPACE = /No space left on device|Disk quota exceeded/;
/** An appender's errors do not say their kind. */
const STORAGE_ERROR = /^((IO|FATAL|TransactionContext) Error|Failed to append)/;

/** Whether memory or scratch disk ran out, here or in the executor that reported the error. */
export function isExhaustion(error: unknown): error is WeirError {
  return error instanceof WeirError && ['OutOfMemory', 'ScratchFull'].includes(error.reason);
}

/** Takes DuckDB's own error, before `explainStatement` has replaced it. */
export function isOutOfMemory(error: unknown): boolean {
  return /^(Failed to execute[^:]*: )?Out of Memory Error/.test(messageOf(error));
}

/** Whether DuckDB failed on the values of some row, and so might succeed on the others. */
export function isRowError(error: unknown): boolean {
  return /^(Failed to execute[^:]*: )?(Conversion|Invalid Input|Out of Range) Error/.test(
    messageOf(error),
  );
}

/** Undefined when `work` runs out of memory or scratch disk. */
export async function ifItFits<T>(work: () => Promise<T>): Promise<{ result: T } | undefined> {
  try {
    return { result: await work() };
  } catch (error) {
    if (isExhaustion(error)) return undefined;
    throw error;
  }
}

/** The error to throw for a failed statement. A full disk outside `scratchFolder` is a file sink's. */
export function explainStatement(error: unknown, scratchFolder: string): unknown {
  const message = messageOf(error);
  const isOfStorage = STORAGE_ERROR.test(message);
  if ((isOutOfMemory(error) || isOfStorage) && message.includes('failed to offload'))
    return scratchFull(error);
  if (isOfStorage && NO_SPACE.test(message))
    return message.includes(scratchFolder) ? scratchFull(error) : error;
  // A commit or a checkpoint that runs out reports it as an error of its own kind.
  const isShortOfMemory =
    isOutOfMemory(error) || (isOfStorage && /(allocate|pin) (block|data) of size/.test(message));
  if (!isShortOfMemory) return error;
  return new WeirError(
    'permanent',
    'OutOfMemory',
    'out of memory. Raise spec.resources.limits.memory',
    { cause: error },
  );
}

/** Turns a full disk into `ScratchFull`. Only for code that writes nothing but scratch files. */
export function explainScratchWrite(error: unknown): unknown {
  return ['ENOSPC', 'EDQUOT'].includes(String(codeOf(error))) ? scratchFull(error) : error;
}

function scratchFull(cause: unknown): WeirError {
  const message =
    scratchLimitBytes() === Infinity
      ? `the disk that holds the temporary folder ${tmpdir()} is full. Make room there, or set TMPDIR to a folder on a larger disk`
      : `the pod has no more room to spill in ${tmpdir()}. Raise spec.resources.limits.memory or .ephemeral-storage, or set TMPDIR in podTemplate to a larger volume`;
  return new WeirError('permanent', 'ScratchFull', message, { cause });
}

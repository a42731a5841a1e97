// What a source does about input that is gone, or has changed, before it was read or replayed.
import type { SourceSpec } from '../../crds/source.ts';
import { WeirError } from '../errors.ts';

/** Returns the description, for a batch's `losses`, unless the policy is to fail. */
export function acceptLoss(policy: SourceSpec['onDataLoss'], description: string): string {
  if (policy === 'skip') return description;
  throw new WeirError(
    'permanent',
    'DataLoss',
    `${description}. Put the input back, or set onDataLoss: skip to go on from what is there now`,
  );
}

/** For input that is no longer as it was planned. The next plan finds out what became of it. */
export function inputChanged(what: string): WeirError {
  return new WeirError('transient', 'InputChanged', `${what} changed while it was being read`);
}

/** Input that a replay needs is no longer all there. The message names it, and gives no advice. */
export class HistoryMissing extends WeirError {
  /** The earliest `fromMs` with which a replay would succeed. Undefined if there is none. */
  readonly sinceMs: number | undefined;

  constructor(message: string, sinceMs: number | undefined) {
    super('invalid', 'ChangeRefused', message);
    this.sinceMs = sinceMs;
  }
}

/** One part of a source's history that is missing, and the earliest `fromMs` that avoids it. */
export type Gap = Pick<HistoryMissing, 'message' | 'sinceMs'>;

export function isAvoided({ sinceMs }: Gap, fromMs: number | undefined): boolean {
  return sinceMs !== undefined && fromMs !== undefined && fromMs >= sinceMs;
}

/** The error for a replay that has met one gap, where a new replay would have to avoid them all. */
export function missingHistory(message: string, gaps: readonly Gap[]): HistoryMissing {
  const sinceMs = Math.max(...gaps.map((gap) => gap.sinceMs ?? Infinity));
  return new HistoryMissing(message, Number.isFinite(sinceMs) ? sinceMs : undefined);
}

/** For offsets of older checkpoint formats, under a `startFrom` that may have skipped records. */
export const UNKNOWN_START =
  'the checkpoint is from a version that did not record what startFrom skipped';

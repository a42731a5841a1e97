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

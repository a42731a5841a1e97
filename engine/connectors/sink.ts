// A sink gets committed output only, as numbered pieces, in order. It may get a piece again after a
// crash, or from a deposed driver at any later time. So it compares and advances its marker (the
// number of the last piece it took) atomically with each piece.
import { WeirError } from '../errors.ts';
import type { Column } from '../sql/columns.ts';
import type { Connection } from '../sql/database.ts';

export interface Sink {
  /**
   * Writes a piece, unless the marker shows that it was written. The marker may be missing, or
   * further back than the piece before, when the sink's settings now name another destination.
   * An outage throws a transient error, and the caller tries again.
   */
  deliver(piece: Piece): Promise<void>;

  /** The last piece of this lineage that the destination has; 0 for none, or when it cannot tell. */
  marker(lineage: string): Promise<number>;

  /** Also abandons a delivery in flight. */
  close(): Promise<void>;
}

export interface Piece {
  /** New at a fresh start and at a restore. Markers, file names and idempotency keys hold it. */
  readonly lineage: string;
  /** From 1, without gaps, for each sink and lineage. */
  readonly number: number;
  readonly batchId: number;
  /** The sink's own for the length of the delivery. */
  readonly connection: Connection;
  /** A quoted table name. It is never empty, and `rowid` gives the order of its rows. */
  readonly table: string;
  readonly columns: readonly Column[];
  readonly rows: number;
}

export interface Refusal {
  readonly rowid: number;
  readonly error: string;
}

/**
 * Thrown, with nothing written, when a destination will never take some rows. The caller applies
 * `onError`, commits the outcome, and delivers the piece again without them.
 */
export class RowsRefused extends WeirError {
  readonly refusals: readonly Refusal[];

  constructor(refusals: readonly Refusal[]) {
    super('permanent', 'RowRejected', `a row was refused: ${refusals[0]?.error}`);
    this.refusals = refusals;
  }
}

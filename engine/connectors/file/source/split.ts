// A split is the part of one file that a reader reads. Each file format plans splits on the driver,
// and reads them on an executor.
import { z } from 'zod';
import { inputChanged } from '../../data-loss.ts';
import type { Decoding, Metadata } from '../../formats/decoding.ts';
import type { ReadCounts, ReadTarget } from '../../source.ts';
import { InputFile } from './input.ts';
import { partitionValues } from './partitions.ts';

/** Offsets count bytes of decompressed text, or rows of Parquet. */
export const fileSplit = z.object({
  name: z.string(),
  start: z.number(),
  end: z.number(),
  /** The file's size when the split was planned, and the fingerprint of that many bytes. */
  size: z.number(),
  fingerprint: z.string(),
  /** Why nothing can be read after `end`. The reader reports it as a bad record. */
  damage: z.string().optional(),
});
export type FileSplit = z.output<typeof fileSplit>;

/**
 * What is assumed of a file's writer, which decides whether a last record without a line end is read.
 * - `active`: it is read only if it is certainly complete.
 * - `idle`: it is read if it looks complete.
 * - `finished`: it is read as it stands.
 */
export type WriterState = 'active' | 'idle' | 'finished';

/** A writer counts as idle once its file has been unchanged for this long. */
export const WRITER_IDLE_MS = 5000;

export interface SplitRequest {
  readonly file: InputFile;
  /** The file's size when it was listed. Later bytes are left for another batch. */
  readonly size: number;
  readonly start: number;
  readonly writer: WriterState;
  readonly maxBytes: number;
  readonly maxRows: number;
  readonly readers: number;
}

/** As much of a file as the request's limits allow, and at least one record if there is one. */
export interface SplitPlan {
  /** Set when the split starts later than was asked, because the file begins with a hole. */
  readonly start?: number;
  /** Ascending offsets at which the split can be divided among readers. The last one is its end. */
  readonly boundaries: readonly number[];
  readonly bytes: number;
  /** Exact only when `maxRows` is finite. */
  readonly rows: number;
  /** What follows the split: records that did not fit, an unfinished record, or nothing. */
  readonly rest: 'ready' | 'unfinished' | 'none';
  /** Estimates, for the backlog. */
  readonly rowsInFile: number;
  readonly rowsLeft: number;
  /** How many of the file's bytes must stay unchanged for the offsets to be valid. */
  readonly reliesOnBytes: number;
  /** Whether the last record lacks its line end. */
  readonly unterminated?: boolean;
  readonly damage?: string;
  /** Checksums that identify the records before the split's end, to be stored in the ledger. */
  readonly checksums?: number[];
}

/** The records that a file has in common with an earlier file of the same name. */
export interface Overlap {
  /** The offset after the common records. Undefined when the whole file has to be skipped. */
  readonly offset: number | undefined;
  /** Whether the last records that were read were found, so that all after `offset` is new. */
  readonly exact: boolean;
}

export interface FileFormat {
  planSplit(request: SplitRequest): Promise<SplitPlan>;
  /** Undefined when the file has none of the records with these checksums. */
  findOverlap(file: InputFile, checksums: readonly number[]): Promise<Overlap | undefined>;
  read(splits: readonly FileSplit[], into: ReadTarget): Promise<ReadCounts>;
  close(): Promise<void>;
}

/** How often a plan is tried when files change while it is made. */
export const MAX_ATTEMPTS = 4;
/** For estimates of the backlog, until a file has been planned. */
export const USUAL_ROW_BYTES = 100;

/** Giving a reader less than this costs more than it saves. */
export const MIN_RANGE_BYTES = 16 * 1024;
/** The least distance between two boundaries. */
export const MIN_BOUNDARY_BYTES = MIN_RANGE_BYTES / 8;

/** Evenly spaced offsets between `start` and `end`, enough to give the readers equal shares. */
export function evenOffsets(start: number, end: number, bytes: number, readers: number): number[] {
  const count = readers > 1 ? Math.min(readers * 16, Math.floor(bytes / MIN_BOUNDARY_BYTES)) : 0;
  return Array.from(
    { length: count },
    (_, index) => start + Math.floor(((end - start) * index) / count),
  ).filter((offset, index, all) => offset > (all[index - 1] ?? offset));
}

/** Opens the split's file for `use`. Throws `InputChanged` unless it still holds what was planned. */
export async function withSplitFile<T>(
  { name, size, fingerprint }: FileSplit,
  folder: string,
  use: (file: InputFile) => Promise<T>,
): Promise<T> {
  const file = InputFile.open(name, folder);
  try {
    if (file?.fingerprint(size) !== fingerprint) throw inputChanged(name);
    const result = await use(file);
    // A log may be truncated, and grow again, while it is read.
    if (file.wasOverwritten(size, fingerprint)) throw inputChanged(name);
    return result;
  } finally {
    file?.close();
  }
}

export function metadataOf(file: InputFile, decoding: Decoding): Metadata {
  return {
    _file: file.name,
    _timestamp: new Date(file.modifiedMs).toISOString(),
    folders: partitionValues(file.name, decoding),
  };
}

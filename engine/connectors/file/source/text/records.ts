// Finds the records in a range of a file's content, reading a bounded window at a time.
import { MAX_RECORD_BYTES } from '../../../formats/decoding.ts';
import { countOf, type Splitter } from '../../../formats/splitters.ts';
import type { Content } from './content.ts';

export const WINDOW_BYTES = 2 ** 20;
export const SEEK_BYTES = 16 * 1024;

/** The consecutive records that were found in one window. */
export interface RecordRun {
  /** The offset of `bytes` in the content. */
  readonly offset: number;
  /** A record that is too large is cut short, just over the limit. */
  readonly bytes: Buffer;
  /** Where each record starts and ends within `bytes`. */
  readonly starts: readonly number[];
  readonly ends: readonly number[];
  /** The offset at which the next run starts. */
  readonly next: number;
  /** The line ends in the part of a record that was cut off. */
  readonly skippedLines?: number;
  /** Whether the last record lacks its line end. */
  readonly unterminated?: boolean;
}

interface ScanRange {
  readonly start: number;
  /** Infinity for the content's own end. */
  readonly end: number;
  /** Whether what is left at the end is a record, and not the start of one still being written. */
  readonly isRecord: (rest: Buffer) => boolean;
  /** Of `WINDOW_BYTES`, to read into. */
  readonly buffer?: Buffer | undefined;
}

/** The offset after the first line end from `offset` on, or the content's end if there is none. */
export async function nextLineStart(
  content: Content,
  offset: number,
  { newline }: { readonly newline: number },
): Promise<number> {
  for (let at = offset; ; at += SEEK_BYTES) {
    const bytes = await content.read(at, at + SEEK_BYTES);
    const found = bytes.indexOf(newline);
    if (found >= 0) return at + found + 1;
    if (bytes.length < SEEK_BYTES) return at + bytes.length;
  }
}

export async function* recordRuns(
  content: Content,
  { splitter, newline }: { readonly splitter: Splitter; readonly newline: number },
  range: ScanRange,
): AsyncGenerator<RecordRun> {
  const read = (start: number, length: number): Promise<Buffer> =>
    content.read(
      start,
      Math.min(start + length, range.end),
      length > WINDOW_BYTES ? undefined : range.buffer,
    );

  for (let offset = range.start, length = WINDOW_BYTES; offset < range.end;) {
    const bytes = await read(offset, length);
    const atEnd = bytes.length < length;
    const starts: number[] = [];
    const ends: number[] = [];
    let at = splitter.skipGap(bytes, 0);
    let unterminated = false;
    while (at < bytes.length) {
      let end = splitter.end(bytes, at, false);
      const exhausted = atEnd ? end < 0 && range.isRecord(bytes.subarray(at)) : at === 0;
      if (end < 0 && exhausted && (atEnd || length > MAX_RECORD_BYTES)) {
        end = splitter.end(bytes, at, true);
        unterminated = end < 0 && atEnd;
        if (unterminated) end = bytes.length;
      }
      if (end < 0) break;
      starts.push(at);
      ends.push(end);
      at = splitter.skipGap(bytes, end);
    }

    if (at > 0) {
      yield { offset, bytes: bytes.subarray(0, at), starts, ends, next: offset + at, unterminated };
      offset += at;
      length = WINDOW_BYTES;
    } else if (!atEnd && length <= MAX_RECORD_BYTES) {
      length = Math.min(length * 4, MAX_RECORD_BYTES + 1);
    } else if (!atEnd) {
      // The record is too large, so its end is found without keeping its bytes.
      const findEnd = splitter.passOver();
      let next = offset;
      let lines = -countOf(newline, bytes);
      let end = -1;
      for (let more = bytes; more.length > 0; more = await read(next, WINDOW_BYTES)) {
        end = findEnd(more);
        const passed = end < 0 ? more : more.subarray(0, end);
        next += passed.length;
        lines += countOf(newline, passed);
        if (end >= 0) break;
      }
      if (end < 0 && !range.isRecord(bytes)) return;
      const record = { starts: [0], ends: [bytes.length], unterminated: end < 0 };
      yield { offset, bytes, ...record, next, skippedLines: lines };
      offset = next;
      length = WINDOW_BYTES;
    }
    if (atEnd) return;
  }
}

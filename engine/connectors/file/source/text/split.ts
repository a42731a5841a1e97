// The three ways to read a split of text: by its records, or, for CSV and plain text, by DuckDB, in
// place or from a copy.
import { inputChanged } from '../../../data-loss.ts';
import { toUtf8 } from '../../../formats/encodings.ts';
import type { Layout } from '../../../formats/layout.ts';
import { CR, LF } from '../../../formats/splitters.ts';
import type { Spool } from '../../../formats/spool.ts';
import type { FileSplit } from '../split.ts';
import type { InputFile } from '../input.ts';
import type { Content } from './content.ts';
import { type RecordRun, recordRuns, WINDOW_BYTES } from './records.ts';

const LARGE_BYTES = 2 ** 20;
/** A file that was modified this recently may change again while DuckDB reads it. */
const RECENT_MS = 1000;

export interface OpenSplit {
  readonly split: FileSplit;
  readonly file: InputFile;
  readonly content: Content;
  readonly layout: Layout;
  readonly start: number;
}

/**
 * Skips the header, or the late line end of a record that was read without it, which is no empty
 * line.
 */
export async function firstRecordOffset(
  { start, end }: FileSplit,
  content: Content,
  { kind, bodyStart, newline }: Layout,
): Promise<number> {
  if (start <= bodyStart || (kind !== 'csv' && kind !== 'text')) return Math.max(start, bodyStart);
  const bytes = await content.read(start - 1, Math.min(start + 2, end));
  if (bytes[0] === newline) return start;
  const [lineEnd = ''] = /^\r?\n?/.exec(bytes.toString('latin1', 1)) ?? [];
  return start + lineEnd.length;
}

export async function canReadInPlace(opened: OpenSplit): Promise<boolean> {
  if (!isLargeAndWhole(opened)) return false;
  for (let at = 0; at < opened.split.end; at += WINDOW_BYTES) {
    const bytes = await opened.content.read(at, at + WINDOW_BYTES + 1);
    if (opened.layout.kind === 'text' ? bytes.includes(CR) : hasLoneReturn(bytes)) return false;
  }
  return true;
}

/**
 * Finds a CR without an LF, which DuckDB's CSV reader may take for a line end. Ignores the last
 * byte.
 */
function hasLoneReturn(bytes: Buffer): boolean {
  for (let at = bytes.indexOf(CR); at >= 0; at = bytes.indexOf(CR, at + 1)) {
    if ((bytes[at + 1] ?? LF) !== LF) return true;
  }
  return false;
}

/** Where line ends are mixed, DuckDB finds blank lines that are not there. */
function withoutReturns(bytes: Buffer): Buffer {
  if (!bytes.includes(CR)) return bytes;
  return Buffer.from(bytes.toString('latin1').replaceAll('\r', ''), 'latin1');
}

function isLargeAndWhole({ split, file, content, layout, start }: OpenSplit): boolean {
  const startsPlainly = layout.kind === 'csv' ? layout.headerStart === 0 : start === 0;
  return (
    startsPlainly &&
    start === layout.bodyStart &&
    content.size === file.size &&
    split.end === file.size &&
    file.size >= LARGE_BYTES &&
    Math.abs(Date.now() - file.modifiedMs) > RECENT_MS &&
    layout.encoding === 'utf-8' &&
    !/[*?[]/.test(file.path)
  );
}

/** With a `buffer`, a run's bytes are good only until the next run. */
export async function* recordsOf(opened: OpenSplit, buffer?: Buffer): AsyncGenerator<RecordRun> {
  const { split, content, layout, start } = opened;
  const range = { start, end: split.end, isRecord: () => true, buffer };
  let reached = start;
  for await (const run of recordRuns(content, layout, range)) {
    reached = run.next;
    yield run;
  }
  if (reached < split.end) throw inputChanged(split.name);
}

/** Appends the split to a scratch file. False when DuckDB might divide the copy into other records. */
export async function copyToSpool(opened: OpenSplit, spool: Spool): Promise<boolean> {
  const { split, content, layout, start } = opened;
  // One buffer is reused, as collecting one for each window would cost as much as the copying.
  const buffer =
    split.end - start > WINDOW_BYTES ? Buffer.allocUnsafe(WINDOW_BYTES + 1) : undefined;
  for (let at = start; at < split.end; at += WINDOW_BYTES) {
    const end = Math.min(at + WINDOW_BYTES + 1, split.end);
    if (at > start) await spool.flush();
    const bytes = await content.read(at, end, buffer);
    if (bytes.length < end - at) throw inputChanged(split.name);
    if (hasLoneReturn(bytes)) return false;
    const part = toUtf8(bytes.subarray(0, WINDOW_BYTES), layout.encoding);
    if (!part) return false;
    await spool.write(layout.kind === 'text' ? withoutReturns(part) : part);
    if (at + WINDOW_BYTES >= split.end && bytes.at(-1) !== LF) {
      const needsReturn =
        layout.kind === 'csv' && bytes.at(-1) !== CR && content.head.includes('\r\n');
      await spool.write(Buffer.from(needsReturn ? '\r\n' : '\n'));
    }
  }
  return true;
}

// The ways to get at a piece of text: in place, as a copy for DuckDB, or record by record.
import { inputChanged } from '../data-loss.ts';
import { MAX_RECORD_BYTES } from '../formats/decoding.ts';
import { toUtf8, UNDECIDED } from '../formats/encodings.ts';
import type { Layout } from '../formats/layout.ts';
import { asJsonLine, CR, LF } from '../formats/splitters.ts';
import type { Spool } from '../formats/spool.ts';
import type { Content } from './source-content.ts';
import type { Piece } from './source-cut.ts';
import type { InputFile } from './source-input.ts';
import { type RecordRun, recordRuns, WINDOW_BYTES } from './source-records.ts';

const LARGE_BYTES = 2 ** 20;
/** A file that changed this lately may change again while DuckDB reads it. */
const LIVE_MS = 1000;

export interface Opened {
  readonly piece: Piece;
  readonly file: InputFile;
  readonly content: Content;
  readonly layout: Layout;
  readonly start: number;
}

export async function canReadInPlace(opened: Opened): Promise<boolean> {
  if (!isLargeAndWhole(opened)) return false;
  if (opened.layout.kind === 'jsonLines') return true;
  for (let at = 0; at < opened.piece.end; at += WINDOW_BYTES) {
    const bytes = await opened.content.read(at, at + WINDOW_BYTES + 1);
    if (opened.layout.kind === 'text' ? bytes.includes(CR) : hasLoneReturn(bytes)) return false;
  }
  return true;
}

/** DuckDB's CSV reader may end a line there. The last byte is not judged. */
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

function isLargeAndWhole({ piece, file, content, layout, start }: Opened): boolean {
  const startsPlainly =
    layout.kind === 'csv' ? layout.headerStart === 0 : start === 0 && layout.kind !== 'jsonValues';
  return (
    startsPlainly &&
    start === layout.bodyStart &&
    content.size === file.size &&
    piece.end === file.size &&
    file.size >= LARGE_BYTES &&
    Math.abs(Date.now() - file.modifiedMs) > LIVE_MS &&
    [UNDECIDED, 'utf-8'].includes(layout.encoding) &&
    !/[*?[]/.test(file.path)
  );
}

export async function* runsOf({
  piece,
  content,
  layout,
  start,
}: Opened): AsyncGenerator<RecordRun> {
  let reached = start;
  for await (const run of recordRuns(content, layout, {
    start,
    end: piece.end,
    isRecord: () => true,
  })) {
    reached = run.next;
    yield run;
  }
  if (reached < piece.end) throw inputChanged(piece.name);
}

/** False when DuckDB might find other records in the copy than there are. */
export async function copy(opened: Opened, spool: Spool): Promise<boolean> {
  const { piece, content, layout, start } = opened;
  if (layout.kind === 'jsonValues') {
    for await (const { bytes, starts, ends } of runsOf(opened)) {
      const records = starts.map((at, index) => bytes.subarray(at, ends[index]));
      // What stands in for a record that is too large must not pass for JSON.
      const lines = records.map((record) =>
        asJsonLine(record.length > MAX_RECORD_BYTES ? record.subarray(0, 1) : record),
      );
      await spool.write(toUtf8(Buffer.concat(lines), layout.encoding));
    }
    return true;
  }
  for (let at = start; at < piece.end; at += WINDOW_BYTES) {
    const end = Math.min(at + WINDOW_BYTES + 1, piece.end);
    const bytes = await content.read(at, end);
    if (bytes.length < end - at) throw inputChanged(piece.name);
    if (layout.kind !== 'jsonLines' && hasLoneReturn(bytes)) return false;
    const part = toUtf8(bytes.subarray(0, WINDOW_BYTES), layout.encoding);
    await spool.write(layout.kind === 'text' ? withoutReturns(part) : part);
    if (at + WINDOW_BYTES >= piece.end && bytes.at(-1) !== LF) {
      const needsReturn =
        layout.kind === 'csv' && bytes.at(-1) !== CR && content.head.includes('\r\n');
      await spool.write(Buffer.from(needsReturn ? '\r\n' : '\n'));
    }
  }
  return true;
}

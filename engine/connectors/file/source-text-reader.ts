// Reads pieces of text files. A large whole file is read by DuckDB where it lies. Parts of files,
// and small ones, are first joined in a scratch file, so that any number of them take one statement.
import { inputChanged } from '../data-loss.ts';
import type { CarefulPath } from '../formats/careful-path.ts';
import { Decoder } from '../formats/decoder.ts';
import { type Decoding, MAX_RECORD_BYTES, type Metadata } from '../formats/decoding.ts';
import { toUtf8, UNDECIDED } from '../formats/encodings.ts';
import { HEAD_BYTES, type Layout, layoutOf } from '../formats/layout.ts';
import { Spool } from '../formats/spool.ts';
import { asJsonLine, countOf, LF } from '../formats/splitters.ts';
import type { ReadCounts, ReadTarget } from '../source.ts';
import { type Content, Contents } from './source-content.ts';
import type { Piece } from './source-cut.ts';
import type { InputFile } from './source-input.ts';
import { pacer } from './source-listing.ts';
import { checkUnchanged, metadataOf, withPiece } from './source-piece.ts';
import { type RecordRun, recordRuns, WINDOW_BYTES } from './source-records.ts';

const LARGE_BYTES = 2 ** 20;
/** A file that changed this lately may change again while DuckDB reads it. */
const LIVE_MS = 1000;
/** Bounds how much one bad record sends down the careful path, among many small files. */
const JOINED_BYTES = 8 * 2 ** 20;

interface Opened {
  readonly piece: Piece;
  readonly file: InputFile;
  readonly content: Content;
  readonly layout: Layout;
  readonly start: number;
}

interface Joined {
  readonly key: string;
  readonly layout: Layout;
  readonly metadata: Metadata;
  readonly pieces: Piece[];
  readonly spool: Spool;
}

export class TextReader {
  readonly #decoder: Decoder;
  readonly #folder: string;
  // The careful path goes over what the fast one has passed, so each has its own place in a file.
  readonly #fastContents: Contents;
  readonly #carefulContents: Contents;
  #counted = { name: '', offset: 0, line: 1, fingerprint: '', size: 0 };

  constructor(decoding: Decoding, folder: string) {
    this.#decoder = new Decoder(decoding);
    this.#folder = folder;
    this.#fastContents = new Contents(decoding.spec.encoding);
    this.#carefulContents = new Contents(decoding.spec.encoding);
  }

  async read(pieces: readonly Piece[], into: ReadTarget): Promise<ReadCounts> {
    const careful = this.#decoder.carefulPath(into);
    const pause = pacer();
    let fastRows = 0;
    let joined: Joined | undefined;

    const settle = async (taken: readonly Piece[], rows: number | undefined): Promise<void> => {
      if (rows !== undefined) fastRows += rows;
      else
        for (const piece of taken)
          await Promise.all([this.#readCarefully(piece, careful), pause()]);
    };
    const insertJoined = async (): Promise<void> => {
      if (!joined) return;
      const { spool, layout, metadata } = joined;
      await careful.flush();
      const file = { ...spool.finish(), hasHeader: false };
      const rows =
        file.bytes > 0 ? await this.#decoder.insertFast(file, layout, metadata, into) : 0;
      spool.remove();
      await settle(joined.pieces, rows);
      joined = undefined;
    };

    try {
      for (const piece of pieces) {
        await this.#open(piece, this.#fastContents, async (opened) => {
          const { file, layout } = opened;
          const key = this.#fastKey(opened);
          const inPlace = canReadInPlace(opened);
          if (inPlace || key !== joined?.key || (joined?.spool.bytes ?? 0) > JOINED_BYTES) {
            await insertJoined();
          }
          if (key === undefined) return settle([piece], undefined);
          if (inPlace) {
            await careful.flush();
            const whole = { path: file.path, bytes: file.size, hasHeader: layout.bodyStart > 0 };
            const rows = await this.#decoder.insertFast(whole, layout, metadataOf(file), into);
            if (rows !== undefined) checkUnchanged(file);
            return settle([piece], rows);
          }
          const { database } = into.connection;
          joined ??= {
            key,
            layout,
            metadata: metadataOf(file),
            pieces: [],
            spool: new Spool(database),
          };
          joined.pieces.push(piece);
          return copy(opened, joined.spool);
        });
        await pause();
      }
      await insertJoined();
    } finally {
      joined?.spool.remove();
    }
    await careful.flush();
    return { rows: fastRows + careful.rows, badRecords: careful.badRecords };
  }

  #open<T>(piece: Piece, contents: Contents, use: (opened: Opened) => Promise<T>): Promise<T> {
    return withPiece(piece, this.#folder, async (file) => {
      const content = await contents.of(file, piece.size);
      const { head } = content;
      const layout = layoutOf(head, head.length < HEAD_BYTES, this.#decoder.decoding);
      return use({ piece, file, content, layout, start: Math.max(piece.start, layout.bodyStart) });
    });
  }

  /** Pieces with one key can be joined. Undefined when a piece needs the careful path. */
  #fastKey({ piece, layout }: Opened): string | undefined {
    const wanted = this.#decoder.decoding.targets.map((target) => target.metadata);
    const key = this.#decoder.fastKey(layout);
    if (key === undefined || piece.damage || wanted.includes('_offset')) return undefined;
    if (!wanted.includes('_file') && !wanted.includes('_timestamp')) return key;
    return piece.end - piece.start < HEAD_BYTES ? undefined : `${key} ${piece.name}`;
  }

  #readCarefully(piece: Piece, careful: CarefulPath): Promise<void> {
    return this.#open(piece, this.#carefulContents, async (opened) => {
      const { file, layout } = opened;
      const ofFile = metadataOf(file);
      let line = await this.#firstLine(opened);
      for await (const run of runsOf(opened)) {
        let lineEnd = run.bytes.indexOf(layout.newline);
        const countLinesBefore = (offset: number): void => {
          for (; lineEnd >= 0 && lineEnd < offset; line++) {
            lineEnd = run.bytes.indexOf(layout.newline, lineEnd + 1);
          }
        };
        for (const [index, start] of run.starts.entries()) {
          countLinesBefore(start);
          this.#decoder.addRecord(careful, run.bytes.subarray(start, run.ends[index]), layout, {
            position: `${piece.name}, line ${line}`,
            metadata: { _file: ofFile._file, _timestamp: ofFile._timestamp, _offset: String(line) },
          });
          if (careful.full) await careful.flush();
        }
        countLinesBefore(Infinity);
        line += run.linesPassedOver ?? 0;
      }
      if (piece.damage)
        careful.reject({ position: `${piece.name}, line ${line}`, text: '' }, piece.damage);
      this.#counted = { ...piece, offset: piece.end, line };
    });
  }

  /** Counts on from the last piece that needed line numbers, if it came earlier in the same file. */
  async #firstLine({ piece, file, content, layout, start }: Opened): Promise<number> {
    const counted = this.#counted;
    const earlier =
      counted.name === piece.name &&
      counted.offset <= start &&
      file.fingerprint(counted.size) === counted.fingerprint;
    let line = earlier ? counted.line : 1;
    for (let at = earlier ? counted.offset : 0; at < start; at += WINDOW_BYTES) {
      line += countOf(layout.newline, await content.read(at, Math.min(at + WINDOW_BYTES, start)));
    }
    return line;
  }
}

function canReadInPlace({ piece, file, content, layout, start }: Opened): boolean {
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

async function* runsOf({ piece, content, layout, start }: Opened): AsyncGenerator<RecordRun> {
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

async function copy(opened: Opened, spool: Spool): Promise<void> {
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
    return;
  }
  for (let at = start; at < piece.end; at += WINDOW_BYTES) {
    const end = Math.min(at + WINDOW_BYTES, piece.end);
    const bytes = await content.read(at, end);
    if (bytes.length < end - at) throw inputChanged(piece.name);
    await spool.write(toUtf8(bytes, layout.encoding));
    if (end === piece.end && bytes.at(-1) !== LF) {
      await spool.write(Buffer.from(content.head.includes('\r\n') ? '\r\n' : '\n'));
    }
  }
}

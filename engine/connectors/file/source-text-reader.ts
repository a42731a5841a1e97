// Reads pieces of text files. A large whole file is read by DuckDB where it lies. Parts of files,
// and small ones, are first joined in a scratch file, so that any number of them take one statement.
import type { CarefulPath } from '../formats/careful-path.ts';
import { Decoder } from '../formats/decoder.ts';
import { type Decoding, type Metadata } from '../formats/decoding.ts';
import { HEAD_BYTES, type Layout, layoutOf } from '../formats/layout.ts';
import { Spool } from '../formats/spool.ts';
import { countOf } from '../formats/splitters.ts';
import type { ReadCounts, ReadTarget } from '../source.ts';
import { Contents } from './source-content.ts';
import type { Piece } from './source-cut.ts';
import { pacer } from './source-listing.ts';
import { checkUnchanged, metadataOf, withPiece } from './source-piece.ts';
import { WINDOW_BYTES } from './source-records.ts';
import { canReadInPlace, copy, type Opened, runsOf } from './source-text-piece.ts';

/** Bounds how much one bad record sends down the careful path, among many small files. */
const JOINED_BYTES = 8 * 2 ** 20;

interface Joined {
  readonly key: string;
  readonly layout: Layout;
  readonly metadata: Metadata;
  readonly pieces: Piece[];
  readonly spool: Spool;
  doubtful?: boolean;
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
      else for (const piece of taken) await this.#readCarefully(piece, careful).then(pause);
    };
    const insertJoined = async (): Promise<void> => {
      if (!joined) return;
      const { spool, layout, metadata } = joined;
      await careful.flush();
      const file = { ...spool.finish(), hasHeader: false };
      const rows = joined.doubtful
        ? undefined
        : await this.#decoder.insertFast(file, layout, metadata, into);
      spool.remove();
      await settle(joined.pieces, rows);
      joined = undefined;
    };

    try {
      for (const piece of pieces) {
        await this.#open(piece, this.#fastContents, async (opened) => {
          const { file, layout } = opened;
          const key = this.#fastKey(opened);
          const inPlace = key !== undefined && (await canReadInPlace(opened));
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
          if (!(await copy(opened, joined.spool))) joined.doubtful = true;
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

// Reads splits of text files. JSON goes to the decoder a window at a time. DuckDB reads CSV and text:
// a large whole file in place, and small files and parts of files from a scratch file, so that one
// statement reads any number of them. Whatever it cannot read exactly is decoded record by record.
import { Decoder } from '../../../formats/decoder.ts';
import type { Decoding, Metadata } from '../../../formats/decoding.ts';
import { toUtf8 } from '../../../formats/encodings.ts';
import type { RecordWriter } from '../../../formats/json-decoder/json-decoder.ts';
import { HEAD_BYTES, type Layout } from '../../../formats/layout.ts';
import { LF, runsOfLines } from '../../../formats/splitters.ts';
import { Spool } from '../../../formats/spool.ts';
import type { ReadCounts, ReadTarget } from '../../../source.ts';
import { timeSlicer } from '../disk.ts';
import { type FileSplit, metadataOf, withSplitFile } from '../split.ts';
import { Contents } from './content.ts';
import { LineNumbers, recordsOrigin, runsOrigin } from './line-numbers.ts';
import { WINDOW_BYTES } from './records.ts';
import {
  canReadInPlace,
  copyToSpool,
  firstRecordOffset,
  type OpenSplit,
  recordsOf,
} from './split.ts';
import { TextFile } from './text-file.ts';

/** Limits a scratch file, because one bad record has all its splits decoded record by record. */
const MAX_SPOOL_BYTES = 8 * 2 ** 20;

interface Spooled {
  readonly key: string;
  readonly layout: Layout;
  readonly metadata: Metadata;
  readonly splits: FileSplit[];
  readonly spool: Spool;
  /** Set when DuckDB might divide the scratch file into other records than the splits have. */
  isAmbiguous?: boolean;
}

export class TextReader {
  readonly #decoder: Decoder;
  readonly #folder: string;
  readonly #contents: Contents;
  /** What the fast path has refused is read again, which needs a stream of its own. */
  readonly #refusedContents: Contents;
  readonly #lineNumbers: LineNumbers;
  readonly #hasOffset: boolean;
  /** It is used again, as collecting a buffer for each window would cost as much as reading it. */
  #window: Buffer | undefined;

  constructor(decoding: Decoding, folder: string) {
    const { encoding } = decoding.spec;
    this.#decoder = new Decoder(decoding);
    this.#folder = folder;
    this.#contents = new Contents(encoding);
    this.#refusedContents = new Contents(encoding);
    this.#lineNumbers = new LineNumbers(folder, encoding);
    this.#hasOffset = decoding.targets.some(({ metadata }) => metadata === '_offset');
  }

  async read(splits: readonly FileSplit[], into: ReadTarget): Promise<ReadCounts> {
    let fastRows = 0;
    const { rows, badRecords } = await this.#decoder.write(into, async (writer) => {
      fastRows = await this.#readSplits(splits, writer, into);
    });
    return { rows: fastRows + rows, badRecords };
  }

  /** Returns how many rows the fast path inserted. */
  async #readSplits(
    splits: readonly FileSplit[],
    writer: RecordWriter,
    into: ReadTarget,
  ): Promise<number> {
    const yieldIfDue = timeSlicer();
    let fastRows = 0;
    let spooled: Spooled | undefined;

    /** `rows` is what the fast path inserted, or undefined if it could not read the splits. */
    const countOrDecode = async (
      taken: readonly FileSplit[],
      rows: number | undefined,
    ): Promise<void> => {
      if (rows !== undefined) fastRows += rows;
      else {
        for (const split of taken) {
          await this.#open(split, this.#refusedContents, (opened) => this.#decode(opened, writer));
          await yieldIfDue();
        }
      }
    };
    const insertSpooled = async (): Promise<void> => {
      if (!spooled) return;
      const { spool, layout, metadata } = spooled;
      await writer.flush();
      const file = { ...spool.finish(), hasHeader: false };
      const rows = spooled.isAmbiguous
        ? undefined
        : await this.#decoder.insertFast(file, layout, metadata, into);
      spool.remove();
      await countOrDecode(spooled.splits, rows);
      spooled = undefined;
    };

    try {
      for (const split of splits) {
        await this.#open(split, this.#contents, async (opened) => {
          const { file, layout } = opened;
          const metadata = metadataOf(file, this.#decoder.decoding);
          const key = this.#fastKey(opened, metadata);
          const inPlace = key !== undefined && (await canReadInPlace(opened));
          if (inPlace || key !== spooled?.key || (spooled?.spool.bytes ?? 0) > MAX_SPOOL_BYTES) {
            await insertSpooled();
          }
          if (key === undefined) return this.#decode(opened, writer);
          if (inPlace) {
            await writer.flush();
            const whole = { path: file.path, bytes: file.size, hasHeader: layout.bodyStart > 0 };
            const rows = await this.#decoder.insertFast(whole, layout, metadata, into);
            if (rows !== undefined) file.checkUnchanged();
            return countOrDecode([split], rows);
          }
          const { database } = into.connection;
          spooled ??= { key, layout, metadata, splits: [], spool: new Spool(database) };
          spooled.splits.push(split);
          if (!(await copyToSpool(opened, spooled.spool))) spooled.isAmbiguous = true;
        });
        await yieldIfDue();
      }
      await insertSpooled();
    } finally {
      spooled?.spool.remove();
    }
    return fastRows;
  }

  #open<T>(
    split: FileSplit,
    contents: Contents,
    use: (opened: OpenSplit) => Promise<T>,
  ): Promise<T> {
    return withSplitFile(split, this.#folder, async (file) => {
      const text = new TextFile(file, this.#decoder.decoding, contents);
      const { content, layout } = await text.open(split.size);
      const start = await firstRecordOffset(split, content, layout);
      return use({ split, file, content, layout, start });
    });
  }

  /** Splits with the same key can be concatenated. Undefined if the fast path cannot read it. */
  #fastKey({ split, layout }: OpenSplit, { folders = new Map() }: Metadata): string | undefined {
    const wanted = this.#decoder.decoding.targets.map((target) => target.metadata);
    const key = this.#decoder.fastKey(layout);
    if (key === undefined || split.damage || this.#hasOffset) return undefined;
    if (!wanted.includes('_file') && !wanted.includes('_timestamp')) {
      return `${key} ${JSON.stringify([...folders])}`;
    }
    return split.end - split.start < HEAD_BYTES ? undefined : `${key} ${split.name}`;
  }

  #decode(opened: OpenSplit, writer: RecordWriter): Promise<void> {
    const { kind, newline } = opened.layout;
    const inRuns = kind === 'jsonLines' && newline === LF && !this.#hasOffset;
    return inRuns ? this.#decodeRuns(opened, writer) : this.#decodeRecords(opened, writer);
  }

  /** Leaves it to the decoder to find each line's end. */
  async #decodeRuns(opened: OpenSplit, writer: RecordWriter): Promise<void> {
    const { split, file, layout } = opened;
    const origin = runsOrigin(split.name, this.#lineNumbers.of(opened));
    const place = { origin, id: 0, metadata: metadataOf(file, this.#decoder.decoding) };
    if (split.end - split.start > WINDOW_BYTES) this.#window ??= Buffer.allocUnsafe(WINDOW_BYTES);
    const runs = recordsOf(
      { ...opened, layout: { ...layout, splitter: runsOfLines } },
      this.#window,
    );
    for await (const { bytes, skippedLines } of runs) {
      const lines = skippedLines === undefined ? toUtf8(bytes, layout.encoding) : undefined;
      if (lines) this.#decoder.addJsonLines(writer, lines, place);
      // One line is too long, or is not in the file's encoding.
      for (let at = 0; !lines && at < bytes.length;) {
        const end = bytes.indexOf(LF, at) + 1 || bytes.length;
        this.#decoder.addRecord(writer, bytes.subarray(at, end), layout, place);
        if (writer.isFull) await writer.drain();
        at = end;
      }
      await writer.drain();
    }
    if (split.damage) writer.reject('', split.damage, place);
  }

  async #decodeRecords(opened: OpenSplit, writer: RecordWriter): Promise<void> {
    const { split, file, layout } = opened;
    const lines = this.#lineNumbers.of(opened);
    const origin = recordsOrigin(split.name, lines);
    const shared = metadataOf(file, this.#decoder.decoding);
    const firstLine = this.#hasOffset ? await lines.first() : undefined;
    for await (const run of recordsOf(opened)) {
      let lineEnd = run.bytes.indexOf(layout.newline);
      const countLinesBefore = (offset: number): void => {
        for (; lineEnd >= 0 && lineEnd < offset; lines.count++) {
          lineEnd = run.bytes.indexOf(layout.newline, lineEnd + 1);
        }
      };
      for (const [index, start] of run.starts.entries()) {
        countLinesBefore(start);
        const id = lines.count;
        const metadata = firstLine ? { ...shared, _offset: String(firstLine + id) } : shared;
        const record = run.bytes.subarray(start, run.ends[index]);
        this.#decoder.addRecord(writer, record, layout, { origin, id, metadata });
        if (writer.isFull) await writer.drain();
      }
      countLinesBefore(Infinity);
      lines.count += run.skippedLines ?? 0;
    }
    if (split.damage) writer.reject('', split.damage, { origin, id: lines.count });
  }
}

// Compares the content of listed files with ledger entries, and with each other.
import { inputChanged } from '../../data-loss.ts';
import { CR, LF } from '../../formats/splitters.ts';
import type { FileFormats } from './formats.ts';
import { InputFile } from './input.ts';
import { type Entry, historyOf, isAtStart, lastSeen, wholeFileEntry } from './ledger.ts';
import type { ListedFile } from './listed-file.ts';
import { isCompressedName } from './rotated-names.ts';
import type { Overlap } from './split.ts';
import type { TextFile } from './text/text-file.ts';

/** Keys for finding the entries that a file may match: it shares at least one with each of them. */
interface Digest {
  readonly fingerprint: string;
  readonly firstChecksum: number | undefined;
}

export class FileComparer {
  readonly #formats: FileFormats;
  readonly #folder: string;
  readonly #digests = new WeakMap<ListedFile, Digest>();
  readonly #copies = new WeakMap<ListedFile, { original: ListedFile; isCopy: boolean }>();

  constructor(formats: FileFormats, folder: string) {
    this.#formats = formats;
    this.#folder = folder;
  }

  /** Throws `InputChanged` unless the file is still the listed one, and no shorter. */
  async open<T>(
    listed: ListedFile,
    use: (file: InputFile, text: TextFile | undefined) => Promise<T>,
  ): Promise<T> {
    const file = InputFile.open(listed.name, this.#folder);
    try {
      if (file?.inode !== listed.inode || file.size < listed.size) throw inputChanged(listed.name);
      return await use(file, this.#formats.textOf(file));
    } finally {
      file?.close();
    }
  }

  /** The entry, adjusted to this file, if the file begins with all that the entry has read. */
  entryFor(entry: Entry, listed: ListedFile): Promise<Entry | undefined> {
    return this.open(listed, async (file, text) => {
      const { offset, relied, unterminated, passedOver } = entry;
      if (file.startsWith(entry)) {
        if (entry.marks || offset === undefined || !text || text.isStreamed) return entry;
        return { ...entry, marks: (await text.locate(offset)).checksums };
      }
      if (!text || offset === undefined || isAtStart(entry)) return undefined;

      // The bytes differ, but if either file is compressed the text may still be the same.
      const wasPlain = offset === relied;
      if (wasPlain && !text.isStreamed) return undefined;
      if (wasPlain && (await text.fingerprint(offset)) !== entry.fingerprint) return undefined;
      const found = await entryAt(offset, listed, file, text);
      if (!found || !(wasPlain || found.marks?.join() === entry.marks?.join())) return undefined;
      const flags = { ...(unterminated && { unterminated }), ...(passedOver && { passedOver }) };
      return { ...found, ...historyOf(entry), ...flags };
    });
  }

  /** An entry that skips the file, if it has the entry's first record but ends before its offset. */
  entryForShorterCopy(entry: Entry, listed: ListedFile): Promise<Entry | undefined> {
    return this.open(listed, async (file, text) => {
      const { marks: [first] = [], offset = 0 } = entry;
      if (!text || first === undefined || (await text.firstChecksum()) !== first) return undefined;
      const { end } = await text.locate(offset);
      return end === 'before' ? skippedEntry(listed, file, text) : undefined;
    });
  }

  /** An entry that skips the file's present content. */
  skippedEntry(listed: ListedFile): Promise<Entry> {
    return this.open(listed, (file, text) => skippedEntry(listed, file, text));
  }

  /** An entry that resumes at `offset`. */
  entryAt(offset: number, listed: ListedFile): Promise<Entry | undefined> {
    return this.open(listed, async (file, text) => text && entryAt(offset, listed, file, text));
  }

  /** The records that the file shares with the entry's file. Undefined when none are found. */
  overlap(entry: Entry, listed: ListedFile): Promise<Overlap | undefined> {
    return this.open(listed, (file) =>
      this.#formats.of(listed.name).findOverlap(file, entry.marks ?? []),
    );
  }

  async digestOf(listed: ListedFile): Promise<Digest> {
    const digest =
      this.#digests.get(listed) ??
      (await this.open(listed, async (file, text) => ({
        fingerprint: file.fingerprint(file.size),
        firstChecksum: await text?.firstChecksum(),
      })));
    this.#digests.set(listed, digest);
    return digest;
  }

  /** Whether `copy` holds the start of `original`, as it does while it is copied or compressed. */
  async isCopyOf(copy: ListedFile, original: ListedFile, entry?: Entry): Promise<boolean> {
    const known = this.#copies.get(copy);
    if (known?.original === original) return known.isCopy;
    const headOf = (listed: ListedFile): Promise<Buffer | undefined> =>
      this.open(listed, async (file, text) =>
        // A compressed file whose magic number is still incomplete would be taken for plain text.
        text && file.size < 4 && isCompressedName(file.name) ? Buffer.alloc(0) : text?.head(),
      );
    const [part, whole] = [await headOf(copy), await headOf(original)];
    const isCopy = part !== undefined && whole?.subarray(0, part.length).equals(part) === true;
    // The original may have been truncated, and have grown again, since it was listed.
    if (!isCopy && entry && !(await this.open(original, async (file) => file.startsWith(entry)))) {
      throw inputChanged(original.name);
    }
    this.#copies.set(copy, { original, isCopy });
    return isCopy;
  }
}

/** Undefined when the text ends before the offset. */
async function entryAt(
  offset: number,
  listed: ListedFile,
  file: InputFile,
  text: TextFile,
): Promise<Entry | undefined> {
  const { checksums, end } = await text.locate(offset);
  if (end === 'before') return undefined;
  const relied = text.isStreamed ? file.size : offset;
  const position = { offset, relied, fingerprint: file.fingerprint(relied), marks: checksums };
  return { ...lastSeen(listed), ...position, ...(end === 'after' && { partial: true }) };
}

async function skippedEntry(listed: ListedFile, file: InputFile, text?: TextFile): Promise<Entry> {
  const entry: Entry = { ...wholeFileEntry(listed, file), passedOver: true };
  if (!text || text.isStreamed) return entry;
  const { size } = listed;
  const [last = LF] = file.read(Math.max(0, size - 1), size);
  return {
    ...entry,
    offset: size,
    marks: (await text.locate(size)).checksums,
    ...(last !== LF && last !== CR && { unterminated: true }),
  };
}

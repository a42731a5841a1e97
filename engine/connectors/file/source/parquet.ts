// Plans and reads splits of Parquet files. Offsets count rows, and the footer gives the row groups'
// sizes.
import { type Connection, Database } from '../../../sql/database.ts';
import { quoteText } from '../../../sql/quote.ts';
import type { Decoding } from '../../formats/decoding.ts';
import {
  insertParquet,
  parquetDamage,
  readParquet,
  type RowGroup,
  rowGroupsOf,
} from '../../formats/parquet.ts';
import { type ReadCounts, type ReadTarget, sumOfCounts } from '../../source.ts';
import type { InputFile } from './input.ts';
import {
  evenOffsets,
  type FileFormat,
  type FileSplit,
  metadataOf,
  type Overlap,
  type SplitPlan,
  type SplitRequest,
  withSplitFile,
} from './split.ts';

/** The ledger keeps a checksum of a file's first row, to recognise that row in a replacement. */
const CHECKSUM = '(md5_number(weir_row::VARCHAR) & 281474976710655)::BIGINT';
/** DuckDB decodes thousands of rows to return one, so files with larger rows get no checksum. */
const MAX_CHECKSUM_ROW_BYTES = 8192;

export class ParquetFormat implements FileFormat {
  readonly #decoding: Decoding;
  readonly #folder: string;
  /** For reading footers and checksums on the driver, which gives a source no connection. */
  #connection: Promise<Connection> | undefined;
  #last: { readonly key: string; readonly groups: readonly RowGroup[] } | undefined;

  constructor(decoding: Decoding, folder: string) {
    this.#decoding = decoding;
    this.#folder = folder;
  }

  async planSplit(request: SplitRequest): Promise<SplitPlan> {
    const { file, start, writer, maxBytes, maxRows, readers } = request;
    const nothing = { boundaries: [start], bytes: 0, rows: 0, rowsInFile: 0, rowsLeft: 0 };
    let groups: readonly RowGroup[];
    try {
      groups = await this.#rowGroups(file);
    } catch (error) {
      // The footer is written last, so a file with Parquet's magic number may still be incomplete.
      const isFinal =
        file.read(0, 4).toString() === 'PAR1' ? writer === 'finished' : writer !== 'active';
      if (isFinal) file.checkUnchanged();
      const damage = damageOf(error);
      return isFinal
        ? { ...nothing, rest: 'none', reliesOnBytes: file.size, damage }
        : { ...nothing, rest: 'unfinished', reliesOnBytes: 0 };
    }

    let [end, bytes, rowsInFile] = [start, 0, 0];
    for (const group of groups) {
      const groupStart = rowsInFile;
      rowsInFile += group.rows;
      if (end < groupStart || end >= rowsInFile) continue;
      const rowBytes = group.bytes / group.rows;
      const affordable = Math.max(end === start ? 1 : 0, Math.floor((maxBytes - bytes) / rowBytes));
      const rows = Math.min(rowsInFile - end, affordable, maxRows - (end - start));
      end += rows;
      bytes += rows * rowBytes;
    }
    const hasChecksum = start === 0 && end > 0 && bytes / end <= MAX_CHECKSUM_ROW_BYTES;
    const firstRow = `(FROM ${readParquet(file.path)} LIMIT 1) AS weir_row`;
    return {
      checksums: hasChecksum ? await this.#checksums(firstRow) : undefined,
      boundaries: [...evenOffsets(start, end, bytes, readers), end],
      bytes: Math.ceil(bytes),
      rows: end - start,
      rest: end < rowsInFile ? 'ready' : 'none',
      rowsInFile,
      rowsLeft: rowsInFile - end,
      reliesOnBytes: file.size,
    };
  }

  /** Only the first row has a checksum, so a file that contains that row is skipped whole. */
  async findOverlap(file: InputFile, [first]: readonly number[]): Promise<Overlap | undefined> {
    if (first === undefined) return undefined;
    const found = await this.#checksums(
      `${readParquet(file.path)} AS weir_row WHERE ${CHECKSUM} = ${first} LIMIT 1`,
    );
    // A file that cannot be read may be half written.
    if (!found) return { offset: 0, exact: false };
    return found.length > 0 ? { offset: undefined, exact: false } : undefined;
  }

  async read(splits: readonly FileSplit[], into: ReadTarget): Promise<ReadCounts> {
    const counts: ReadCounts[] = [];
    for (const split of splits) {
      await withSplitFile(split, this.#folder, async (file) => {
        try {
          counts.push(await this.#readSplit(split, file, into));
        } finally {
          file.checkUnchanged();
        }
      });
    }
    return sumOfCounts(counts);
  }

  async close(): Promise<void> {
    const connection = await this.#connection;
    this.#connection = undefined;
    await connection?.database.close();
  }

  /** A damaged row group becomes one bad record, and the other row groups are still read. */
  async #readSplit(split: FileSplit, file: InputFile, into: ReadTarget): Promise<ReadCounts> {
    const { name, start, end, damage } = split;
    if (damage) return this.#reject(name, damage, into);
    if (start === end) return { rows: 0, badRecords: 0 };
    try {
      const metadata = metadataOf(file, this.#decoding);
      const part = { path: file.path, name, start, end, metadata };
      return await insertParquet(part, this.#decoding, into);
    } catch (error) {
      const cause = damageOf(error);
      const parts = byRowGroup(split, await rowGroupsOf(file.path, into.connection));
      if (parts.length > 1) {
        const counts: ReadCounts[] = [];
        for (const part of parts) counts.push(await this.#readSplit(part, file, into));
        return sumOfCounts(counts);
      }
      await this.#reject(`${name}, rows ${start + 1} to ${end}`, cause, into);
      // The group's other rows count as passed over, so that the total does not depend on the splits.
      return { rows: 0, badRecords: 1, passedOver: end - start - 1 };
    }
  }

  async #reject(position: string, damage: string, into: ReadTarget): Promise<ReadCounts> {
    const values = [position, '', damage].map(quoteText);
    await into.connection.run(`INSERT INTO ${into.badRecords} VALUES (${values.join(', ')})`);
    return { rows: 0, badRecords: 1 };
  }

  /** The checksums of the rows of a FROM clause. Undefined when the file is damaged. */
  async #checksums(from: string): Promise<number[] | undefined> {
    const connection = await this.#connect();
    try {
      const rows = await connection.rows(`SELECT ${CHECKSUM} AS checksum FROM ${from}`);
      return rows.map(({ checksum }) => Number(checksum));
    } catch (error) {
      if (parquetDamage(error) === undefined) throw error;
      return undefined;
    }
  }

  #connect(): Promise<Connection> {
    return (this.#connection ??= Database.open({ threads: 1 }).then((database) =>
      database.connect(),
    ));
  }

  async #rowGroups(file: InputFile): Promise<readonly RowGroup[]> {
    if (file.size === 0) return [];
    const key = `${file.name}:${file.size}:${file.fingerprint(file.size)}`;
    if (this.#last?.key !== key) {
      this.#last = { key, groups: await rowGroupsOf(file.path, await this.#connect()) };
    }
    return this.#last.groups;
  }
}

function byRowGroup(split: FileSplit, groups: readonly RowGroup[]): FileSplit[] {
  let reached = 0;
  return groups.flatMap(({ rows }) => {
    const start = Math.max(split.start, reached);
    reached += rows;
    const end = Math.min(split.end, reached);
    return start < end ? [{ ...split, start, end }] : [];
  });
}

function damageOf(error: unknown): string {
  const damage = parquetDamage(error);
  if (damage === undefined) throw error;
  return damage;
}

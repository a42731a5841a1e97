// One executor's changes to state in one attempt. They are written once, straight into the file of
// their segment. That file is copied to the checkpoint and, if the attempt commits, applied to the
// executor's own tables.
import type { StateSegment } from '../checkpoint/commit-record.ts';
import type { SegmentRef } from '../checkpoint/segment.ts';
import type { Connection } from '../sql/database.ts';
import type { TaskContext } from './layers.ts';
import { HASH, ID, sizeOf } from './rows.ts';
import { SegmentFile, type TableOf } from './segment-tables.ts';

/** `row_number()` limits a statement to one thread. Past this many rows, a copy that has a `rowid` is quicker. */
const MANY_ROWS = 500_000;
const ADDED = '"#added"';

/** Row ids are interleaved among the executors, so that they need no coordination. */
export interface Numbering {
  readonly firstRowId: number;
  readonly slot: number;
  readonly slots: number;
}

export interface TableChange {
  /** The stored name of the table. */
  readonly name: string;
  /** A SELECT of new rows, without ids. */
  readonly add: string;
  /** A SELECT of stored rows. */
  readonly remove?: string | undefined;
  /** A guess at the count of either, which affects only speed. */
  readonly rows: number;
}

export class PendingChanges {
  /** The tables that change, with their counts of added and removed rows. */
  readonly tables: StateSegment['tables'] = [];
  #file: SegmentFile | undefined;

  /** The name in SQL of the changes to one of `tables`. */
  readonly table: TableOf = (name) => this.#opened.table(name);

  /** Call it before `write`, with a guess at the most rows that a table will have. */
  async open(connection: Connection, rows: number): Promise<void> {
    this.#file ??= await SegmentFile.create(connection, rows);
  }

  /** Call it once for a table. */
  async write(
    connection: Connection,
    { name, add, remove, rows }: TableChange,
    { firstRowId, slot, slots }: Numbering,
  ): Promise<void> {
    const table = this.table(name);
    const create = (index: string, from: string): Promise<number> =>
      connection.run(
        `CREATE TABLE ${table} AS SELECT ${firstRowId + slot} + ${index} * ${slots} AS ${ID}, * FROM ${from}`,
      );
    const counts = { added: 0, removed: 0 };
    if (rows < MANY_ROWS) counts.added = await create('(row_number() OVER () - 1)', `(${add})`);
    else {
      await connection.run(`CREATE OR REPLACE TEMP TABLE ${ADDED} AS ${add}`);
      counts.added = await create('rowid', ADDED);
      await connection.run(`DROP TABLE ${ADDED}`);
    }
    if (remove) {
      counts.removed = await connection.run(
        `INSERT INTO ${table} (${ID}, ${HASH}) SELECT -${ID}, ${HASH} FROM (${remove})`,
      );
    }
    if (sizeOf(counts) > 0) this.tables.push({ name, ...counts });
  }

  /** Copies the changes to the checkpoint. Undefined if there are none. */
  async store(
    { connection, checkpoint }: TaskContext,
    name: string,
  ): Promise<SegmentRef | undefined> {
    if (this.tables.length === 0) return undefined;
    return this.#opened.store(connection, checkpoint, name);
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  get #opened(): SegmentFile {
    if (!this.#file) throw new Error('the file of pending changes is not open');
    return this.#file;
  }
}

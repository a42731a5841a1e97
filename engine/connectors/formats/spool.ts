// A scratch file that collects CSV or text for DuckDB to read in one statement.
import { appendFileSync, rmSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import type { Database } from '../../sql/database.ts';

/** A file that DuckDB may read as it is. */
export interface BulkFile {
  readonly path: string;
  readonly bytes: number;
}

const BUFFER_BYTES = 2 ** 20;

export class Spool {
  bytes = 0;
  readonly #path: string;
  #buffered: Buffer[] = [];
  #writtenBytes = 0;

  constructor(database: Database) {
    this.#path = database.scratchPath('input');
  }

  async write(bytes: Buffer): Promise<void> {
    this.#buffered.push(bytes);
    this.bytes += bytes.length;
    if (this.bytes - this.#writtenBytes >= BUFFER_BYTES) await this.flush();
  }

  /** Writes out the buffers given to `write`. Call it before reusing any of them. */
  async flush(): Promise<void> {
    if (this.#buffered.length > 0) await appendFile(this.#path, this.#take());
  }

  finish(): BulkFile {
    appendFileSync(this.#path, this.#take());
    return { path: this.#path, bytes: this.bytes };
  }

  remove(): void {
    rmSync(this.#path, { force: true });
  }

  #take(): Buffer {
    const buffered = this.#buffered.splice(0);
    this.#writtenBytes = this.bytes;
    return buffered.length === 1 && buffered[0] ? buffered[0] : Buffer.concat(buffered);
  }
}

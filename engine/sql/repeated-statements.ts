// Parsing is a quarter of a small statement's time, and most of a batch's statements are those of the
// batch before. So a statement that comes twice in a row is prepared. DuckDB still binds and
// optimizes it each time, against the tables as they then are.
import type { DuckDBConnection, DuckDBPreparedStatement } from '@duckdb/node-api';

/** Those of Plans that are gone are never asked for again, so at this many all are forgotten. */
const MAX_STATEMENTS = 2000;

export class RepeatedStatements {
  readonly #connection: DuckDBConnection;
  readonly #last = new Map<string, { readonly sql: string; prepared?: DuckDBPreparedStatement }>();

  constructor(connection: DuckDBConnection) {
    this.#connection = connection;
  }

  /** Runs a statement, which is compared with the last one of the same `purpose`. */
  async run(purpose: string, sql: string): ReturnType<DuckDBConnection['run']> {
    const last = this.#last.get(purpose);
    if (last?.sql === sql) return (last.prepared ??= await this.#connection.prepare(sql)).run();
    last?.prepared?.destroySync();
    if (this.#last.size >= MAX_STATEMENTS) this.#clear();
    this.#last.set(purpose, { sql });
    return this.#connection.run(sql);
  }

  #clear(): void {
    for (const { prepared } of this.#last.values()) prepared?.destroySync();
    this.#last.clear();
  }
}

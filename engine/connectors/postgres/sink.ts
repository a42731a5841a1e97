// A piece and its marker commit in one transaction. The rows are sent first, and only then is any
// lock taken, so a driver that freezes halfway through sending holds nobody up.
import type { Client } from 'pg';
import { DEAD_LETTERS, type PostgresSinkSpec } from '../../../crds/sink.ts';
import { WeirError } from '../../errors.ts';
import type { Column } from '../../sql/columns.ts';
import type { ConnectorContext } from '../context.ts';
import { LazyConnection } from '../connection.ts';
import { namedColumns, upsertsOf } from '../piece.ts';
import { MarkerBehind, type Piece, type Sink } from '../sink.ts';
import { applyStaged, findNullKeys, stageRows } from './insert.ts';
import { canUpsert, keyAdvice } from './key.ts';
import { parseTableName, type TableName } from './names.ts';
import { PostgresSession, valueSettings } from './session.ts';
import { sharedWith } from './shared-table.ts';
import { applyChanges, changesFor, findTarget, mapColumns, type Target } from './target.ts';

// The checkpoint forgets a delivered piece, so the commit must be on disk. Settings are local to
// the transaction, as a pooler may share the session.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL lock_timeout = '30s';
  SET CONSTRAINTS ALL IMMEDIATE;
  SELECT set_config('synchronous_commit', 'on', true)
  WHERE current_setting('synchronous_commit') = 'off'`;

/** Ends the session of a driver that froze while it held the marker's lock. */
const WHILE_LOCKING = "SET LOCAL idle_in_transaction_session_timeout = '15s'";

export class PostgresSink implements Sink {
  readonly #name: string;
  readonly #table: TableName;
  readonly #keyBy: readonly string[];
  readonly #timeZone: string;
  readonly #connection: LazyConnection<PostgresSession>;

  constructor(name: string, spec: PostgresSinkSpec, context: ConnectorContext) {
    this.#name = name;
    this.#table = parseTableName(spec.table);
    this.#keyBy = spec.keyBy ?? [];
    this.#timeZone = context.timeZone;
    this.#connection = new LazyConnection(() => PostgresSession.open(spec, 'Sink', context));
  }

  deliver(piece: Piece): Promise<void> {
    return this.#use(async (client) => {
      let target = await findTarget(client, this.#table, this.#timeZone);
      const marker = await this.#readMarker(client, target, piece.lineage);
      if (marker >= piece.number) return;
      if (marker < piece.follows) throw new MarkerBehind(piece);

      const { columns, deletes } = upsertsOf(piece);
      const mirrors = piece.mode === 'mirror';
      const keys = namedColumns('postgres.keyBy', this.#keyBy, columns);
      const nulls = await findNullKeys(piece, keys);
      const changes = changesFor(target, columns, keys, nulls.length > 0);
      if (changes.length > 0) {
        await applyChanges(client, target, changes);
        target = await findTarget(client, this.#table, this.#timeZone);
      }
      const mappings = mapColumns(target, columns, keys, mirrors);
      const nullKeys = nulls.map((set) => mappings.filter(({ from }) => set.includes(from)));
      const hasDeletes =
        mirrors && (await piece.connection.count(`FROM ${piece.table} WHERE ${deletes}`)) > 0;

      await client.query(`${BEGIN}; ${valueSettings(this.#timeZone)}`);
      // NULs in dead letters are escaped, since a refused dead letter would stop the query.
      await stageRows(client, piece, mappings, this.#name === DEAD_LETTERS);
      if (await this.#advanceMarker(client, target, piece)) {
        if (piece.mode === 'replace') await this.#deleteAll(client, target, piece);
        await applyStaged(client, { target, mappings, nullKeys }, hasDeletes);
      }
      await client.query('COMMIT');
    });
  }

  whyUnfit(columns: readonly Column[]): Promise<string | undefined> {
    return this.#use(async (client) => {
      const target = await findTarget(client, this.#table, this.#timeZone);
      const keys = namedColumns('postgres.keyBy', this.#keyBy, columns);
      if (await canUpsert(client, target, keys)) return undefined;
      return `${target.table} has another key. ${keyAdvice(target, keys)}`;
    });
  }

  marker(lineage: string): Promise<number> {
    return this.#use(async (client) =>
      this.#readMarker(client, await findTarget(client, this.#table, this.#timeZone), lineage),
    );
  }

  async close(): Promise<void> {
    this.#connection.close();
  }

  async #readMarker(client: Client, target: Target, lineage: string): Promise<number> {
    if (!target.hasMarkers) return 0;
    const { rows } = await client.query<{ piece: string }>(
      `SELECT piece FROM ${target.markers} WHERE target = $1 AND sink = $2 AND lineage = $3`,
      [target.name, this.#name, lineage],
    );
    return Number(rows[0]?.piece ?? 0);
  }

  /** False if another driver has written the piece. It waits for one that is writing it now. */
  async #advanceMarker(client: Client, target: Target, piece: Piece): Promise<boolean> {
    await client.query(WHILE_LOCKING);
    // Checked again inside the transaction, as a pooler may have switched to another server.
    const marker = await this.#readMarker(client, { ...target, hasMarkers: true }, piece.lineage);
    if (marker < piece.follows) throw new MarkerBehind(piece);
    const { rowCount } = await client.query(
      `INSERT INTO ${target.markers} AS marker (target, sink, lineage, piece) VALUES ($1, $2, $3, $4)
       ON CONFLICT (target, sink, lineage) DO UPDATE SET piece = excluded.piece
       WHERE marker.piece < excluded.piece`,
      [target.name, this.#name, piece.lineage, piece.number],
    );
    return rowCount === 1;
  }

  /** Not TRUNCATE, which blocks readers and shows an empty table to those with an older snapshot. */
  async #deleteAll(client: Client, target: Target, piece: Piece): Promise<void> {
    await client.query(`DELETE FROM ${target.table}`);
    // Another sink's marker commits with its rows, so it shows here if any of those were deleted.
    const {
      rows: [other],
    } = await client.query<{ sink: string }>(
      `SELECT sink FROM ${target.markers} WHERE target = $1 AND lineage = $2 AND sink = ANY ($3)`,
      [target.name, piece.lineage, piece.namesakes ?? []],
    );
    if (other) throw new WeirError('permanent', 'SinkRefused', sharedWith(other.sink));
  }

  /** A failure ends the session, which rolls its transaction back. */
  #use<T>(work: (client: Client) => Promise<T>): Promise<T> {
    return this.#connection.use((session) => session.run(work));
  }
}

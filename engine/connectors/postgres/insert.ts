// Copies a piece's rows into a temporary table of JSON lines, and applies them from there. If a
// statement fails, it finds the rows at fault.
import { pipeline } from 'node:stream/promises';
import { type Client, DatabaseError, escapeLiteral } from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { WeirError } from '../../errors.ts';
import type { Column } from '../../sql/columns.ts';
import { quoteName } from '../../sql/quote.ts';
import { type LineEncoding, linesOf } from '../formats/encode-lines.ts';
import { rowAsJson } from '../formats/encode-values.ts';
import { MAX_REFUSALS, upsertsOf } from '../piece.ts';
import { type Piece, type Refusal, RowsRefused } from '../sink.ts';
import { keyAdvice, NO_MATCHING_INDEX } from './key.ts';
import {
  columnsOf,
  deletedKeys,
  deleteSql,
  type Insertion,
  insertSql,
  isTextKey,
  STAGED,
} from './statement.ts';
import { allowNullKeysSql, LOCK_ID, type ColumnMapping } from './target.ts';
import { CREATE_REFUSE } from './values.ts';

const KEY_TWICE = '21000';
/** That, bad data, a broken constraint, a value too large, a view's check, or a trigger's objection. */
const ROW_ERRORS = /^(21000|22|23|54000|44000|P0001)/;
const ROW_ERRORS_IN_SQL = `cardinality_violation OR data_exception OR integrity_constraint_violation OR
  program_limit_exceeded OR with_check_option_violation OR raise_exception`;

/** Rows are tried one by one only within a block that fails. */
const BLOCK_ROWS = 128;

/** A statement for the staged rows whose `id` meets the condition. */
type Statement = (insertion: Insertion, condition: string) => string;

export async function stageRows(
  client: Client,
  piece: Piece,
  mappings: readonly ColumnMapping[],
  escapeNul: boolean,
): Promise<void> {
  const values = mappings.map((mapping, i) => ({ ...valueOf(mapping, escapeNul), name: `c${i}` }));
  const { deletes } = upsertsOf(piece);
  // A delete has only its key, since its other values may be what had the row refused.
  const keys = values.filter((_, i) => mappings[i]?.isMirrorKey);
  const line = `if(is_delete, ${rowAsJson(keys)}, ${rowAsJson(values)})`;
  const select: LineEncoding = ({ from, rowid }) => `
    SELECT concat(id, chr(2), is_delete, chr(2), ${line})
    FROM (SELECT ${rowid} AS id, ${deletes} AS is_delete,
      ${values.map(({ sql, name }) => `${sql} AS ${name}`).join(', ')} FROM ${from})`;

  await client.query(
    `CREATE TABLE ${STAGED} (id bigint, is_delete boolean, line text) ON COMMIT DROP`,
  );
  await pipeline(
    async function* () {
      const limits = { count: Infinity, bytes: 1 << 20 };
      for await (const { bytes } of linesOf(piece, select, limits)) yield bytes;
    },
    // JSON never holds these two characters, so nothing needs escaping.
    client.query(
      copyFrom(`COPY ${STAGED} FROM STDIN (FORMAT csv, QUOTE e'\\1', DELIMITER e'\\2')`),
    ),
  );
}

/** Each set of key columns that are null together in some row of the piece. */
export async function findNullKeys(piece: Piece, keys: readonly Column[]): Promise<Column[][]> {
  if (keys.length === 0) return [];
  const tests = keys.map(({ name }) => `${quoteName(name)} IS NULL`);
  const rows = await piece.connection.rows(
    `SELECT DISTINCT ${tests.map((test, i) => `${test} AS "${i}"`).join(', ')}
     FROM (FROM ${piece.table} WHERE ${tests.join(' OR ')})`,
  );
  return rows.map((isNull) => keys.filter((_, i) => isNull[i]));
}

/** After an error the transaction must be rolled back. */
export async function applyStaged(
  client: Client,
  insertion: Insertion,
  hasDeletes: boolean,
): Promise<void> {
  if (columnsOf(insertion).some(({ isChecked, mapping }) => isChecked || isTextKey(mapping)))
    await client.query(CREATE_REFUSE);
  if (insertion.nullKeys.length > 0) {
    // A unique index ignores nulls, so a lock keeps two sinks from adding the same such key at
    // once.
    await client.query(`SELECT pg_advisory_xact_lock(${LOCK_ID}, $1::regclass::int)`, [
      insertion.target.table,
    ]);
  }
  if (hasDeletes && (await attempt(client, insertion, deleteSql))) {
    // A key that its column cannot hold was never written, so there is nothing to delete.
    const unfit = await findRefusals(
      client,
      insertion,
      (...rows) => `PERFORM * FROM ${deletedKeys(...rows)}`,
    );
    await client.query(`DELETE FROM ${STAGED} WHERE id = ANY ($1)`, [
      unfit.map(({ rowid }) => rowid),
    ]);
    await applyOrRefuse(client, insertion, deleteSql);
  }
  await applyOrRefuse(client, insertion, insertSql);
}

async function applyOrRefuse(
  client: Client,
  insertion: Insertion,
  statement: Statement,
): Promise<void> {
  const error = await attempt(client, insertion, statement);
  if (!error) return;
  const refusals = await findRefusals(client, insertion, statement);
  if (refusals.length > 0) throw new RowsRefused(refusals);
  const { table } = insertion.target;
  if (error.code === KEY_TWICE) {
    const message = `two keys of the result are one key in ${table}. Make them one in the query, or give the columns of postgres.keyBy a type that tells them apart`;
    throw new WeirError('permanent', 'SinkRefused', message);
  }
  const message = `${table} takes each row, but not all at once: ${error.message}`;
  throw new WeirError('transient', 'SinkUnavailable', message);
}

/** Runs a statement on all rows. If some row may be at fault, it is undone, and the error returned. */
async function attempt(
  client: Client,
  insertion: Insertion,
  statement: Statement,
): Promise<DatabaseError | undefined> {
  try {
    await client.query(`SAVEPOINT staged; ${statement(insertion, 'true')}`);
    return undefined;
  } catch (error) {
    if (!(error instanceof DatabaseError)) throw error;
    const advice = adviceOnTable(error, insertion);
    if (advice !== undefined) {
      const message = `${insertion.target.table} cannot take this output: ${error.message}. ${advice}`;
      throw new WeirError('permanent', 'SinkRefused', message);
    }
    if (!ROW_ERRORS.test(error.code ?? '')) throw error;
    await client.query('ROLLBACK TO staged');
    return error;
  }
}

/** Advice for an error that is the table's fault. Undefined for any other. */
function adviceOnTable({ code, column }: DatabaseError, insertion: Insertion): string | undefined {
  const keys = insertion.mappings.filter(({ isKey }) => isKey).map(({ from }) => from);
  if (code === NO_MATCHING_INDEX) return keyAdvice(insertion.target, keys);
  if (code === '42501' && insertion.mappings.some(({ isMirrorKey }) => isMirrorKey))
    return 'A sink that mirrors needs SELECT, INSERT, UPDATE and DELETE on it';
  if (code === '23502' && column && !insertion.mappings.some(({ to }) => to.name === column)) {
    return `Select a column ${column}, or give it a default`;
  }
  return undefined;
}

function valueOf({ from, to }: ColumnMapping, escapeNul: boolean): { sql: string; type: string } {
  const column = quoteName(from.name);
  if (escapeNul && from.type === 'VARCHAR') {
    return { sql: `replace(${column}, chr(0), '\\u0000')`, type: from.type };
  }
  return from.type === 'BLOB' && to.base === 'bytea'
    ? { sql: `'\\x' || hex(${column})`, type: 'VARCHAR' }
    : { sql: column, type: from.type };
}

/** Applies block by block and keeps the good rows, so that conflicts between rows are found too. */
async function findRefusals(
  client: Client,
  insertion: Insertion,
  statement: Statement,
): Promise<Refusal[]> {
  const search = `#variable_conflict use_column
    DECLARE weir_block bigint; weir_row bigint; weir_column text; weir_refusals bigint := 0;
    BEGIN
      FOR weir_block IN SELECT DISTINCT id - id % ${BLOCK_ROWS} FROM ${STAGED} ORDER BY 1 LOOP
        BEGIN
          ${statement(insertion, `id >= weir_block AND id < weir_block + ${BLOCK_ROWS}`)};
        EXCEPTION WHEN ${ROW_ERRORS_IN_SQL} THEN
          FOR weir_row IN SELECT id FROM ${STAGED}
              WHERE id >= weir_block AND id < weir_block + ${BLOCK_ROWS} ORDER BY id LOOP
            BEGIN
              ${statement(insertion, 'id = weir_row')};
            EXCEPTION WHEN ${ROW_ERRORS_IN_SQL} THEN
              GET STACKED DIAGNOSTICS weir_column = COLUMN_NAME;
              INSERT INTO pg_temp.weir_refused VALUES (weir_row, SQLSTATE, SQLERRM, weir_column);
              weir_refusals := weir_refusals + 1;
            END;
          END LOOP;
          EXIT WHEN weir_refusals >= ${MAX_REFUSALS};
        END;
      END LOOP;
    END`;
  await client.query(
    `CREATE INDEX IF NOT EXISTS weir_staged_id ON ${STAGED} (id); ANALYZE ${STAGED};
     DROP TABLE IF EXISTS pg_temp.weir_refused;
     CREATE TABLE pg_temp.weir_refused (id bigint, code text, error text, place text) ON COMMIT DROP;
     DO ${escapeLiteral(search)}`,
  );
  const { rows } = await client.query<{ id: string; code: string; error: string; place: string }>(
    'SELECT id, code, left(error, 1000) AS error, place FROM pg_temp.weir_refused ORDER BY id',
  );
  return rows.map(({ id, code, error, place }) => ({
    rowid: Number(id),
    error: error + adviceOnRow(code, place, insertion),
  }));
}

function adviceOnRow(code: string, column: string, { target, mappings }: Insertion): string {
  if (code === '22P05') return ': Postgres cannot store a character, such as NUL';
  const keys = mappings.filter(({ isKey }) => isKey).map(({ to }) => to);
  if (code !== '23502' || !keys.some(({ name }) => name === column) || !target.primaryKey)
    return '';
  return `. To let null be a key, run: ${allowNullKeysSql(target, keys)}; coalesce in the query mends only later rows`;
}

// The table that a sink writes, and the table of markers beside it: finding, making and widening
// them. Postgres quotes names as DuckDB does.
import { type Client, DatabaseError } from 'pg';
import { WeirError } from '../../errors.ts';
import { type Column, findNamed } from '../../sql/columns.ts';
import { quoteName, quoteNames } from '../../sql/quote.ts';
import { postgresType, type TableName } from './names.ts';

export interface Target {
  /** As the markers name it. */
  readonly name: string;
  /** Quoted, with its schema. */
  readonly table: string;
  readonly markers: string;
  readonly hasMarkers: boolean;
  /** With Postgres's names for their types. Undefined when the table is missing. */
  readonly columns: readonly Column[] | undefined;
}

/** An output column, and the table's column that takes it. */
export interface Pairing {
  readonly from: Column;
  readonly to: Column;
}

const MARKERS = 'weir_markers_v1';

/** Weir's name as a number. IF NOT EXISTS alone fails when two sessions create a table at once. */
const DDL_LOCK = 0x77656972;

export async function findTarget(client: Client, { schema, table }: TableName): Promise<Target> {
  const { rows } = await client.query<{
    schema: string | null;
    has_markers: boolean;
    columns: Column[] | null;
  }>(
    `WITH found AS (
       SELECT to_regclass($1) AS id, coalesce($2, (
         SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
         WHERE pg_class.oid = to_regclass($1)), current_schema()) AS schema)
     SELECT schema, to_regclass(quote_ident(schema) || '.${MARKERS}') IS NOT NULL AS has_markers, (
       SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)))
       FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND NOT attisdropped) AS columns
     FROM found`,
    [qualified(schema, table), schema],
  );
  const [found] = rows;
  const home = found?.schema ?? 'public';
  return {
    name: table,
    table: qualified(home, table),
    markers: qualified(home, MARKERS),
    hasMarkers: found?.has_markers ?? false,
    columns: found?.columns ?? undefined,
  };
}

/** The statements after which the target can take these columns. */
export function changesFor(
  target: Target,
  columns: readonly Column[],
  keys: readonly Column[],
): string[] {
  const definition = ({ name, type }: Column): string => `${quoteName(name)} ${postgresType(type)}`;
  const changes: string[] = [];
  if (!target.hasMarkers) {
    changes.push(
      `CREATE TABLE IF NOT EXISTS ${target.markers} (target text, sink text, lineage text, ` +
        'piece bigint NOT NULL, PRIMARY KEY (target, sink, lineage))',
    );
  }
  if (target.columns === undefined) {
    const key =
      keys.length > 0 ? [`PRIMARY KEY (${quoteNames(keys.map(({ name }) => name))})`] : [];
    const parts = [...columns.map(definition), ...key];
    return [...changes, `CREATE TABLE IF NOT EXISTS ${target.table} (${parts.join(', ')})`];
  }
  const added = columns
    .filter((column) => !counterpart(target, column))
    .map((column) => `ALTER TABLE ${target.table} ADD COLUMN IF NOT EXISTS ${definition(column)}`);
  return [...changes, ...added];
}

export async function applyChanges(client: Client, changes: readonly string[]): Promise<void> {
  // One message is one transaction, so a driver that freezes holds no lock.
  const guards = ["SET LOCAL lock_timeout = '5s'", `SELECT pg_advisory_xact_lock(${DDL_LOCK})`];
  try {
    await client.query([...guards, ...changes].join('; '));
  } catch (error) {
    if (!(error instanceof DatabaseError) || error.code !== '42501') throw error;
    const advice = `Grant that, or have the owner run: ${changes.join('; ')}`;
    throw new WeirError(
      'permanent',
      'SinkRefused',
      `Postgres refused: ${error.message}. ${advice}`,
    );
  }
}

export function pairColumns(target: Target, columns: readonly Column[]): Pairing[] {
  return columns.map((from) => {
    const to = counterpart(target, from);
    if (to !== undefined) return { from, to };
    const message = `column ${from.name} of ${target.table} was dropped during a delivery`;
    throw new WeirError('transient', 'SinkUnavailable', message);
  });
}

function counterpart({ columns = [] }: Target, { name }: Column): Column | undefined {
  return columns.find((column) => column.name === name) ?? findNamed(columns, name);
}

function qualified(schema: string | undefined, table: string): string {
  return schema === undefined ? quoteName(table) : `${quoteName(schema)}.${quoteName(table)}`;
}

// Finds, creates and widens the table that a sink writes, and the table of markers beside it.
// Postgres quotes names as DuckDB does.
import { type Client, DatabaseError, escapeLiteral } from 'pg';
import { WeirError } from '../../errors.ts';
import { type Column, findNamed } from '../../sql/columns.ts';
import { quoteName, quoteNames } from '../../sql/quote.ts';
import type { TableName } from './names.ts';
import { valueSettings } from './session.ts';
import { firstOccurrence, zoneName } from './time.ts';
import { isFloatType, isNumberType, postgresType, TIMESTAMPTZ, widerType } from './types.ts';

export interface Target {
  /** The bare name, which is the `target` of its rows in the table of markers. */
  readonly name: string;
  /** Quoted, with its schema. */
  readonly table: string;
  readonly markers: string;
  readonly hasMarkers: boolean;
  /** Undefined when the table is missing. */
  readonly columns: readonly TableColumn[] | undefined;
  /** The name of the primary key constraint. */
  readonly primaryKey: string | undefined;
  /** Whether Weir made that key, and so may replace it with one that takes nulls. */
  readonly hasOwnKey: boolean;
  /** Its primary key and UNIQUE constraints, but for those with a column that has a default. */
  readonly keys: readonly { readonly name: string; readonly columns: readonly string[] }[];
  /** The time zone of its `timestamp` and `date` columns. */
  readonly timeZone: string;
}

/** With Postgres's names for types. */
interface TableColumn extends Column {
  /** The type of a value, or of an array's elements, beneath any domains. */
  readonly base: string;
  readonly isArray: boolean;
  readonly isComposite: boolean;
  readonly comment: string | null;
}

/** An output column, and the table's column that takes it. */
export interface ColumnMapping {
  readonly from: Column;
  readonly to: TableColumn;
  readonly isKey: boolean;
  /** A mirror's keys must stay apart in the table, or a delete of one would remove another. */
  readonly isMirrorKey: boolean;
}

const MARKERS = 'weir_markers_v1';

/**
 * An advisory lock ("weir" in ASCII). IF NOT EXISTS alone fails if two sessions create a table at
 * once.
 */
export const LOCK_ID = 0x77656972;

/** Weir knows the primary keys that it made by this comment. */
const OWN_KEY = 'Weir made this key, and turns it into UNIQUE if a key is null';

const ADVICE = new Map([
  ['2BP01', 'Drop what uses the key, such as a foreign key, and create that again after you run'],
  ['42501', 'Grant that, or have the owner run'],
  ['0A000', 'Drop what uses the column, such as a view, and create that again after you run'],
]);

const COLUMNS_SQL = `SELECT json_agg(json_build_object(
    'name', attname, 'type', format_type(atttypid, atttypmod), 'base', base, 'isArray', is_array,
    'isComposite', typtype = 'c', 'comment', col_description(attrelid, attnum)))
  FROM pg_attribute, LATERAL (
    WITH RECURSIVE layer(depth, type, modifier, is_array) AS (
      SELECT 0, atttypid, atttypmod, false
      UNION ALL
      SELECT depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd'
      FROM layer JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A')
    SELECT format_type(type, modifier) AS base, is_array, typtype
    FROM layer JOIN pg_type ON oid = type ORDER BY depth DESC LIMIT 1
  ) AS innermost
  WHERE attrelid = id AND attnum > 0 AND NOT attisdropped`;

const KEYS_SQL = `SELECT json_agg(key) FROM (
    SELECT conname AS name, array_agg(attname) AS columns
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = id AND contype IN ('p', 'u')
    GROUP BY conname HAVING NOT bool_or(atthasdef OR attidentity <> '')
  ) AS key`;

export async function findTarget(
  client: Client,
  { schema, table }: TableName,
  timeZone: string,
): Promise<Target> {
  const { rows } = await client.query<{
    schema: string | null;
    has_markers: boolean;
    columns: TableColumn[] | null;
    keys: Target['keys'] | null;
    primary_key: string | null;
    key_comment: string | null;
  }>(
    `WITH found AS (
       SELECT to_regclass($1) AS id, coalesce($2, (
         SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
         WHERE pg_class.oid = to_regclass($1)), current_schema()) AS schema)
     SELECT schema, to_regclass(quote_ident(schema) || '.${MARKERS}') IS NOT NULL AS has_markers,
       (${COLUMNS_SQL}) AS columns, (${KEYS_SQL}) AS keys,
       (SELECT conname FROM pg_constraint WHERE conrelid = id AND contype = 'p') AS primary_key,
       (SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE conrelid = id AND contype = 'p') AS key_comment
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
    primaryKey: found?.primary_key ?? undefined,
    keys: found?.keys ?? [],
    hasOwnKey: found?.key_comment === OWN_KEY,
    timeZone,
  };
}

/** The DDL statements that the target needs before it can take these columns. A primary key refuses nulls. */
export function changesFor(
  target: Target,
  columns: readonly Column[],
  keys: readonly Column[],
  hasNullKeys: boolean,
): string[] {
  const wanted = columns.map(({ name, type }) => ({ name, type: postgresType(type) }));
  const definition = ({ name, type }: Column): string => `${quoteName(name)} ${type}`;
  const markIfNarrow = (column: Column): string[] =>
    isNumberType(column.type) || column.type === 'date' ? [markAsOwn(target, column)] : [];
  const changes: string[] = [];
  if (!target.hasMarkers) {
    changes.push(
      `CREATE TABLE IF NOT EXISTS ${target.markers} (target text, sink text, lineage text, ` +
        'piece bigint NOT NULL, PRIMARY KEY (target, sink, lineage))',
    );
  }
  if (target.columns === undefined) {
    const constraint = hasNullKeys ? 'UNIQUE' : 'PRIMARY KEY';
    const key =
      keys.length > 0 ? [`${constraint} (${quoteNames(keys.map(({ name }) => name))})`] : [];
    const parts = [...wanted.map(definition), ...key];
    changes.push(`CREATE TABLE IF NOT EXISTS ${target.table} (${parts.join(', ')})`);
    if (keys.length > 0) changes.push(markKeyAsOwn(target));
    return [...changes, ...wanted.flatMap(markIfNarrow)];
  }
  for (const column of wanted) {
    const own = findColumn(target, column);
    if (own) changes.push(...widenSql(target, own, column.type));
    else {
      const add = `ALTER TABLE ${target.table} ADD COLUMN IF NOT EXISTS ${definition(column)}`;
      changes.push(add, ...markIfNarrow(column));
    }
  }
  if (hasNullKeys && target.hasOwnKey) changes.push(allowNullKeysSql(target, keys));
  return changes;
}

/** Postgres chooses the constraint's name, so the statement has to look it up. */
function markKeyAsOwn({ table }: Target): string {
  const body = `DECLARE key name; BEGIN
    FOR key IN SELECT conname FROM pg_constraint WHERE conrelid = ${escapeLiteral(table)}::regclass AND contype = 'p' LOOP
      EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', key, ${escapeLiteral(table)}, ${escapeLiteral(OWN_KEY)});
    END LOOP; END`;
  return `DO ${escapeLiteral(body)}`;
}

/**
 * The statement that turns the primary key into UNIQUE. It keeps the name, so it is safe to repeat. A table
 * in a publication takes no update or delete without a replica identity, which the primary key was.
 */
export function allowNullKeysSql(target: Target, keys: readonly Column[]): string {
  const constraint = quoteName(target.primaryKey ?? '');
  const names = keys.map((key) => findColumn(target, key)?.name ?? key.name);
  const changes = [
    `DROP CONSTRAINT ${constraint}`,
    ...names.map((name) => `ALTER ${quoteName(name)} DROP NOT NULL`),
    `ADD CONSTRAINT ${constraint} UNIQUE (${quoteNames(names)})`,
    'REPLICA IDENTITY FULL',
  ];
  return `ALTER TABLE ${target.table} ${changes.join(', ')}`;
}

/** Weir widens only the columns whose types it chose, and knows them by this comment. */
function ownComment(type: string): string {
  return `Weir made this ${type}, and widens it as needed`;
}

function markAsOwn({ table }: Target, { name, type }: Column): string {
  return `COMMENT ON COLUMN ${table}.${quoteName(name)} IS ${escapeLiteral(ownComment(type))}`;
}

function widenSql(target: Target, column: TableColumn, needed: string): string[] {
  const type = widerType(column.type, needed);
  if (!type || column.comment !== ownComment(column.type)) return [];
  return [alterTypeSql(target, column, type), markAsOwn(target, { name: column.name, type })];
}

/** The statement that gives a column, or its elements, a wider type, and keeps its values. */
export function alterTypeSql(target: Target, column: TableColumn, wider: string): string {
  const name = quoteName(column.name);
  const type = column.isArray && !column.isComposite ? `${wider}[]` : wider;
  const alter = `ALTER TABLE ${target.table} ALTER ${name} TYPE ${type}`;
  if (column.isComposite) return `${alter} USING to_jsonb(${name})`;
  // The cast goes through text, so that 0.1 stays 0.1.
  if (isFloatType(column.base)) return `${alter} USING ${name}::text::${type}`;
  if (wider !== TIMESTAMPTZ || column.base.endsWith(' with time zone')) return alter;
  const zone = escapeLiteral(zoneName(target.timeZone));
  if (column.isArray) return `SET TimeZone = ${zone}; ${alter}`;
  if (column.base === 'date') return `${alter} USING ${name}::timestamp AT TIME ZONE ${zone}`;
  return `SET TimeZone = ${zone}; ${alter} USING ${firstOccurrence(`${name}::timestamptz`)}`;
}

export async function applyChanges(
  client: Client,
  target: Target,
  changes: readonly string[],
): Promise<void> {
  // All statements go in one message, so that a driver that freezes cannot keep the locks.
  const guards = ["SET LOCAL lock_timeout = '5s'", `SELECT pg_advisory_xact_lock(${LOCK_ID})`];
  try {
    await client.query([valueSettings(target.timeZone), ...guards, ...changes].join('; '));
  } catch (error) {
    const advice = error instanceof DatabaseError && ADVICE.get(error.code ?? '');
    if (!advice) throw error;
    const message = `Postgres refused: ${error.message}. ${advice}: ${changes.join('; ')}`;
    throw new WeirError('permanent', 'SinkRefused', message);
  }
}

export function mapColumns(
  target: Target,
  columns: readonly Column[],
  keys: readonly Column[],
  mirrors: boolean,
): ColumnMapping[] {
  return columns.map((from) => {
    const to = findColumn(target, from);
    const isKey = keys.includes(from);
    if (to !== undefined) return { from, to, isKey, isMirrorKey: isKey && mirrors };
    const message = `column ${from.name} of ${target.table} was dropped during a delivery`;
    throw new WeirError('transient', 'SinkUnavailable', message);
  });
}

export function findColumn({ columns = [] }: Target, { name }: Column): TableColumn | undefined {
  return columns.find((column) => column.name === name) ?? findNamed(columns, name);
}

function qualified(schema: string | undefined, table: string): string {
  return schema === undefined ? quoteName(table) : `${quoteName(schema)}.${quoteName(table)}`;
}

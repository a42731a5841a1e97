// Checks of Postgres settings, and what tables and types are called there. Needs no client.
import type { PostgresSinkSpec } from '../../../crds/sink.ts';
import type { PostgresTableSpec } from '../../../crds/source.ts';
import { invalidSpec } from '../../errors.ts';
import { type Column, foldName } from '../../sql/columns.ts';
import type { Format } from '../formats/encode.ts';
import { namedColumns } from '../piece.ts';

export interface TableName {
  /** Undefined for the one that the search path gives. */
  readonly schema: string | undefined;
  readonly table: string;
}

/** Postgres would cut a longer name short, with no error. */
const MAX_NAME_BYTES = 63;
const MAX_COLUMNS = 1600;

const PART = '"(?:[^"]|"")+"|[^."]+';
const TABLE_NAME = new RegExp(`^(?:(${PART})\\.)?(${PART})$`);

const SAME_NAME =
  /^(BOOLEAN|SMALLINT|INTEGER|BIGINT|DATE|TIME|TIME WITH TIME ZONE|INTERVAL|UUID|DECIMAL\(\d+,\d+\))$/;
const OTHER_NAMES: readonly (readonly [RegExp, string])[] = [
  [/[\]]$|^(STRUCT|MAP|UNION|TUPLE|JSON|VARIANT)\b/, 'jsonb'],
  [/^U?TINYINT$/, 'smallint'],
  [/^USMALLINT$/, 'integer'],
  [/^UINTEGER$/, 'bigint'],
  [/^(UBIGINT|U?HUGEINT|BIGNUM)$/, 'numeric'],
  [/^FLOAT$/, 'real'],
  [/^DOUBLE$/, 'double precision'],
  [/^TIMESTAMP/, 'timestamptz'],
  [/^BLOB$/, 'bytea'],
];

export function checkPostgresSink(
  spec: PostgresSinkSpec,
  { format }: Format,
  columns: readonly Column[],
): void {
  if (format !== 'json') throw invalidSpec(`a postgres sink writes columns, not format ${format}`);
  if (spec.url !== undefined) checkUrl(spec.url);
  parseTableName(spec.table);
  namedColumns('postgres.keyBy', spec.keyBy ?? [], columns);
  for (const { name } of columns) checkName(name, 'Name it with AS');
  if (columns.length > MAX_COLUMNS) {
    throw invalidSpec(`a Postgres table has at most ${MAX_COLUMNS} columns. Select fewer`);
  }
}

export function checkPostgresTable({ url }: PostgresTableSpec, { format }: Format): void {
  if (format !== 'json') throw invalidSpec(`a postgres table has columns, not format ${format}`);
  if (url !== undefined) checkUrl(url);
}

export function checkUrl(url: string): void {
  const rest = /^postgres(?:ql)?:\/\/[^/?#]*(.*)$/s.exec(url.trim())?.[1];
  if (rest === undefined) throw invalidSpec('postgres.url must start with postgres://');
  // Part of the password would be taken for the host or the database, and shown in errors.
  if (rest.includes('@')) {
    throw invalidSpec(
      'postgres.url has a /, ? or # in its password, or an @ after its host. ' +
        'Write them %2F, %3F, %23 and %40',
    );
  }
}

/** As in SQL, a name is in lower case unless it is quoted. */
export function parseTableName(text: string): TableName {
  const [, schema, table] = TABLE_NAME.exec(text.trim()) ?? [];
  if (table === undefined) throw invalidSpec('postgres.table must be TABLE or SCHEMA.TABLE');
  return { schema: schema && unquoted(schema), table: unquoted(table) };
}

/** The type that a new column gets. */
export function postgresType(type: string): string {
  if (SAME_NAME.test(type)) return type.toLowerCase();
  return OTHER_NAMES.find(([pattern]) => pattern.test(type))?.[1] ?? 'text';
}

function unquoted(part: string): string {
  const name = part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : foldName(part);
  checkName(name, 'Change postgres.table');
  return name;
}

function checkName(name: string, advice: string): void {
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES && !name.includes('\0')) return;
  throw invalidSpec(
    `${JSON.stringify(name)} cannot be a name in Postgres, which takes ${MAX_NAME_BYTES} bytes ` +
      `and no NUL. ${advice}`,
  );
}

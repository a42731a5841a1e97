// What tables and columns are called in Postgres.
import { invalidSpec } from '../../errors.ts';
import { foldName } from '../../sql/columns.ts';

export interface TableName {
  /** Undefined for the one that the search path gives. */
  readonly schema: string | undefined;
  readonly table: string;
}

/** Postgres would cut a longer name short, with no error. */
const MAX_NAME_BYTES = 63;
const PART = '"(?:[^"]|"")+"|[^."]+';
const TABLE_NAME = new RegExp(`^(?:(${PART})\\.)?(${PART})$`);

/** As in SQL, a name is in lower case unless it is quoted. */
export function parseTableName(text: string): TableName {
  const [, schema, table] = TABLE_NAME.exec(text.trim()) ?? [];
  if (table === undefined) throw invalidSpec('postgres.table must be TABLE or SCHEMA.TABLE');
  return { schema: schema && unquoted(schema), table: unquoted(table) };
}

function unquoted(part: string): string {
  const name = part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : foldName(part);
  checkName(name, 'Change postgres.table');
  return name;
}

export function checkName(name: string, advice: string): void {
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES && !name.includes('\0')) return;
  throw invalidSpec(
    `${JSON.stringify(name)} cannot be a name in Postgres, which takes ${MAX_NAME_BYTES} bytes ` +
      `and no NUL. ${advice}`,
  );
}

// The statement that gives a table another key. It needs no client, so that planning can print it.
import type { Column } from '../../sql/columns.ts';
import { quoteName, quoteNames } from '../../sql/quote.ts';
import { postgresType } from './types.ts';

interface Rekeying {
  /** The constraints of the old key, and its columns, which a primary key has made NOT NULL. */
  readonly constraints: readonly string[];
  readonly oldKey: readonly string[];
  /** Output columns that the table may lack. */
  readonly added: readonly Column[];
  readonly key: readonly string[];
}

/** `table` is SQL. The new key is UNIQUE and no primary key, since a column that it adds is null in old rows. */
export function rekeySql(table: string, { constraints, oldKey, added, key }: Rekeying): string {
  const changes = [
    ...constraints.map((name) => `DROP CONSTRAINT IF EXISTS ${quoteName(name)}`),
    ...oldKey.map((name) => `ALTER ${quoteName(name)} DROP NOT NULL`),
    ...added.map(({ name, type }) => `ADD IF NOT EXISTS ${quoteName(name)} ${postgresType(type)}`),
    ...(key.length > 0 ? [`ADD UNIQUE (${quoteNames(key)})`] : []),
    // A table in a publication takes no update or delete without a replica identity, which its primary key was.
    ...(constraints.length > 0 ? ['REPLICA IDENTITY FULL'] : []),
  ];
  return `ALTER TABLE ${table} ${changes.join(', ')}`;
}

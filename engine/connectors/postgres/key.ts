// Whether a table has the unique index that upserts by `keyBy` need, and what to run if it has not.
import { type Client, DatabaseError } from 'pg';
import type { Column } from '../../sql/columns.ts';
import { quoteName, quoteNames } from '../../sql/quote.ts';
import { findColumn, type Target } from './target.ts';
import { postgresType } from './types.ts';

export const NO_MATCHING_INDEX = '42P10';

/** True too for a missing table, which is made with that key. */
export async function canUpsert(
  client: Client,
  target: Target,
  keys: readonly Column[],
): Promise<boolean> {
  if (keys.length === 0 || !target.columns) return true;
  const names = keys.flatMap((key) => findColumn(target, key)?.name ?? []);
  if (names.length < keys.length) return false;
  try {
    // Postgres picks the index as it plans the statement.
    await client.query(
      `EXPLAIN INSERT INTO ${target.table} DEFAULT VALUES ON CONFLICT (${quoteNames(names)}) DO NOTHING`,
    );
    return true;
  } catch (error) {
    if (error instanceof DatabaseError && error.code === NO_MATCHING_INDEX) return false;
    throw error;
  }
}

/** The new key is UNIQUE and no primary key, since a column that it adds is null in the rows so far. */
export function keyAdvice(target: Target, keys: readonly Column[]): string {
  const names = keys.map((key) => findColumn(target, key)?.name ?? key.name);
  // A constraint on a part of the new key would refuse rows that differ in the rest.
  const old = target.keys.filter(
    ({ name, columns }) =>
      name === target.primaryKey || columns.every((each) => names.includes(each)),
  );
  const oldColumns = new Set(old.flatMap(({ columns }) => columns));
  const added = keys.filter((key) => !findColumn(target, key));
  const changes = [
    ...old.map(({ name }) => `DROP CONSTRAINT ${quoteName(name)}`),
    ...[...oldColumns].map((name) => `ALTER ${quoteName(name)} DROP NOT NULL`),
    ...added.map(({ name, type }) => `ADD ${quoteName(name)} ${postgresType(type)}`),
    `ADD UNIQUE (${quoteNames(names)})`,
    // A table in a publication takes no update or delete without a replica identity, which its primary key was.
    ...(old.length > 0 ? ['REPLICA IDENTITY FULL'] : []),
  ];
  const nulls = added.map(({ name }) => name).join(' and ');
  const stay = `Weir does not delete the rows that it has now${nulls && `, which will have null in ${nulls}`}`;
  return `${stay}, so if the sink gets its whole result again, first run DELETE FROM ${target.table}. Add a primary key or unique index on the columns of postgres.keyBy: ALTER TABLE ${target.table} ${changes.join(', ')}`;
}

// Whether a table has the unique index that upserts by `keyBy` need, and what to run if it has not.
import { type Client, DatabaseError } from 'pg';
import type { Column } from '../../sql/columns.ts';
import { quoteNames } from '../../sql/quote.ts';
import { rekeySql } from './rekey.ts';
import { findColumn, type Target } from './target.ts';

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

export function keyAdvice(target: Target, keys: readonly Column[]): string {
  const { table, primaryKey, columns = [] } = target;
  const oldKey = columns.filter(({ isInPrimaryKey }) => isInPrimaryKey);
  // A primary key that Postgres fills in, such as a serial number, is in no upsert's way.
  const drops = primaryKey !== undefined && !oldKey.some(({ hasDefault }) => hasDefault);
  const statement = rekeySql(table, {
    constraints: drops ? [primaryKey] : [],
    oldKey: drops ? oldKey.map(({ name }) => name) : [],
    added: keys.filter((key) => !findColumn(target, key)),
    key: keys.map((key) => findColumn(target, key)?.name ?? key.name),
  });
  return `Add a primary key or unique index on the columns of postgres.keyBy, after deleting any rows that should not stay: ${statement}`;
}

// Migrates the values of one key or buffered column, whose type or window may have changed.
import type { OperationInput } from '../plan/plan.ts';
import { type Column, findNamed } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { plainType } from '../sql/types.ts';
import type { OperatorMigration, StoredRows } from './operator-migration.ts';
import { isWidened, widenedSql } from './widening.ts';
import { migrateBound } from './windows.ts';

interface InputColumn extends Column {
  /** What `set` and messages call it. */
  readonly title: string;
  readonly input: OperationInput;
}

/** SQL for the new column's value, over the stored column. */
export async function migrateValue(
  migration: OperatorMigration,
  rows: StoredRows,
  old: InputColumn,
  next: InputColumn,
): Promise<string> {
  const stored = quoteName(old.name);
  const [before, after] = [old, next].map(({ input, name }) => findNamed(input.bounds, name));
  if (before && after) return migrateBound(migration, before, after, stored);

  if (old.type === next.type) return stored;
  const change = `from ${plainType(old.type)} to ${plainType(next.type)}`;
  if (await isWidened(migration.context.sandbox, old.type, next.type))
    migration.note(`${next.title} is widened ${change}`);
  else {
    const cast = `TRY_CAST(${quoteName(old.title)} AS ${plainType(next.type)})`;
    const isCast = await rows.accepts(cast);
    migration.refuse(`${next.title} changes ${change}, which may not hold its stored values`, {
      set: { [next.title]: isCast ? cast : 'NULL' },
      effect: `the stored values of ${next.title}${isCast ? ' that do not fit' : ''} are null`,
    });
  }
  return widenedSql(stored, old.type, next.type);
}

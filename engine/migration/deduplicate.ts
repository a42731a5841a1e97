// Migrates the keys that a deduplication has seen.
import type { Deduplicate } from '../plan/plan.ts';
import { findNamed } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH } from '../state/rows.ts';
import { EXPIRES, list, namesOf } from '../operators/operator.ts';
import { migrateKeys, namesOfKey, readableKeys, titleOf } from './keys.ts';
import { migrateTtl, expiryAfter } from './expiry.ts';
import { matchByExpression } from './identity.ts';
import type { OperatorMigration } from './operator-migration.ts';
import { isCopy, type TableRewrite, type Values } from './table-rewrite.ts';
import { checkClosedParts, closingWindowOf } from './windows.ts';

export async function migrateDeduplicate(
  migration: OperatorMigration,
  old: Deduplicate,
  next: Deduplicate,
): Promise<TableRewrite[]> {
  const [[storedInput], [input]] = [old.inputs, next.inputs];
  const rows = await migration.rowsOf({
    table: 'seen',
    readable: readableKeys(storedInput.keys),
    assignable: input.keys.flatMap((key) => namesOfKey(key, input.keys)),
  });
  const keys = await migrateKeys(migration, rows, old, next);

  checkClosedParts(migration, closingWindowOf(storedInput), closingWindowOf(input));
  const timeKey = findNamed(storedInput.keys, storedInput.timeColumn ?? '');
  if (timeKey && !next.timeIsKey) {
    const effect = 'a key that the watermark had passed counts as new when it comes again';
    const cause = `${titleOf(timeKey)} is no longer a key, and it has forgotten the keys that the watermark has passed`;
    if (matchByExpression([timeKey], input.keys).size > 0) migration.note(effect);
    else migration.requireKeep([titleOf(timeKey)], cause, effect);
  }
  const time = keys.values.filter(([column]) => column === quoteName(input.timeColumn ?? ''));
  const isRetimed =
    next.timeIsKey && !(storedInput.timeColumn === input.timeColumn && isCopy(time));
  const expiry = next.timeIsKey
    ? EXPIRES
    : migrateTtl(migration, old.timeIsKey ? undefined : old, next);
  const kept: Values = isRetimed ? [] : [[EXPIRES, expiry]];
  const group = list(namesOf(input.keys), HASH);
  const merge = (table: string): string =>
    `SELECT ${group}, max(${EXPIRES}) AS ${EXPIRES} FROM ${table} GROUP BY ${group}`;
  const derived: Values = isRetimed ? [[EXPIRES, expiryAfter(input)]] : [];
  const values = [...keys.values, ...kept];
  return [{ ...keys, values, derived, merge: keys.merges ? merge : undefined }];
}

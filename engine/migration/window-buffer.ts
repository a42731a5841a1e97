// Migrates the rows that wait to be ranked. None has been ranked yet, so the ranking may change
// freely, unless a cutoff has already dropped rows that the new ranking could need.
import { isDeepStrictEqual } from 'node:util';
import { ARRIVAL, type Cutoff, type WindowBuffer, type Key } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { EXPIRES } from '../operators/operator.ts';
import { type BufferTable, migrateBuffer } from './buffer.ts';
import { isEditedInSubquery, isUnchanged } from './identity.ts';
import { expiryAfter } from './expiry.ts';
import type { OperatorMigration } from './operator-migration.ts';
import { copied, type TableRewrite } from './table-rewrite.ts';
import { checkClosedParts, closingWindowOf } from './windows.ts';

export async function migrateWindowBuffer(
  migration: OperatorMigration,
  old: WindowBuffer,
  next: WindowBuffer,
): Promise<TableRewrite[]> {
  if (old.cutoff) checkRanking(migration, old, old.cutoff, next);
  checkClosedParts(migration, closingWindowOf(old.inputs[0]), closingWindowOf(next.inputs[0]));
  const others = copied(quoteName(ARRIVAL));
  return [await migrateBuffer(migration, bufferOf(old), bufferOf(next), { others })];
}

function checkRanking(
  migration: OperatorMigration,
  old: WindowBuffer,
  cutoff: Cutoff,
  next: WindowBuffer,
): void {
  const { column, places } = cutoff;
  const { keys } = next.inputs[0];
  // A `keep` of the column is valid whether or not it is needed.
  migration.isRequested('keep', [column]);
  const ranksBy = [column, ...keys.flatMap(({ reads }) => reads.map(({ name }) => name))];
  const holdsEnough =
    isWithin(next.cutoff, cutoff) &&
    migration.lastEntryIndex('set', ranksBy) < 0 &&
    keys.every((key) => splitsNoPartition(migration, old, key));
  if (holdsEnough) return;

  migration.requireKeep(
    [column],
    `the ranking changes, and open windows hold only their first ${places} by ${column} for sure`,
    'the windows that are open now are ranked without the rows that were dropped',
  );
}

function isWithin(next: Cutoff | undefined, old: Cutoff): boolean {
  return (
    next !== undefined &&
    sameName(next.column, old.column) &&
    !isEditedInSubquery(old, next) &&
    next.descending === old.descending &&
    next.places <= old.places
  );
}

/** Partitions may merge, since the first rows of the whole are among the first rows of each. */
function splitsNoPartition(
  { zoneChanges }: OperatorMigration,
  { inputs: [old] }: WindowBuffer,
  key: Key,
): boolean {
  const name = key.sql.replaceAll('"', '');
  const isColumn = key.reads.length === 1 && sameName(name, key.reads[0]?.name ?? '');
  if (old.keys.some((each) => isUnchanged(each, key))) return isColumn || !zoneChanges;
  // One bound of a fixed window gives the others.
  const window = closingWindowOf(old);
  return (
    isColumn &&
    window?.kind === 'fixed' &&
    isDeepStrictEqual(findNamed(old.bounds, name)?.shape, window)
  );
}

function bufferOf({ inputs: [input], columns }: WindowBuffer): BufferTable {
  return { table: 'rows', input, columns, timed: [[EXPIRES, expiryAfter(input)]] };
}

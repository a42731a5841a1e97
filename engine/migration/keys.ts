// Migrates the keys of a table that has one row for each key.
import type {
  Aggregate,
  Deduplicate,
  Key,
  OperationInput,
  Process,
  Reassemble,
} from '../plan/plan.ts';
import { sameName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import {
  dependsOnChangedWindow,
  isEditedInSubquery,
  matchByExpression,
  spellingOf,
  describeReplacement,
} from './identity.ts';
import {
  isAmong,
  type Names,
  type OperatorMigration,
  type StoredRows,
} from './operator-migration.ts';
import type { TableRewrite } from './table-rewrite.ts';
import { mayDependOnZone } from './time-zone.ts';
import { migrateValue } from './value.ts';

type KeyedOperation = Aggregate | Deduplicate | Process | Reassemble;

/** The rewrite's `values` are the keys alone. `merges` is whether two stored rows may now share a key. */
export async function migrateKeys(
  migration: OperatorMigration,
  rows: StoredRows,
  old: KeyedOperation,
  next: KeyedOperation,
): Promise<TableRewrite & { merges: boolean }> {
  const [[storedInput], [input]] = [old.inputs, next.inputs];
  const [storedKeys, keys] = [keysOf(old), keysOf(next)];
  const matches = matchByExpression(storedKeys, keys);
  const unmatched = storedKeys.filter((key) => ![...matches.values()].includes(key));
  const replaced = new Set<Key>();
  const values: [string, string][] = [];
  let merges = false;

  for (const key of keys) {
    const names = namesOfKey(key, keys);
    const namesake = unmatched.find((each) => isAmong(names, titleOf(each)));
    const stored =
      matches.get(key) ?? (namesake && migration.isRequested('keep', names) ? namesake : undefined);
    const isAutomatic = matches.has(key) && !migration.isRequested('keep', names);
    if (namesake) replaced.add(namesake);
    if (stored && !matches.has(key)) migration.note(keepOf(key).effect);

    const set = rows.valueSet(names);
    if (stored && isAutomatic && !set) checkSameValues(migration, stored, key, input);
    let sql = `CAST(${set ?? 'NULL'} AS ${key.type})`;
    if (stored && !set) {
      const before = { ...stored, title: titleOf(stored), input: storedInput };
      sql = await migrateValue(migration, rows, before, { ...key, title: titleOf(key), input });
    } else if (!set) await refuseKey(migration, rows, key, namesake, storedKeys);
    const isNewBound =
      input.bounds.some(({ name }) => name === key.name) && sql !== quoteName(stored?.name ?? '');
    merges ||= set !== undefined || isNewBound;
    values.push([quoteName(key.name), sql]);
  }

  const dropped = unmatched.filter((key) => !replaced.has(key));
  for (const key of dropped)
    migration.note(`the key ${titleOf(key)} is dropped, and its groups merge`);
  const [{ table, from }, drops] = [rows, dropped.length > 0];
  merges ||= drops;
  return {
    table,
    storedTable: table,
    from,
    values,
    derived: [],
    drops,
    input,
    storedInput,
    merges,
  };
}

/** An aggregate's window is among its input's keys, but has rules of its own. */
function keysOf(node: KeyedOperation): readonly Key[] {
  return node.kind === 'aggregate' ? node.keys : node.inputs[0].keys;
}

/** The same expression may now give other values, and new rows would then miss their groups. */
function checkSameValues(
  migration: OperatorMigration,
  stored: Key,
  key: Key,
  input: OperationInput,
): void {
  const title = titleOf(key);
  const isBound = input.bounds.some(({ name }) => name === key.name);
  if (!isBound && dependsOnChangedWindow(stored, key)) {
    const cause = `the key ${title} is worked out from a window that changes. Keep it if its values stay the same, or else set it`;
    migration.refuse(cause, keepOf(key));
  } else if (migration.zoneChanges && mayDependOnZone(migration.context.plan, input, key)) {
    const cause = `the key ${title} may depend on timeZone, and new rows would then miss their stored groups`;
    migration.refuse(cause, keepOf(key));
  }
}

async function refuseKey(
  migration: OperatorMigration,
  rows: StoredRows,
  key: Key,
  namesake: Key | undefined,
  stored: readonly Key[],
): Promise<void> {
  const title = titleOf(key);
  // The new expression gives the old groups' keys if it reads only what they were grouped by.
  const isAsWritten = namesake !== undefined && spellingOf(namesake) === spellingOf(key);
  const fits =
    !isAsWritten && readsOnlyStoredKeys(key, stored) && (await rows.accepts(key.qualifiedSql));
  const guess = fits ? key.qualifiedSql : undefined;
  const value = guess ?? 'NULL';
  const set = { set: { [title]: value }, effect: `what is stored has ${value} as its ${title}` };
  if (namesake) {
    const cause = `the key ${title} was ${namesake.qualifiedSql} and is now ${describeReplacement([namesake], key)}`;
    migration.refuse(cause, guess ? set : keepOf(key));
  } else {
    const cause = `${title} is a new key, and the stored groups need a value for it`;
    migration.refuse(cause, set);
  }
}

function keepOf(key: Key): { keep: string[]; effect: string } {
  const title = titleOf(key);
  return { keep: [title], effect: `what is stored keeps its old values of ${title}` };
}

/** Whether every column in the key's expression is a stored key, unchanged and under the same name. */
function readsOnlyStoredKeys({ reads }: Key, stored: readonly Key[]): boolean {
  return reads.every((read) => {
    const key = stored.find((each) => isAmong(namesOfKey(each, stored), read.name));
    return key && sameName(unquoted(key.sql), read.name) && !isEditedInSubquery(key, read);
  });
}

export function titleOf({ label, sql }: Key): string {
  return label ?? unquoted(sql);
}

/** What an entry may call a key: its label, and its expression unless that is another key's label. */
export function namesOfKey(key: Key, all: readonly Key[]): Names {
  const written = unquoted(key.sql);
  return isAmong(all.map(titleOf), written) ? [titleOf(key)] : [titleOf(key), written];
}

/** What `set` can read of stored keys. */
export function readableKeys(keys: readonly Key[]): [string, string][] {
  return keys.flatMap((key) =>
    namesOfKey(key, keys).map((name): [string, string] => [name, quoteName(key.name)]),
  );
}

function unquoted(sql: string): string {
  return /^"((?:[^"]|"")*)"$/.exec(sql)?.[1]?.replaceAll('""', '"') ?? sql;
}

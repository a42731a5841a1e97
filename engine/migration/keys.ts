// Carries the keys of groups. A key is known by its expression, whatever its name and place.
import type { ColumnRead, Key } from '../plan/plan.ts';
import { foldName, sameName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { carryValue, type Stored } from './columns.ts';
import { isAmong, type Names, type Passage, type Rows } from './passage.ts';
import type { Values } from './table.ts';
import { mayFollowZone } from './zone.ts';

export interface CarriedKeys {
  readonly values: Values;
  readonly drops: boolean;
  /** Whether groups that were apart may now have one key. */
  readonly merges: boolean;
}

export async function carryKeys(
  passage: Passage,
  rows: Rows,
  old: Stored<Key>,
  next: Stored<Key>,
): Promise<CarriedKeys> {
  const matches = matchByExpression(old.columns, next.columns);
  const unmatched = old.columns.filter((key) => ![...matches.values()].includes(key));
  const replaced = new Set<Key>();
  const values: [string, string][] = [];
  let merges = false;

  for (const key of next.columns) {
    const names = namesOfKey(key, next.columns);
    const title = titleOf(key);
    const namesake = unmatched.find((each) => isAmong(names, titleOf(each)));
    const stored =
      matches.get(key) ?? (namesake && passage.asks('keep', names) ? namesake : undefined);
    const isUnasked = matches.has(key) && !passage.asks('keep', names);
    if (namesake) replaced.add(namesake);

    const set = rows.valueSet(names);
    if (
      isUnasked &&
      !set &&
      passage.zoneChanges &&
      mayFollowZone(passage.setting.plan, next.input, key)
    ) {
      const cause = `the key ${title} may depend on timeZone, and new rows would then miss their stored groups`;
      passage.object(cause, { keep: [title] });
    }
    let sql = `CAST(${set ?? 'NULL'} AS ${key.type})`;
    if (stored && !set) {
      sql = await carryValue(passage, rows, {
        title,
        readAs: titleOf(stored),
        old: { input: old.input, column: stored },
        next: { input: next.input, column: key },
      });
    } else if (!set) await objectToKey(passage, rows, key, namesake);
    const isRebounded =
      next.input.bounds.some(({ name }) => name === key.name) &&
      sql !== quoteName(stored?.name ?? '');
    merges ||= set !== undefined || isRebounded;
    values.push([quoteName(key.name), sql]);
  }

  const dropped = unmatched.filter((key) => !replaced.has(key));
  for (const key of dropped)
    passage.note(`the key ${titleOf(key)} is dropped, and its groups merge`);
  return { values, drops: dropped.length > 0, merges: merges || dropped.length > 0 };
}

async function objectToKey(
  passage: Passage,
  rows: Rows,
  key: Key,
  namesake: Key | undefined,
): Promise<void> {
  const title = titleOf(key);
  // The new expression gives the old groups' keys if it reads only what they were grouped by.
  const guess = (await rows.accepts(writtenOf(key))) ? writtenOf(key) : undefined;
  if (namesake) {
    const cause = `the key ${title} was ${writtenOf(namesake)} and is now ${writtenOf(key)}`;
    passage.object(cause, guess ? { set: { [title]: guess } } : { keep: [title] });
  } else {
    const cause = `${title} is a new key, and the stored groups need a value for it`;
    passage.object(cause, { set: { [title]: guess ?? 'NULL' } });
  }
}

/** Among equal expressions, the label decides first. */
export function matchByExpression<K extends Key>(old: readonly K[], next: readonly K[]): Map<K, K> {
  const matches = new Map<K, K>();
  const free = new Set(old);
  for (const byLabel of [true, false]) {
    for (const key of next.filter((each) => !matches.has(each))) {
      const match = [...free].find(
        (each) => sameExpression(each, key) && (!byLabel || each.label === key.label),
      );
      if (match && free.delete(match)) matches.set(key, match);
    }
  }
  return matches;
}

export function sameExpression(a: Key, b: Key): boolean {
  return (
    spellingOf(a) === spellingOf(b) &&
    (a.reads ?? []).every((read, index) => sameOrigin(read, b.reads?.[index] ?? read))
  );
}

/** Tables and aliases count only where either version needs them to tell columns apart. */
function sameOrigin(a: ColumnRead, b: ColumnRead): boolean {
  const needs = [a.knownBy, b.knownBy];
  if (needs.every((each) => each === 'name')) return true;
  return sameName(a.table, b.table) && (!needs.includes('alias') || sameName(a.alias, b.alias));
}

/** The expression, for messages. */
export function writtenOf({ qualifiedSql, sql }: Key): string {
  return qualifiedSql ?? sql;
}

/** The expression with one letter case, but for its text constants. */
export function spellingOf({ sql }: Key): string {
  return sql.replace(/('[^']*')|"[^"]*"|[^'"]+/g, (part, constant) => constant ?? foldName(part));
}

export function titleOf({ label, sql }: Key): string {
  return label ?? unquoted(sql);
}

/** Its label, and its expression unless that is another's label. */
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

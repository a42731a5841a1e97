// Migrates an aggregate's measures, which are matched by their calls. A new one lacks the rows so far,
// so an entry has to reset, set or keep its columns. So it is when one replaces another in a column.
import type { Aggregate, Measure } from '../plan/plan.ts';
import { findNamed, foldName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { plainType } from '../sql/types.ts';
import { dependsOnChangedWindow, matchByExpression, describeReplacement } from './identity.ts';
import { titleOf } from './keys.ts';
import { checkSameStarts, storedStarts } from './measure-starts.ts';
import {
  argumentsWiden,
  argumentTypes,
  convertPartial,
  emptyPartial,
  isValue,
  type MeasureOverInput,
  partialFrom,
} from './partials.ts';
import {
  isAmong,
  type Names,
  type OperatorMigration,
  type StoredRows,
} from './operator-migration.ts';
import type { Values } from './table-rewrite.ts';

/** The stored measure that a new one continues. `replacedIn` is set if their calls differ. */
interface Predecessor {
  readonly stored: Measure | undefined;
  readonly replacedIn?: { readonly column: string; readonly lost: readonly Measure[] };
}

interface Reset {
  readonly reset: string[];
  readonly effect: string;
}

const IS_NEW = 'is new, and counts from now on';

export async function migrateMeasures(
  migration: OperatorMigration,
  rows: StoredRows,
  old: Aggregate,
  next: Aggregate,
): Promise<{ values: Values; drops: boolean }> {
  const predecessors = predecessorsOf(old.measures, next.measures);
  const keepable = [...predecessors.keys(), ...old.measures].flatMap(({ usedBy }) => usedBy);
  const values: [string, string][] = [];
  const starts = storedStarts(migration.context.records, old);
  const continued = new Map<Measure, Measure>();
  for (const measure of next.measures) {
    const predecessor = predecessors.get(measure);
    const target = { measure, input: next.inputs[0] };
    const names = namesOfMeasure(measure);
    const [set, isKept] = [rows.valueSet(labelOf(measure)), migration.isRequested('keep', names)];
    const reset = resetOf(measure, next.measures);
    let sql: string | undefined;
    if (isReset(migration, measure, reset)) {
      migration.note(`${titleOf(measure)} ${predecessor ? 'starts again' : IS_NEW}`);
      if (set && migration.lastEntryIndex('set', names) >= migration.lastEntryIndex('reset', names))
        migration.rejectEntries(
          'set',
          names,
          'the same change resets it. Apply the reset first, or take it out',
        );
    } else if (set && isValue(measure)) sql = partialFrom(target, set);
    else if (set)
      migration.rejectEntries(
        'set',
        names,
        'of aggregates, only count, sum, min and max can be set',
      );
    else if (predecessor)
      sql = await migrateMeasure(migration, predecessor, old, target, { isKept, reset });
    else if (isKept || !migration.isQueryEdited) migration.note(`${titleOf(measure)} ${IS_NEW}`);
    else migration.refuse(whyLacking(measure), reset);
    values.push([quoteName(measure.name), sql ?? emptyPartial(target)]);

    const stored = sql === undefined ? undefined : predecessor?.stored;
    const since = stored && findNamed(starts, stored.name);
    if (stored) continued.set(measure, stored);
    if (since) migration.partialMeasures.push({ name: measure.name, since });
    else if (sql === undefined) migration.partialMeasures.push({ name: measure.name });
  }
  checkSameStarts(migration, continued, starts, (measure) => resetOf(measure, next.measures));

  const followed = [...predecessors.values()].map(({ stored }) => stored);
  const dropped = old.measures.filter((measure) => !followed.includes(measure));
  for (const measure of dropped) migration.note(`${titleOf(measure)} is dropped`);
  for (const column of next.measures.flatMap(({ usedBy }) => usedBy)) {
    if (!isAmong(keepable, column))
      migration.rejectEntries('keep', [column], 'the stored step has no such column');
  }
  return { values, drops: dropped.length > 0 };
}

async function migrateMeasure(
  migration: OperatorMigration,
  { stored, replacedIn }: Predecessor,
  old: Aggregate,
  target: MeasureOverInput,
  { isKept, reset }: { isKept: boolean; reset: Reset },
): Promise<string | undefined> {
  const { sandbox } = migration.context;
  const { measure } = target;
  const source = stored && { measure: stored, input: old.inputs[0] };
  const sql = source && (await convertPartial(sandbox, source, target));
  const [before, after] = [source, target].map(
    (each) => each && plainType(argumentTypes(each).join(', ')),
  );
  const column = replacedIn?.column ?? namesOfMeasure(measure)[0] ?? '';
  const change = replacedIn
    ? `${column} changes from ${replacedIn.lost.map((each) => each.qualifiedSql).join(', ')} to ${describeReplacement(replacedIn.lost, measure)}`
    : `the input of ${column} changes from ${before} to ${after}`;

  if (!source || !sql) {
    migration.rejectEntries('keep', namesOfMeasure(measure), 'its stored state does not fit');
    migration.refuse(`${change}, which its stored state does not fit`, reset);
  } else if (!isKept && (replacedIn || !(await argumentsWiden(sandbox, source, target)))) {
    const effect = `${column} keeps its old numbers, and only new rows count the new way`;
    migration.refuse(change, { keep: [column], effect });
  } else if (!isKept && dependsOnChangedWindow(source.measure, measure)) {
    migration.refuse(`${column} is worked out from a window that changes`, reset);
  } else if (replacedIn || before !== after) migration.note(`${change}, and keeps its old numbers`);
  return sql;
}

function whyLacking({ usedBy, qualifiedSql }: Measure): string {
  const users = usedBy.length > 0 ? `, for ${usedBy.join(', ')}` : '';
  return `the stored groups lack ${qualifiedSql} of the rows so far${users}`;
}

/** The entry that starts a measure again. It names every column that shares a measure with its columns. */
function resetOf(measure: Measure, all: readonly Measure[]): Reset {
  const columns = new Set(namesOfMeasure(measure));
  for (const column of columns) {
    const sharing = all.map(namesOfMeasure).filter((names) => names.includes(column));
    for (const name of sharing.flat()) columns.add(name);
  }
  const subject = `${[...columns].join(' and ')} ${columns.size > 1 ? 'count' : 'counts'}`;
  return { reset: [...columns], effect: `${subject} only the rows from now on` };
}

/** Columns that share a measure can only start again together. */
function isReset(migration: OperatorMigration, measure: Measure, reset: Reset): boolean {
  const names = namesOfMeasure(measure);
  const asked = names.filter((name) => migration.isRequested('reset', [name]));
  const others = names.filter((name) => !asked.includes(name));
  if (asked.length > 0 && others.length > 0) {
    const cause = `resetting ${asked.join(', ')} also resets ${measure.sql} in ${others.join(', ')}`;
    migration.refuse(cause, { ...reset, reset: others });
  }
  return asked.length > 0;
}

function predecessorsOf(
  old: readonly Measure[],
  next: readonly Measure[],
): Map<Measure, Predecessor> {
  const matches = matchByExpression(old, next);
  const predecessors = new Map<Measure, Predecessor>(
    [...matches].map(([measure, stored]) => [measure, { stored }]),
  );
  for (const column of new Set(next.flatMap(({ usedBy }) => usedBy))) {
    const isShown = ({ usedBy }: Measure): boolean => isAmong(usedBy, column);
    const shown = next.filter(isShown);
    const gained = shown.filter((measure) => !matches.has(measure));
    const lost = old
      .filter(isShown)
      .filter((stored) => !shown.some((each) => matches.get(each) === stored));
    if (lost.length === 0) continue;
    for (const [index, measure] of gained.entries()) {
      const stored = gained.length === lost.length ? lost[index] : undefined;
      if (!predecessors.has(measure))
        predecessors.set(measure, { stored, replacedIn: { column, lost } });
    }
  }
  return predecessors;
}

/** What an entry may call a measure: the output columns that use it, or its call if only HAVING does. */
function namesOfMeasure({ usedBy, sql }: Measure): Names {
  const columns = new Map(usedBy.filter(Boolean).map((column) => [foldName(column), column]));
  return columns.size > 0 ? [...columns.values()] : [sql];
}

export function labelOf({ label }: Measure): Names {
  return label ? [label] : [];
}

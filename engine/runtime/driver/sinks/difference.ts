// A piece of output that takes a sink from some rows of state to others, as after a rebuild.
//
// Working that out takes as long as the rows are many, and commits must not wait for it. So the piece
// is committed as a recipe, with the state segments that it needs, and its writer computes it.
import type { Update } from '../../../checkpoint/commit-log.ts';
import type { Layer, PieceRecord } from '../../../checkpoint/commit-record.ts';
import { readTextSegment, writeTextSegment } from '../../../checkpoint/segment.ts';
import type { Checkpoint } from '../../../checkpoint/store.ts';
import { unusedName } from '../../../connectors/piece.ts';
import { COUNT, identityOf, WEIGHT } from '../../../operators/changing/z-set.ts';
import { list, namesOf, nullsOf } from '../../../operators/operator.ts';
import { ARRIVAL, CHANGE } from '../../../plan/plan.ts';
import { type Column, findNamed } from '../../../sql/columns.ts';
import { quoteName } from '../../../sql/quote.ts';
import { withSorted } from '../../../sql/sort.ts';
import { isFloat } from '../../../sql/types.ts';
import { type TaskContext, withNetChanges } from '../../../state/layers.ts';
import { writeTables } from '../../../state/segment-tables.ts';
import { PIECE_TABLE } from '../../tasks.ts';
import type { NewPiece } from './targets.ts';

/** A state table with a sink's rows: a copy of what it holds, or a log of what it was sent. */
export interface HeldRows {
  readonly table: string;
  readonly kind: 'copy' | 'log';
  readonly columns: readonly Column[];
}

export interface Difference {
  readonly columns: readonly Column[];
  /** Set if the sink holds one row for each key. Otherwise all the rows have the same columns. */
  readonly key: readonly string[] | undefined;
  readonly before: readonly HeldRows[];
  readonly after: HeldRows | undefined;
  /** With a key: whether rows that the first of `before` has are sent all the same. */
  readonly isWhole: boolean;
}

interface Recipe extends Difference {
  readonly layers: readonly Layer[];
}

/** Undefined if none of its tables has ever had a row. */
export async function writeRecipe(
  checkpoint: Checkpoint,
  name: string,
  sink: string,
  difference: Difference,
  state: readonly Layer[],
): Promise<NewPiece | undefined> {
  const layers = state.map((layer) => ({
    ...layer,
    segments: layer.segments.filter(({ tables }) =>
      tables.some((table) => isUsedBy(difference, table.name)),
    ),
  }));
  const moreSegments = layers.flatMap(({ segments }) => segments.map(({ segment }) => segment));
  if (moreSegments.length === 0) return undefined;
  const recipe: Recipe = { ...difference, layers };
  const segment = await writeTextSegment(checkpoint, name, JSON.stringify(recipe));
  return { sink, kind: 'difference', rows: 0, segment, moreSegments };
}

/** Computes a piece from its recipe. Gives the update that puts it in the recipe's place. */
export async function computeDifference(
  store: TaskContext,
  attempt: string,
  piece: PieceRecord,
): Promise<Update> {
  const { connection, checkpoint } = store;
  const recipe: Recipe = JSON.parse(await readTextSegment(checkpoint, piece.segment));
  const isWanted = (table: string): boolean => isUsedBy(recipe, table);
  const computed = await withNetChanges(store, attempt, recipe.layers, isWanted, async (tables) => {
    const [table, change] = [`#${attempt} difference`, unusedName(CHANGE, recipe.columns)];
    const rows = await connection.replaceTable(table, differenceSql(recipe, tables, change));
    try {
      if (rows === 0) return [];
      const sorted = { columns: '*', from: quoteName(table), keys: [change] };
      const segment = await withSorted(connection, sorted, (select) =>
        writeTables(connection, checkpoint, `${attempt}.output`, [
          { name: PIECE_TABLE, select, rows },
        ]),
      );
      return [{ ...piece, kind: 'changes' as const, rows, segment, moreSegments: undefined }];
    } finally {
      await connection.run(`DROP TABLE ${quoteName(table)}`);
    }
  });
  return (head) => ({
    ...head,
    sinks: head.sinks.map((sink) => ({
      ...sink,
      undelivered: sink.undelivered.flatMap((each) =>
        each.segment.name === piece.segment.name ? computed : [each],
      ),
    })),
  });
}

function isUsedBy({ before, after }: Difference, table: string): boolean {
  return [...before, after].some((rows) => rows?.table === table);
}

/** `tables` has the local table for each stored one that has had rows. */
function differenceSql(
  { columns, key, before, after, isWhole }: Difference,
  tables: ReadonlyMap<string, string>,
  change: string,
): string {
  const row = list(namesOf(columns));
  const [old, next] = [before, after ? [after] : []].map((all) =>
    all.flatMap((held) => {
      const table = tables.get(held.table);
      return table ? { ...held, from: `(${heldSql(held, table, key)})` } : [];
    }),
  );
  const none = `SELECT ${list(nullsOf(columns))}, 0 AS ${COUNT} WHERE false`;
  const kept = next?.[0]?.from ?? `(${none})`;
  if (!key) {
    const taken = (old ?? []).map(({ from }) => `SELECT ${row}, -${COUNT} FROM ${from}`);
    return `
      SELECT ${row}, if(${COUNT} < 0, 'delete', 'insert') AS ${change} FROM (
        SELECT *, unnest(range(abs(${COUNT}))) FROM (
          SELECT ${row}, sum(${COUNT})::BIGINT AS ${COUNT}
          FROM (${[`FROM ${kept}`, ...taken].join(' UNION ALL ')}) GROUP BY ${list(identityOf(columns))}))`;
  }

  const keys = columns.filter(({ name }) => key.includes(name));
  const oldKeys = (old ?? []).map((held) => keysSql(held.from, held.columns, keys));
  const left = without(
    `(SELECT DISTINCT ON (${list(identityOf(keys))}) * FROM (${[`SELECT ${list(namesOf(keys))} FROM (${none})`, ...oldKeys].join(' UNION ALL ')}))`,
    kept,
    keys,
  );
  const unchanged = !isWhole && old?.[0]?.table === before[0]?.table && old?.[0]?.from;
  const deleted = columns.map((column) =>
    keys.includes(column) ? quoteName(column.name) : (nullsOf([column])[0] ?? ''),
  );
  return `
    SELECT ${list(deleted)}, 'delete' AS ${change} FROM ${left}
    UNION ALL SELECT ${row}, 'insert' FROM ${unchanged ? without(kept, unchanged, columns) : kept}`;
}

/** A SELECT of the rows that the sink holds, with their counts. */
export function heldSql(
  { kind, columns }: HeldRows,
  table: string,
  key: Difference['key'],
): string {
  const keys = columns.filter(({ name }) => key && findNamed(key.map(asNamed), name));
  // To SQL, -0.0 and 0.0 are one key, which is written as 0.0.
  const values = columns.map((column) => {
    const name = quoteName(column.name);
    return keys.includes(column) && isFloat(column.type)
      ? `if(${name} = 0, abs(${name}), ${name}) AS ${name}`
      : name;
  });
  if (kind === 'copy') return `SELECT ${list(values)}, ${COUNT} FROM ${table}`;
  const rows = `SELECT ${list(values)}, ${WEIGHT} AS ${COUNT} FROM ${table}`;
  if (!key) return rows;
  const arrival = quoteName(ARRIVAL);
  return `${rows} WHERE ${WEIGHT} > 0 AND ${arrival} IN (SELECT max(${arrival}) FROM ${table} GROUP BY ${list(identityOf(keys))})`;
}

function asNamed(name: string): { name: string } {
  return { name };
}

/** A SELECT of an earlier Plan's keys, in the present types. One that does not fit them is left out. */
function keysSql(from: string, old: readonly Column[], keys: readonly Column[]): string {
  const casts = keys.map(({ name, type }) => {
    const value = quoteName(findNamed(old, name)?.name ?? name);
    const cast = `TRY_CAST(${value} AS ${type})`;
    return { cast, fits: `(${value} IS NULL OR ${cast} IS NOT NULL)` };
  });
  return `SELECT ${list(casts.map(({ cast }) => cast))} FROM ${from} WHERE ${casts.map(({ fits }) => fits).join(' AND ')}`;
}

/** A FROM item with the rows of `a` that no row of `b` equals in these columns. */
function without(a: string, b: string, columns: readonly Column[]): string {
  const values = identityOf(columns);
  const compared = list(values.map((value, index) => `${value} AS "#${index}"`));
  const same = values.map((_, index) => `a."#${index}" IS NOT DISTINCT FROM b."#${index}"`);
  return `(
    FROM (SELECT *, ${compared} FROM ${a}) AS a
    ANTI JOIN (SELECT ${compared} FROM ${b}) AS b ON ${same.join(' AND ')})`;
}

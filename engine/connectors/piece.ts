// What sinks share in reading a piece.
import { invalidSpec } from '../errors.ts';
import { type Column, findNamed, sameName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { type Piece, type Refusal, RowsRefused } from './sink.ts';

/** The columns that a setting such as `keyBy` names. */
export function namedColumns(
  setting: string,
  names: readonly string[],
  columns: readonly Column[],
): Column[] {
  return names.map((name, index) => {
    const column = findNamed(columns, name);
    if (column === undefined) {
      const known = columns.map((each) => each.name).join(', ');
      throw invalidSpec(`${setting} names ${name}, which is no column. The columns are ${known}`);
    }
    if (names.slice(0, index).some((other) => sameName(other, name))) {
      throw invalidSpec(`${setting} names ${name} twice. Remove one`);
    }
    return column;
  });
}

/**
 * A piece's rows as a relation, and the name of its column that gives their order. An output
 * column may itself be called rowid, which would hide the table's own.
 */
export function numbered(piece: Piece): { from: string; rowid: string } {
  if (!findNamed(piece.columns, 'rowid')) return { from: piece.table, rowid: 'rowid' };
  const stand = piece.columns.map((_, i) => `c${i}`);
  const values = piece.columns.map(({ name }, i) => `c${i} AS ${quoteName(name)}`);
  const rowid = unusedName('rowid', piece.columns);
  const renamed = `${piece.table} AS piece(${stand.join(', ')})`;
  return { from: `(SELECT ${values.join(', ')}, rowid AS ${rowid} FROM ${renamed})`, rowid };
}

export function unusedName(wanted: string, columns: readonly Column[]): string {
  return findNamed(columns, wanted) ? unusedName(`${wanted}_`, columns) : wanted;
}

/** Throws `RowsRefused` for the rows where one of these SQL expressions gives an error's text. */
export async function refuseRows(
  piece: Piece,
  ...refusals: readonly (string | undefined)[]
): Promise<void> {
  const given = refusals.filter((refusal) => refusal !== undefined);
  if (given.length === 0) return;
  const { from, rowid } = numbered(piece);
  const refused = await piece.connection.rows(
    `FROM (SELECT ${rowid} AS id, coalesce(${given.join(', ')}) AS error FROM ${from})
     WHERE error IS NOT NULL ORDER BY id`,
  );
  if (refused.length === 0) return;
  throw new RowsRefused(
    refused.map((row) => ({ rowid: Number(row.id), error: String(row.error) })),
  );
}

/** Refusals for errors that are known by a row's place in the piece, from 0. */
export async function refusalsAt(
  piece: Piece,
  errors: ReadonlyMap<number, string>,
): Promise<Refusal[]> {
  const { from, rowid } = numbered(piece);
  const rows = await piece.connection.rows(
    `SELECT ${rowid} AS id, row_number() OVER (ORDER BY ${rowid}) - 1 AS place
     FROM (SELECT ${rowid} FROM ${from})
     QUALIFY place IN (${[...errors.keys()].join(', ')}) ORDER BY id`,
  );
  return rows.map((row) => ({ rowid: Number(row.id), error: errors.get(Number(row.place)) ?? '' }));
}

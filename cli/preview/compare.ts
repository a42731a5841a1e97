// Counts and samples the rows that differ, in DuckDB. Only the samples reach JavaScript.
import { valueAsText } from '../../engine/connectors/formats/encode-values.ts';
import { groupBy } from '../../engine/group-by.ts';
import { identityOf } from '../../engine/operators/changing/z-set.ts';
import { list, namesOf } from '../../engine/operators/operator.ts';
import { type Column, findNamed } from '../../engine/sql/columns.ts';
import type { Connection } from '../../engine/sql/database.ts';
import { quoteName } from '../../engine/sql/quote.ts';
import { sum } from '../../engine/sum.ts';

const SAMPLE_ROWS = 3;
const MAX_CELL_CHARACTERS = 60;
const KINDS = ['added', 'changed', 'deleted'] as const;
export type Kind = (typeof KINDS)[number];

export interface Rows {
  /** A FROM item. */
  readonly from: string;
  readonly columns: readonly Column[];
}

export interface ChangeRows extends Rows {
  /** SQL for whether a row is a delete. */
  readonly deletes: string;
}

export interface Comparison {
  /** Has only the kinds that this comparison can tell. */
  readonly counts: Readonly<Partial<Record<Kind, number>>>;
  /** One for each set of columns that the rows have. */
  readonly samples: readonly Sample[];
}

interface Sample {
  readonly columns: readonly string[];
  readonly rows: readonly { readonly kind: Kind; readonly cells: readonly string[] }[];
}

/** What a destination with one row for each key holds. */
export interface Held {
  /** The rows that it is known to have. */
  readonly copy: Rows | undefined;
  /** For any other key, it has the row of one of these. One that differs is taken to be it. */
  readonly logs: readonly Rows[];
}

/** Applies upserts and deletes, in order. One that leaves its key as it was does not count. */
export async function compareByKey(
  connection: Connection,
  sent: readonly ChangeRows[],
  { copy, logs }: Held,
  { columns: written, key }: { columns: readonly Column[]; key: readonly string[] },
): Promise<Comparison> {
  const held = [...(copy ? [copy] : []), ...logs];
  const keyColumns = written.filter(({ name }) => key.includes(name));
  const columns = commonColumns(written, [...held, ...sent], keyColumns);
  const [olds = [], news = []] = ['old', 'new'].map((side) =>
    columns.map((column, index) => ({ ...column, name: `${side}${index}` })),
  );
  const [oldKey = [], newKey = []] = [olds, news].map((side) =>
    identityOf(side.filter((_, index) => findNamed(keyColumns, columns[index]?.name ?? ''))),
  );
  const select = (rows: Rows, side: readonly Column[], more: string): string => {
    const values = columns.map(
      (column, index) => `${valueIn(rows, column)} AS ${side[index]?.name}`,
    );
    return `SELECT ${list(values, more)} FROM ${rows.from}`;
  };

  const pieces = sent.map((rows, index) =>
    select(rows, news, `${rows.deletes} AS deletes, ${index} AS piece`),
  );
  const lastOfKey = `QUALIFY row_number() OVER (PARTITION BY ${list(newKey)} ORDER BY piece DESC, deletes) = 1`;
  const before = [
    select({ from: '(SELECT 1 WHERE false)', columns: [] }, olds, 'false AS in_copy'),
    ...held.map((rows) => select(rows, olds, `${rows === copy} AS in_copy`)),
  ];
  const oneOfKey = `QUALIFY row_number() OVER (PARTITION BY ${list(newKey)} ORDER BY in_copy DESC, kind NULLS LAST) = 1`;
  await connection.replaceTable(
    'difference',
    `FROM (
       SELECT *, CASE
         WHEN in_copy IS NULL THEN if(deletes, NULL, 'added')
         WHEN deletes THEN 'deleted'
         WHEN NOT (${areSame(identityOf(olds), identityOf(news))}) THEN 'changed' END AS kind
       FROM (FROM (${pieces.join(' UNION ALL ')}) ${sent.length > 1 ? lastOfKey : ''})
       LEFT JOIN (${before.join(' UNION ALL ')}) ON ${areSame(oldKey, newKey)}
       ${held.length > 1 ? oneOfKey : ''})
     WHERE kind IS NOT NULL`,
  );

  const cells = columns.map((column, index) => {
    const [old, next] = [cellOf(`old${index}`, column), cellOf(`new${index}`, column)];
    const same = areSame(
      identityOf(olds.slice(index, index + 1)),
      identityOf(news.slice(index, index + 1)),
    );
    return `CASE WHEN kind = 'added' THEN ${next} WHEN kind = 'deleted' OR (${same}) THEN ${old} ELSE ${old} || ' → ' || ${next} END`;
  });
  return summarize(connection, { columns, cells, order: newKey, copies: '1' });
}

/** Without a key, a delete cancels the insert of an equal row. `kinds` are those to report. */
export async function compareWhole(
  connection: Connection,
  all: readonly ChangeRows[],
  kinds: readonly Kind[] = ['added', 'deleted'],
): Promise<Comparison> {
  const parts: Comparison[] = [];
  for (const [signature, group] of groupBy(all, ({ columns }) => JSON.stringify(columns))) {
    const columns: Column[] = JSON.parse(signature);
    const renamed = columns.map((column, index) => ({ ...column, name: `value${index}` }));
    const values = namesOf(columns).map((name, index) => `${name} AS value${index}`);
    const weighted = group.map(
      ({ from, deletes }) => `SELECT ${list(values)}, if(${deletes}, -1, 1) AS weight FROM ${from}`,
    );
    await connection.replaceTable(
      'difference',
      `FROM (
         SELECT ${list(namesOf(renamed))}, abs(sum(weight)) AS copies, if(sum(weight) > 0, 'added', 'deleted') AS kind
         FROM (${weighted.join(' UNION ALL ')}) GROUP BY ${list(identityOf(renamed))})
       WHERE copies > 0 AND kind IN ('${kinds.join("', '")}')`,
    );
    const cells = renamed.map((column) => cellOf(column.name, column));
    const order = namesOf(renamed);
    parts.push(await summarize(connection, { columns, cells, order, copies: 'copies' }));
  }
  const total = (kind: Kind): number => sum(parts.map(({ counts }) => counts[kind] ?? 0));
  return {
    counts: Object.fromEntries(kinds.map((kind) => [kind, total(kind)])),
    samples: parts.flatMap(({ samples }) => samples),
  };
}

/** How to show the table `difference`, as SQL. */
interface View {
  readonly columns: readonly Column[];
  readonly cells: readonly string[];
  readonly order: readonly string[];
  /** How many rows each of its rows stands for. */
  readonly copies: string;
}

async function summarize(
  connection: Connection,
  { columns, cells, order, copies }: View,
): Promise<Comparison> {
  const counts = { added: 0, changed: 0, deleted: 0 };
  const rows = [];
  for (const kind of KINDS) {
    const own = `FROM difference WHERE kind = '${kind}'`;
    counts[kind] = (await connection.number(`SELECT sum(${copies}) ${own}`)) ?? 0;
    if (counts[kind] === 0) continue;
    const named = cells.map((cell, index) => `${cell} AS cell${index}`);
    const sample = await connection.rows(
      `SELECT ${list(named)} FROM (${own} ORDER BY ${list(order)} LIMIT ${SAMPLE_ROWS}) ORDER BY ${list(order)}`,
    );
    rows.push(...sample.map((row) => ({ kind, cells: Object.values(row).map(String) })));
  }
  await connection.run('DROP TABLE difference');
  const samples = rows.length > 0 ? [{ columns: columns.map(({ name }) => name), rows }] : [];
  return { counts, samples };
}

/**
 * The columns that are written, and then those that only older rows have. One whose type has changed
 * is compared as text, except for a key, which takes its new type.
 */
function commonColumns(
  written: readonly Column[],
  all: readonly Rows[],
  keys: readonly Column[],
): Column[] {
  const others = all.flatMap(({ columns }) => columns);
  return [...written, ...others]
    .filter(({ name }, index, columns) => !findNamed(columns.slice(0, index), name))
    .map(({ name, type }) => {
      const isRetyped = all.some(
        ({ columns }) => (findNamed(columns, name)?.type ?? type) !== type,
      );
      return { name, type: isRetyped && !findNamed(keys, name) ? 'VARCHAR' : type };
    });
}

/** SQL for a row's value in a common column. It is null if the row has no such column. */
function valueIn({ columns }: Rows, { name, type }: Column): string {
  const own = findNamed(columns, name);
  if (!own) return `NULL::${type}`;
  const value = quoteName(own.name);
  if (own.type === type) return value;
  return type === 'VARCHAR' ? valueAsText(value, own.type) : `TRY_CAST(${value} AS ${type})`;
}

function areSame(a: readonly string[], b: readonly string[]): string {
  return a.map((value, index) => `${value} IS NOT DISTINCT FROM ${b[index]}`).join(' AND ');
}

function cellOf(value: string, { type }: Column): string {
  const text = `coalesce(${valueAsText(value, type)}, 'NULL')`;
  return `if(length(${text}) > ${MAX_CELL_CHARACTERS}, left(${text}, ${MAX_CELL_CHARACTERS - 1}) || '…', ${text})`;
}

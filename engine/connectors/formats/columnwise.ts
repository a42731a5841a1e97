// SQL that does much the same to each of many columns. DuckDB takes over a millisecond to plan one
// column's conversion, and longer the more columns there are, so with hundreds of them a batch would
// be mostly planning. Columns that are treated alike then go into a list, and one lambda does them all.
import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import type { BulkFile } from './spool.ts';

/** An SQL expression over one input column. */
export interface ColumnExpression {
  readonly input: string;
  /** Only inputs of one type can share a list. */
  readonly inputType: string;
  readonly sql: (input: string) => string;
}

interface Group {
  /** SQL for a list of the results of the group's expressions. */
  readonly list: string;
  /** The index of each of those expressions among all of them. */
  readonly places: readonly number[];
}

const MIN_COLUMNS = 32;
/** Lists are slower to run. From this many rows on, that outweighs the planning. */
const MANY_ROWS = 8000;
/** From this many columns on, a plan without lists also takes too much memory. */
const MANY_COLUMNS = 400;
const SAMPLE_BYTES = 2 ** 16;
const ITEM = 'alike';

export class Columnwise {
  readonly usesLists: boolean;

  constructor(columns: number, rows: number) {
    this.usesLists = columns >= (rows < MANY_ROWS ? MIN_COLUMNS : MANY_COLUMNS);
  }

  /** For a file with a row on each line. Estimates the row count from the file's first bytes. */
  static async forLines(columns: number, { path, bytes }: BulkFile): Promise<Columnwise> {
    if (columns < MIN_COLUMNS) return new Columnwise(columns, Infinity);
    const sample = await text(createReadStream(path, { end: SAMPLE_BYTES - 1 }));
    return new Columnwise(columns, sample.split('\n').length * Math.max(1, bytes / SAMPLE_BYTES));
  }

  /** A SELECT of the values. `from` may end in a WHERE, which is applied before they are evaluated. */
  select(values: readonly (ColumnExpression | string)[], from: string): string {
    const { groups, others } = this.#grouped(values);
    const columns = new Map(others);
    const lists = groups.map(({ list, places }, group) => {
      for (const [at, place] of places.entries()) columns.set(place, `"#alike${group}"[${at + 1}]`);
      return `${list} AS "#alike${group}"`;
    });
    const rows = lists.length > 0 ? `(SELECT *, ${lists.join(', ')} FROM ${from})` : from;
    return `SELECT ${values.map((_, place) => columns.get(place)).join(', ')} FROM ${rows}`;
  }

  /** The values, which have one type, as a list. */
  list(values: readonly (ColumnExpression | string)[]): string {
    const { groups, others } = this.#grouped(values);
    const lists = [`[${[...others.values()].join(', ')}]`, ...groups.map(({ list }) => list)];
    const order: number[] = [];
    for (const [at, place] of [
      ...others.keys(),
      ...groups.flatMap(({ places }) => places),
    ].entries())
      order[place] = at + 1;
    return `list_select(list_concat(${lists.join(', ')}), [${order}])`;
  }

  /** A condition that is true if any of these is. */
  any(conditions: readonly ColumnExpression[]): string {
    const { groups, others } = this.#grouped(conditions);
    const inLists = groups.map(({ list }) => `list_contains(${list}, true)`);
    return `(${[...others.values(), ...inLists].join(' OR ')})`;
  }

  /** Groups expressions with the same SQL and input type. `others` has the rest, by index, in order. */
  #grouped(values: readonly (ColumnExpression | string)[]): {
    groups: Group[];
    others: Map<number, string>;
  } {
    const alike = new Map<string, { body: string; inputs: string[]; places: number[] }>();
    for (const [place, value] of this.usesLists ? values.entries() : []) {
      if (typeof value === 'string') continue;
      const body = value.sql(ITEM);
      const key = `${value.inputType} ${body}`;
      const members = alike.get(key) ?? { body, inputs: [], places: [] };
      members.inputs.push(value.input);
      members.places.push(place);
      alike.set(key, members);
    }
    const groups = [...alike.values()]
      .filter(({ body, places }) => body !== ITEM && places.length > 1)
      .map(({ body, inputs, places }) => ({
        list: `list_transform([${inputs.join(', ')}], lambda ${ITEM}: ${body})`,
        places,
      }));
    const listed = new Set(groups.flatMap(({ places }) => places));
    const others = new Map<number, string>();
    for (const [place, value] of values.entries()) {
      if (!listed.has(place))
        others.set(place, typeof value === 'string' ? value : value.sql(value.input));
    }
    return { groups, others };
  }
}

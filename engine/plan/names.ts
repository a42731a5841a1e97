// What table names mean at some point in a step's SQL: common tables first, then declared names.
import { baseTable } from '../sql/build.ts';
import { foldName } from '../sql/columns.ts';
import type { Query, Table } from '../sql/syntax.ts';
import { isQuery, isTable, mapChildren } from '../sql/tree.ts';
import type { StepPlanner } from './planner.ts';
import type { Relation } from './relation.ts';
import { isWindowFunction } from './window.ts';

export class Names {
  readonly #planner: StepPlanner;
  readonly #common: ReadonlyMap<string, Relation>;

  constructor(planner: StepPlanner, common: ReadonlyMap<string, Relation> = new Map()) {
    this.#planner = planner;
    this.#common = common;
  }

  with(name: string, relation: Relation): Names {
    return new Names(this.#planner, new Map(this.#common).set(foldName(name), relation));
  }

  find(name: string): Relation {
    return this.#common.get(foldName(name)) ?? this.#planner.read(name);
  }

  readsStream(tree: object): boolean {
    return freeTablesIn(tree).some(
      (table) => table.type !== 'BASE_TABLE' || this.find(table.table_name).kind === 'stream',
    );
  }

  /** Points each name at the relation that stands for it. */
  resolveLookups<T extends object>(tree: T): T {
    return replaceFreeTables(tree, (table) =>
      table.type === 'BASE_TABLE' ? pointAt(table, this.find(table.table_name).name) : table,
    );
  }
}

/** The table under its present alias, reading another relation. */
export function pointAt(table: Table, relation: string): Table {
  return { ...baseTable(relation), ...aliasesOf(table) };
}

/** What is written after a table, and stays when something else is read in its place. */
export function aliasesOf(table: Table): Pick<Table, 'alias' | 'sample' | 'column_name_alias'> {
  const { sample, column_name_alias = [] } = table;
  return { alias: table.alias || impliedAlias(table), sample, column_name_alias };
}

/** A windowed stream still goes by its name. */
export function impliedAlias(table: Table): string {
  if (table.type === 'BASE_TABLE') return table.table_name;
  const first =
    table.type === 'TABLE_FUNCTION' ? table.function.arguments[0]?.expression : undefined;
  return first?.class === 'COLUMN_REF' ? first.column_names.join('.') : '';
}

/** The window functions, and the names that no WITH inside `tree` defines. */
export function freeTablesIn(tree: object): Table[] {
  const found: Table[] = [];
  replaceFreeTables(tree, (table) => {
    found.push(table);
    return table;
  });
  return found;
}

export function replaceFreeTables<T extends object>(tree: T, replace: (table: Table) => Table): T {
  const visit = (node: object, bound: readonly string[]): object => {
    if (isQuery(node)) return visitQuery(node, bound);
    if (isTable(node) && isFree(node, bound)) return replace(node);
    return mapChildren(node, (child) => visit(child, bound));
  };
  const visitQuery = (query: Query, outer: readonly string[]): Query => {
    const bound =
      query.type === 'RECURSIVE_CTE_NODE' ? [...outer, foldName(query.cte_name)] : [...outer];
    // A common table sees only those before it.
    const map = query.cte_map.map.map((common) => {
      const node = visitQuery(common.value.query_node, bound);
      bound.push(foldName(common.key));
      return { ...common, value: { ...common.value, query_node: node } };
    });
    const body = mapChildren({ ...query, cte_map: { map: [] } }, (child) => visit(child, bound));
    return { ...body, cte_map: { map } };
  };
  return mapChildren({ tree }, (root) => visit(root, [])).tree;
}

function isFree(table: Table, bound: readonly string[]): boolean {
  if (table.type === 'TABLE_FUNCTION') return isWindowFunction(table.function);
  return table.type === 'BASE_TABLE' && !bound.includes(foldName(table.table_name));
}

// Makes nodes of the syntax tree.
import type {
  BaseTable,
  Call,
  ColumnRef,
  Comparison,
  Constant,
  Expression,
  Join,
  Query,
  Select,
  Table,
} from './syntax.ts';

export function columnRef(...names: string[]): ColumnRef {
  return { class: 'COLUMN_REF', type: 'COLUMN_REF', alias: '', column_names: names };
}

export function aliased(expression: Expression, alias: string): Expression {
  return { ...expression, alias };
}

export function textConstant(text: string): Constant {
  return {
    class: 'CONSTANT',
    type: 'VALUE_CONSTANT',
    alias: '',
    literal: { kind: 'STRING', text },
  };
}

export const NULL: Constant = { ...textConstant(''), literal: { kind: 'NULL_LITERAL', text: '' } };

export const TRUE: Constant = { ...textConstant(''), literal: { kind: 'BOOLEAN', text: 'true' } };

export function integerConstant(value: number): Constant {
  return { ...textConstant(''), literal: { kind: 'INTEGER', text: String(value) } };
}

/** An argument with an alias is passed by that name. */
export function call(name: string, ...args: Expression[]): Call {
  return {
    class: 'FUNCTION',
    type: 'FUNCTION',
    alias: '',
    function_name: name,
    qualified_name: { path: [name] },
    arguments: args.map((each) => ({ name: each.alias, expression: aliased(each, '') })),
    filter: null,
    order_bys: { type: 'ORDER_MODIFIER', orders: [] },
    distinct: false,
  };
}

export function compare(type: string, left: Expression, right: Expression): Comparison {
  return { class: 'COMPARISON', type, alias: '', left, right };
}

export function coalesce(...children: Expression[]): Expression {
  return { class: 'OPERATOR', type: 'OPERATOR_COALESCE', alias: '', children };
}

export function allOf(children: readonly Expression[]): Expression | null {
  if (children.length < 2) return children[0] ?? null;
  return { class: 'CONJUNCTION', type: 'CONJUNCTION_AND', alias: '', children };
}

export function anyOf(children: readonly Expression[]): Expression {
  return { class: 'CONJUNCTION', type: 'CONJUNCTION_OR', alias: '', children };
}

export function isNotNull(child: Expression): Expression {
  return { class: 'OPERATOR', type: 'OPERATOR_IS_NOT_NULL', alias: '', children: [child] };
}

export function tried(child: Expression): Expression {
  return { class: 'OPERATOR', type: 'OPERATOR_TRY', alias: '', children: [aliased(child, '')] };
}

export function baseTable(name: string, alias = ''): BaseTable {
  return { type: 'BASE_TABLE', alias, table_name: name, qualified_name: { path: [name] } };
}

export function subqueryTable(node: Query, alias = ''): Table {
  return { type: 'SUBQUERY', alias, subquery: { node } };
}

export function crossJoin(left: Table, right: Table): Join {
  const kind = { join_type: 'INNER', ref_type: 'CROSS', condition: null, using_columns: [] };
  return { type: 'JOIN', alias: '', left, right, ...kind };
}

export function star(relation = ''): Expression {
  const lists = { exclude_list: [], qualified_exclude_list: [], replace_list: [], rename_list: [] };
  const node = { class: 'STAR', type: 'STAR', alias: '', columns: false, ...lists } as const;
  return { ...node, relation_name: relation };
}

export function select(
  items: readonly Expression[],
  from: Table = { type: 'EMPTY', alias: '' },
  where: Expression | null = null,
): Select {
  return {
    type: 'SELECT_NODE',
    modifiers: [],
    cte_map: { map: [] },
    select_list: items,
    from_table: from,
    where_clause: where,
    group_expressions: [],
    group_sets: [],
    aggregate_handling: 'STANDARD_HANDLING',
    having: null,
    qualify: null,
  };
}

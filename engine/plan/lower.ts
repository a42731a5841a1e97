// Takes nested SQL apart. Each common table, subquery and branch of a union that reads a stream
// becomes a relation of its own, so what is left to classify is always one flat SELECT.
import { invalidSpec } from '../errors.ts';
import { baseTable, select, star } from '../sql/build.ts';
import type { CommonTable, Query, Select, SetOperation, Table } from '../sql/syntax.ts';
import { impliedAlias, type Names } from './names.ts';
import type { StepPlanner } from './planner.ts';
import type { Lookup, Relation, Stream } from './relation.ts';
import { planSelect } from './select.ts';
import { planUnion } from './union.ts';
import { isWindowFunction, planWindow } from './window.ts';

export async function lowerQuery(
  planner: StepPlanner,
  query: Query,
  outer: Names,
): Promise<Relation> {
  if (!outer.readsStream(query)) return planLookup(planner, outer.resolveLookups(query));
  let names = outer;
  for (const common of query.cte_map.map) {
    names = names.with(common.key, await lowerCommonTable(planner, common, names));
  }
  const body = { ...query, cte_map: { map: [] } };
  if (!names.readsStream(body)) return planLookup(planner, names.resolveLookups(body));
  switch (body.type) {
    case 'SELECT_NODE':
      return lowerSelect(planner, body, names);
    case 'SET_OPERATION_NODE':
      return lowerUnion(planner, body, names);
    case 'RECURSIVE_CTE_NODE':
      throw invalidSpec(
        'a recursive query cannot run over a stream. Use scope: batch, or a process step',
      );
  }
}

async function planLookup(planner: StepPlanner, query: Query): Promise<Lookup> {
  const [name, sql] = [planner.nextName(), await planner.print(query)];
  const columns = await planner.bind(sql);
  return planner.add(
    { kind: 'view', name, step: planner.step.name, inputs: [], sql },
    { kind: 'lookup', name, columns },
  );
}

function lowerCommonTable(
  planner: StepPlanner,
  common: CommonTable,
  names: Names,
): Promise<Relation> {
  const { aliases, query_node: query } = common.value;
  const alone = { ...select([star()], baseTable(common.key)), cte_map: { map: [common] } };
  if (!names.readsStream(alone)) return planLookup(planner, names.resolveLookups(alone));
  if (aliases.length === 0) return lowerQuery(planner, query, names);
  const renamed: Table = {
    type: 'SUBQUERY',
    alias: common.key,
    subquery: { node: query },
    column_name_alias: aliases,
  };
  return lowerQuery(planner, select([star()], renamed), names);
}

async function lowerSelect(planner: StepPlanner, query: Select, names: Names): Promise<Stream> {
  const streams = new Map<string, Stream>();
  let unnamed = 0;

  const lowerTable = async (table: Table): Promise<Table> => {
    if (table.type === 'JOIN' && names.readsStream(table)) {
      const [left, right] = [await lowerTable(table.left), await lowerTable(table.right)];
      return {
        ...table,
        left,
        right,
        condition: table.condition && inExpressions(table.condition),
      };
    }
    if (!names.readsStream(table)) return names.resolveLookups(table);
    if (table.sample) throw notSampled();
    const stream = await streamOf(planner, table, names);
    streams.set(stream.name, stream);
    const alias = table.alias || impliedAlias(table) || `subquery_${++unnamed}`;
    return { ...baseTable(stream.name, alias), column_name_alias: table.column_name_alias ?? [] };
  };

  const inExpressions = <T extends object>(tree: T): T => {
    if (!names.readsStream(tree)) return names.resolveLookups(tree);
    throw invalidSpec(
      'a subquery in an expression would see only one batch of its stream. ' +
        'Write a JOIN or SEMI JOIN, or set scope: batch to work batch by batch',
    );
  };

  if (query.sample) throw notSampled();
  const clauses = inExpressions({ ...query, from_table: select([]).from_table });
  const flat = { ...clauses, from_table: await lowerTable(query.from_table) };
  return planSelect(planner, flat, streams);
}

async function streamOf(planner: StepPlanner, table: Table, names: Names): Promise<Stream> {
  let relation: Relation | undefined;
  if (table.type === 'BASE_TABLE') relation = names.find(table.table_name);
  if (table.type === 'SUBQUERY') relation = await lowerQuery(planner, table.subquery.node, names);
  if (table.type === 'TABLE_FUNCTION' && isWindowFunction(table.function)) {
    relation = await planWindow(planner, table.function, (name) => names.find(name));
  }
  if (relation?.kind === 'stream') return relation;
  throw invalidSpec(
    'a stream cannot be pivoted, or passed to a table function. Use aggregates with FILTER, ' +
      'unnest, or scope: batch',
  );
}

async function lowerUnion(
  planner: StepPlanner,
  query: SetOperation,
  names: Names,
): Promise<Stream> {
  if (!query.setop_type.startsWith('UNION')) {
    throw invalidSpec(
      `${query.setop_type} over a stream would compare one batch at a time. ` +
        'Write a JOIN with a time bound, or set scope: batch',
    );
  }
  const branches: Relation[] = [];
  for (const child of query.children) branches.push(await lowerQuery(planner, child, names));
  const union = await planUnion(planner, branches, query.setop_type === 'UNION_BY_NAME');
  if (query.setop_all && query.modifiers.length === 0) return union;

  const distinct = query.setop_all
    ? []
    : [{ type: 'DISTINCT_MODIFIER', distinct_on_targets: [] } as const];
  const over = {
    ...select([star()], baseTable(union.name, 'united')),
    modifiers: [...distinct, ...query.modifiers],
  };
  return planSelect(planner, over, new Map([[union.name, union]]));
}

function notSampled(): Error {
  return invalidSpec('a stream cannot be sampled as a whole. Write WHERE random() < 0.1');
}

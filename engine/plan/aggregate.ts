// GROUP BY, with or without a window.
import { invalidSpec } from '../errors.ts';
import { aliased, columnRef, select } from '../sql/build.ts';
import { INSTANT, sameName } from '../sql/columns.ts';
import type { Call, Expression } from '../sql/syntax.ts';
import { expressionsIn, fingerprint, rewrite } from '../sql/tree.ts';
import { isAggregateCall } from './aggregate-functions.ts';
import { type Mechanics, planMeasure } from './measure.ts';
import { outputTable } from './output-table.ts';
import {
  type Aggregate,
  END,
  type Key,
  type Measure,
  START,
  TIME,
  type Watermark,
} from './plan.ts';
import type { StepPlanner } from './planner.ts';
import { identify } from './identity.ts';
import { onlyStream, Preparation, scopeOver } from './project.ts';
import { clauseExpressions, type FlatSelect, mapClauses, sharesNames } from './qualify.ts';
import { hasWatermark, passedOn, type Stream, type WindowColumn } from './relation.ts';
import { timeOf } from './scope.ts';
import { endFrom, microsOf } from './window-sql.ts';
import { ROLES, windowTimes } from './window.ts';

interface GroupedWindow extends WindowColumn {
  readonly column: Expression;
  readonly watermark: Watermark;
}

/** Returns what is left of the SELECT, over the aggregate's output. */
export async function planAggregate(planner: StepPlanner, flat: FlatSelect): Promise<FlatSelect> {
  const groups = groupsOf(flat);
  const window = windowAmong(flat, groups);
  const calls = uniqueOf(clauseExpressions(flat.query).filter(isAggregateCall));
  const { name: alias, stream: input } = onlyStream(flat.scope);
  if (input.openSessions) checkSessionUse(flat, window, groups, calls);

  const preparation = new Preparation(planner, flat);
  const outputs = new Map<string, string>();
  const keyNames: string[] = [];
  for (const group of groups) {
    const role = roleIn(flat, window, group);
    const name = role ? `window_${role}` : preparation.column('#key', group);
    if (!role) keyNames.push(name);
    outputs.set(fingerprint(group), name);
  }
  const mechanics: Mechanics[] = [];
  for (const each of calls) mechanics.push(await planMeasure(planner, preparation, each));

  const eventTime = input.times.find((time) => !time.window && hasWatermark(time));
  if (eventTime && planner.step.stateTtl)
    await preparation.derive(TIME, columnRef(alias, eventTime.name), microsOf);
  if (input.openSessions) {
    await preparation.derive(START, columnRef(alias, 'window_start'), microsOf);
    await preparation.derive(END, columnRef(alias, 'window_end'), microsOf);
  } else if (window) {
    await preparation.derive(END, window.column, (column) =>
      endFrom(window.shape, window.role, column),
    );
  }
  const prepared = await preparation.plan();

  const keys: Key[] = [];
  for (const name of keyNames) keys.push(await preparation.key(prepared, name));
  const measures = await describeMeasures(planner, flat, calls, mechanics);
  calls.forEach((each, index) => outputs.set(fingerprint(each), `#measure${index}`));

  // Sessions merge across windows, so only fixed windows can spread a key's state further.
  const spread =
    window && !input.openSessions ? [await preparation.key(prepared, END, window.column)] : [];
  const watermark = window?.watermark ?? input.watermark;
  const closes = window !== undefined && watermark.length > 0;
  const windowColumns = window
    ? ROLES.map((role) => ({ name: `window_${role}`, type: INSTANT }))
    : [];
  const node: Aggregate = {
    kind: 'aggregate',
    ...planner.operationOver([prepared], watermark),
    inputs: [planner.inputFrom(prepared, [...keys, ...spread])],
    keys,
    measures,
    window: window?.shape,
    windowOver: window && input.times.find(({ within }) => within === window.id)?.name,
    modes: [],
    columns: [
      ...windowColumns,
      ...[...keys, ...measures].map(({ name, type }) => ({ name, type })),
    ],
    summary: {
      operation: operationName(window),
      bound: stateBound(planner, keys, window, watermark),
    },
  };
  const output = await planner.add(node, outputOf(node, closes));
  return remainderOver(output, flat, outputs);
}

function operationName(window: GroupedWindow | undefined): string {
  if (!window) return 'aggregate';
  return window.shape.kind === 'session' ? 'session aggregate' : 'windowed aggregate';
}

function stateBound(
  planner: StepPlanner,
  keys: readonly Key[],
  window: GroupedWindow | undefined,
  watermark: Watermark,
): string {
  if (window && watermark.length > 0) return 'a window is dropped when the watermark closes it';
  return window || keys.length > 0 ? planner.ttlBound(watermark) : 'one row';
}

function groupsOf({ query }: FlatSelect): Expression[] {
  const isGrouping = (node: Expression): boolean =>
    node.class === 'OPERATOR' && node.type === 'GROUPING_FUNCTION';
  if (query.group_sets.length > 1 || clauseExpressions(query).some(isGrouping)) {
    throw invalidSpec(
      'ROLLUP, CUBE and GROUPING SETS are not supported on a stream. Write a step for each grouping, and UNION ALL them',
    );
  }
  if (query.aggregate_handling !== 'FORCE_AGGREGATES') return uniqueOf(query.group_expressions);
  const isKey = (item: Expression): boolean => {
    const nodes = expressionsIn(item);
    // A name without its table is no column, but a lambda's parameter or current_timestamp.
    const varies = nodes.some(
      (node) =>
        node.class === 'SUBQUERY' || (node.class === 'COLUMN_REF' && node.column_names.length > 1),
    );
    return varies && !nodes.some((node) => isAggregateCall(node) || node.class === 'WINDOW');
  };
  const keys = query.select_list.filter(isKey);
  const outputs = query.select_list.filter((item) => !isKey(item));
  if (keys.length === 0 && !expressionsIn(outputs).some(isAggregateCall)) {
    throw invalidSpec('GROUP BY ALL finds no column to group by. Name the keys');
  }
  return uniqueOf(keys.map((key) => aliased(key, '')));
}

function uniqueOf<T extends Expression>(expressions: readonly T[]): T[] {
  return [...new Map(expressions.map((each) => [fingerprint(each), each])).values()];
}

/** With windows over windows, the one made last closes the group. */
function windowAmong(
  { scope }: FlatSelect,
  groups: readonly Expression[],
): GroupedWindow | undefined {
  const { times, openSessions } = onlyStream(scope).stream;
  for (const time of times.toReversed()) {
    const column = groups.find((group) => timeOf(scope, group) === time);
    const { window, watermark } = time;
    // The bounds of sessions that have closed are plain times.
    if (column && window && (window.shape.kind === 'fixed' || openSessions))
      return { ...window, column, watermark };
  }
  return undefined;
}

function roleIn(
  { scope }: FlatSelect,
  window: GroupedWindow | undefined,
  expression: Expression,
): string | undefined {
  const own = timeOf(scope, expression)?.window;
  return own && own.id === window?.id ? own.role : undefined;
}

function checkSessionUse(
  flat: FlatSelect,
  window: GroupedWindow | undefined,
  groups: Expression[],
  calls: Call[],
): void {
  const { where_clause, from_table } = flat.query;
  const otherKeys = groups.filter((group) => !roleIn(flat, window, group));
  const beforeGrouping = expressionsIn([where_clause, from_table, otherKeys, calls]);
  if (window?.shape.kind !== 'session' || beforeGrouping.some((node) => roleIn(flat, window, node)))
    throw sessionNotGrouped();
}

export function sessionNotGrouped(): Error {
  return invalidSpec(
    "a session's bounds are known only once its rows are grouped. Write FROM session(...) " +
      'GROUP BY window_start, window_end and your keys, and use the bounds only in SELECT and HAVING',
  );
}

async function describeMeasures(
  planner: StepPlanner,
  flat: FlatSelect,
  calls: Call[],
  mechanics: Mechanics[],
): Promise<Measure[]> {
  if (calls.length === 0) return [];
  const items = calls.map((each, index) => aliased(each, `#measure${index}`));
  const columns = await planner.bind(await planner.print(select(items, flat.query.from_table)));
  const outputs = flat.query.select_list.map((item) => ({
    name: item.alias,
    uses: new Set(expressionsIn(item).filter(isAggregateCall).map(fingerprint)),
  }));
  const measures: Measure[] = [];
  for (const [index, column] of columns.entries()) {
    const [written, own] = [calls[index], mechanics[index]];
    if (!written || !own) continue;
    const usedBy = outputs
      .filter(({ uses }) => uses.has(fingerprint(written)))
      .map(({ name }) => name);
    measures.push({ ...column, ...own, ...(await identify(planner, flat, written)), usedBy });
  }
  return measures;
}

function outputOf(
  { name, step, stage, columns, window, watermark }: Aggregate,
  closes: boolean,
): Stream {
  const cause = window
    ? `the windows of step ${step} never close, since their time column has no watermark. Give its source one, and pass that column on unchanged`
    : `the groups of step ${step} never close, so none of its rows is final. Group by a window, such as tumble(t, ts, INTERVAL 1 MINUTE)`;
  const passed = passedOn(step, watermark);
  return {
    kind: 'stream',
    name,
    stage,
    columns,
    watermark: passed,
    times: window ? windowTimes(window, name, passed) : [],
    refusals: {
      ...(!closes && {
        append: `${cause}; or write it to a sink in update or complete mode, not append`,
      }),
      ...(window?.kind === 'session' && {
        update: `the sessions of step ${step} merge, so they cannot be updated in place. Use append`,
      }),
    },
    aggregates: [step],
    inOrder: true,
  };
}

function remainderOver(
  output: Stream,
  flat: FlatSelect,
  outputs: ReadonlyMap<string, string>,
): FlatSelect {
  const { query, scope } = flat;
  const stored = (node: Expression): Expression | undefined => {
    // A constant may be a key, but LIMIT 2 and DECIMAL(9, 2) cannot take it from a column.
    if (node.class === 'CONSTANT') return undefined;
    const name = outputs.get(fingerprint(node));
    return name === undefined ? undefined : columnRef(output.name, name);
  };
  const inSubquery = (node: Expression): Expression | undefined =>
    node.class === 'COLUMN_REF' ? stored(node) : undefined;
  const over = (expression: Expression, outputNames: boolean): Expression =>
    rewrite(expression, (node) => {
      const found = stored(node);
      if (found) return found;
      if (node.class === 'SUBQUERY')
        return rewrite(node, inSubquery, (subquery) => sharesNames(scope, subquery));
      // In HAVING, a name that is no key means the output of that name.
      const isColumn = outputNames && node.class === 'COLUMN_REF' && node.column_names.length > 1;
      const named =
        isColumn &&
        query.select_list.find(({ alias }) => sameName(alias, node.column_names[1] ?? ''));
      return named ? over(named, false) : undefined;
    });
  const from = outputTable(output, flat, stored);
  const { select_list, having, qualify, modifiers } = mapClauses(query, (each) => over(each, true));
  return {
    query: { ...select(select_list, from, having), qualify, modifiers },
    scope: scopeOver(output, from),
  };
}

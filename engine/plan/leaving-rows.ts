// Whether a row can leave a result with no row to replace it. A sink in update mode without `keyBy`
// writes only new and changed rows, so its reader would keep such a row for ever.
import { changeColumnsOf } from '../sql/change-columns.ts';
import type { Expression } from '../sql/syntax.ts';
import type { PlannedDefinitions } from './choose.ts';
import type { Planned } from './rules/rule.ts';
import { kept } from './tree/make.ts';
import type { Definition, Field, Item, Join, Over } from './tree/nodes.ts';
import { idOf, readsStream, relsIn, sharedPartitions, syntaxOf } from './tree/walk.ts';
import { isFixed, together, type Trend, trendOf, trendOfCall, type Trends } from './trends.ts';

/** What can become of a row once it has been written in update mode. */
interface Updates {
  /** Why it can leave, if it can. */
  readonly leaves?: string | undefined;
  readonly trends: Trends;
  /** Whether it is of a group that only gains rows, so that a list in it never becomes empty. */
  readonly isGrowing?: boolean | undefined;
}

const FINAL: Updates = { trends: new Map() };

/** For each definition whose rows can leave, the reason. */
export function whyRowsLeave(
  definitions: readonly Definition[],
  planned: PlannedDefinitions,
): Map<string, string | undefined> {
  const known = new Map<string, Updates & { fields: readonly Field[] }>();
  for (const { name, step } of definitions) {
    const visit = (each: Planned): Updates => {
      const { node } = each;
      if (node.kind !== 'scan')
        return updatesOf(each, each.inputs.map(visit), `step ${step?.name}`);
      const { fields = [], ...updates } = known.get(node.definition) ?? { ...FINAL, fields: [] };
      const trendAt = (at: number): Trend => updates.trends.get(fields[at]?.id ?? '') ?? 'fixed';
      return { ...updates, trends: new Map(node.fields.map(({ id }, at) => [id, trendAt(at)])) };
    };
    const root = planned.get(name);
    if (root) known.set(name, { ...visit(root), fields: root.node.fields });
  }
  return new Map([...known].map(([name, { leaves }]) => [name, leaves]));
}

function updatesOf(planned: Planned, inputs: readonly Updates[], step: string): Updates {
  const { node, properties } = planned;
  const isLookup = node.kind === 'join' && inputs.length === 1 && !keepsTable(node);
  const isStateless =
    isLookup || ['filter', 'project', 'unnest', 'windows', 'union'].includes(node.kind);
  // An operator reads a windowed aggregate's final rows, and not its updates.
  const read = inputs.map((input, at) =>
    isStateless || node.kind === 'watermark' || planned.inputs[at]?.properties.changing
      ? input
      : FINAL,
  );
  const input: Updates = {
    leaves: read.find(({ leaves }) => leaves)?.leaves,
    trends: new Map(read.flatMap(({ trends }) => [...trends])),
    isGrowing: read.every((each) => each.isGrowing),
  };
  const isFinal = !properties.changing && [...input.trends.values()].every((t) => t === 'fixed');
  if (isFinal && node.kind !== 'aggregate') return { ...FINAL, leaves: input.leaves };

  const { trends } = input;
  const leavesIf = (can: boolean, reason: string): Updates => ({
    ...input,
    leaves: input.leaves ?? (can ? `${step} ${reason}` : undefined),
  });
  const adding = (updates: Updates, added: readonly (readonly [string, Trend])[]): Updates => ({
    ...updates,
    trends: new Map([...trends, ...added]),
  });
  const canStop = (condition: Expression | null): boolean =>
    condition !== null && !['fixed', 'rises'].includes(trendOf(condition, trends));
  const regroups = (keys: object): Updates =>
    leavesIf(
      !isFixed(keys, trends),
      'groups by a value that changes, so a group can lose its last row',
    );

  switch (node.kind) {
    case 'source': {
      const values = node.fields.filter((field) => !node.primaryKey?.includes(field));
      const deletes = changeColumnsOf(node.spec).length > 0;
      return {
        leaves: deletes ? `source ${node.spec.name} can delete its rows` : undefined,
        trends: new Map(varying(values)),
      };
    }
    case 'filter':
      return leavesIf(canStop(node.condition), STOPS_PASSING);
    case 'project':
      return adding(input, trendsOf(node.items, trends));
    case 'windows':
      return adding(input, varying(isFixed(syntaxOf(node), trends) ? [] : node.bounds));
    case 'unnest': {
      const passed = node.fields.map(({ id, name }): [string, Trend] => {
        const own = node.expressions.filter(({ alias }) => alias === name);
        const values = own.length > 0 ? own : node.expressions;
        return [id, together(values.map((value) => trendOf(value, trends)))];
      });
      const lists = node.expressions.filter((each) => !idOf(each));
      return adding(leavesIf(!input.isGrowing && !isFixed(lists, trends), UNNESTS), passed);
    }
    case 'union': {
      const trendAt = (at: number): Trend =>
        together(node.columns.map((branch) => trends.get(branch[at]?.id ?? '') ?? 'fixed'));
      return adding(
        leavesIf(inputs.length < node.inputs.length, 'has the rows of a table, which can change'),
        node.fields.map(({ id }, at) => [id, trendAt(at)]),
      );
    }
    case 'aggregate': {
      const isGrowing = !planned.inputs[0]?.properties.changing;
      const calls = node.calls.map(({ field, expression }): [string, Trend] => [
        field.id,
        isGrowing ? trendOfCall(expression, node.inputs[0].fields) : 'varies',
      ]);
      // With no key there is always one row.
      const leaves = isGrowing || node.keys.length === 0 ? undefined : regroups(node.keys).leaves;
      return { leaves, trends: new Map(calls), isGrowing };
    }
    case 'distinct':
      return adding(regroups(node.on ?? node.items), node.on ? replaced(node.items, node.on) : []);
    case 'over':
      return adding({ ...input, isGrowing: false }, trendsAfterOver(node, trends));
    case 'apply':
      return adding({ ...read[0], trends, isGrowing: false }, varying([node.result]));
    case 'sort':
      return leavesIf(node.limit !== undefined, "has LIMIT, so a row can take another one's place");
    case 'join': {
      const others = node.inputs.filter(
        (side) => !planned.inputs.some((each) => each.node === side),
      );
      const isLateral = !isFixed(others.flatMap(relsIn).map(syntaxOf), trends);
      const joined = others.flatMap(({ fields }) => fields);
      if (isLookup && node.type === 'LEFT')
        return adding(input, varying(isLateral || !isFixed(syntaxOf(node), trends) ? joined : []));
      if (!isLookup && (!['INNER', 'SEMI'].includes(node.type) || node.isAsOf || others.length > 0))
        return leavesIf(true, 'has a join whose rows a later row can take back');
      if (isLateral && !input.isGrowing) return leavesIf(true, UNNESTS);
      const stops =
        node.type === 'ANTI' ? !isFixed(syntaxOf(node), trends) : canStop(node.condition);
      return adding(leavesIf(stops, STOPS_PASSING), varying(isLateral ? joined : []));
    }
    case 'opaque':
      return leavesIf(true, `has ${node.cause}, whose rows can be taken back`);
    default:
      return input;
  }
}

const STOPS_PASSING =
  'has a condition that a row can pass and later fail, as HAVING count(*) < 10 does, or HAVING sum(x) > 10 if x can be negative';
const UNNESTS = 'unnests a list that can become empty';

/** Whether a join of a stream to a table gives the table's unmatched rows. */
function keepsTable({ inputs: [left], type }: Join): boolean {
  return (
    type === 'FULL' || (readsStream(left) ? type === 'RIGHT' : !['INNER', 'RIGHT'].includes(type))
  );
}

function varying(fields: readonly Field[]): [string, Trend][] {
  return fields.map(({ id }) => [id, 'varies']);
}

function trendsOf(items: readonly Item[], trends: Trends): [string, Trend][] {
  return items.map(({ field, expression }) => [field.id, trendOf(expression, trends)]);
}

/** One row for each value of `keys`, which another row can replace. */
function replaced(items: readonly Item[], keys: readonly Expression[]): [string, Trend][] {
  const isKey = ({ expression }: Item): boolean =>
    keys.some((key) => idOf(key) !== undefined && idOf(key) === idOf(expression));
  return varying(items.filter((item) => !isKey(item)).map(({ field }) => field));
}

/** Under `row_number() = 1`, a partition always has one row, so the rank counts as fixed and the row as replaced. */
function trendsAfterOver({ calls, places, inputs }: Over, trends: Trends): [string, Trend][] {
  const expressions = calls.map(({ expression }) => expression);
  const keys = sharedPartitions(expressions);
  const isFirstRow =
    places === 1 &&
    isFixed(keys, trends) &&
    expressions.every((call) => call.class === 'WINDOW' && call.function_name === 'row_number');
  return isFirstRow
    ? replaced(inputs[0].fields.map(kept), keys)
    : varying(calls.map(({ field }) => field));
}

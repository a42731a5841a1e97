// A join whose result changes: one of its sides does, or a match can come at any time.
import { uniqueNames } from '../../sql/columns.ts';
import { conjunctsOf } from '../../sql/tree.ts';
import { reading } from '../build/fragment.ts';
import { hideStatistics } from '../build/hide-statistics.ts';
import { filtersLeft, type IncrementalJoin, preservedSides } from '../plan.ts';
import { canBeTried, isRepeatable } from '../traits.ts';
import type { Join } from '../tree/nodes.ts';
import { idsIn } from '../tree/walk.ts';
import {
  aliasOf,
  conditionSql,
  equalKeys,
  isOwn,
  joinOutputs,
  type PreparedSide,
  typedKeys,
} from './join-keys.ts';
import { whyChanging } from './reasons.ts';
import type { Rule } from './rule.ts';
import { boundOver, changingAfter, readsChanges, store } from './stored-rows.ts';

export const incrementalJoinRule: Rule<Join> = (node, inputs, context) => {
  const [left, right] = inputs;
  const { type } = node;
  if (node.isAsOf || !isRepeatable(node.condition ?? [])) return undefined;
  if (left.node !== node.inputs[0] || right?.node !== node.inputs[1]) return undefined;
  const conditions = conjunctsOf(node.condition);
  // With no key, any change to one side would have all of the other side's rows tested again.
  if (type !== 'INNER' && equalKeys(conditions, node.inputs).length === 0) return undefined;
  // A side's own conditions are tested before it is stored, unless its rows with no match are wanted.
  const own = node.inputs.map((side, index) =>
    preservedSides(type)[index] && type !== 'SEMI'
      ? []
      : conditions.filter((each) => isOwn(each, side)),
  );
  const shared = conditions.filter((each) => !own.flat().includes(each));
  // Pairs that fail are found with TRY. A recompute can set rows aside without it.
  if (!shared.every(canBeTried)) return undefined;
  const id = context.newOperatorId();
  const aliases = uniqueNames(inputs.map(aliasOf));

  return {
    properties: changingAfter(inputs, whyChanging(node, context.step.name)),
    reads: readsChanges,
    async build(rows, builder, need) {
      const keys = await typedKeys(builder, equalKeys(shared, node.inputs));
      const used = new Set([...need.fields, ...idsIn(shared)]);
      const prepare = async (
        index: 0 | 1,
      ): Promise<PreparedSide & { input: IncrementalJoin['inputs'][0] }> => {
        const [planned, alias = ''] = [index === 0 ? left : right, aliases[index]];
        const options = { keys: keys[index], used, conditions: own[index] ?? [] };
        const { relation, input, fields } = await store(
          builder,
          planned,
          rows[index] ?? rows[0],
          options,
        );
        const stored = fields.map((field, at) => ({
          field,
          alias,
          name: input.carried[at]?.name ?? '',
        }));
        return { relation, input: { ...input, alias }, stored };
      };
      const sides = [await prepare(0), await prepare(1)] as const;
      const { fields, columns } = joinOutputs(filtersLeft(type) ? [sides[0]] : sides, need);
      const operation: IncrementalJoin = {
        kind: 'incrementalJoin',
        ...builder.operationBase(
          id,
          sides.map(({ relation }) => relation),
        ),
        type,
        inputs: [sides[0].input, sides[1].input],
        condition: await conditionSql(builder, shared.map(hideStatistics), sides),
        columns,
        summary: {
          operation: 'incremental join',
          stores: "both sides' rows",
          bound: boundOver(inputs),
        },
      };
      return reading(await builder.operation(operation), fields);
    },
  };
};

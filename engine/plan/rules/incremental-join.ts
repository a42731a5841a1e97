// An inner join in which a side changes.
import { uniqueNames } from '../../sql/columns.ts';
import { conjunctsOf } from '../../sql/tree.ts';
import { reading } from '../build/fragment.ts';
import type { IncrementalJoin } from '../plan.ts';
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
import type { Rule } from './rule.ts';
import { boundOver, changingAfter, readsChanges, store } from './stored-rows.ts';

export const incrementalJoinRule: Rule<Join> = (node, inputs, context) => {
  const [left, right] = inputs;
  if (node.type !== 'INNER' || node.isAsOf || !isRepeatable(node.condition ?? [])) return undefined;
  if (left.node !== node.inputs[0] || right?.node !== node.inputs[1]) return undefined;
  const conditions = conjunctsOf(node.condition);
  const shared = conditions.filter((each) => !node.inputs.some((side) => isOwn(each, side)));
  // Pairs that fail are found with TRY. A recompute can set rows aside without it.
  if (!shared.every(canBeTried)) return undefined;
  const id = context.newOperatorId();
  const aliases = uniqueNames(inputs.map(aliasOf));

  return {
    properties: changingAfter(inputs),
    reads: readsChanges,
    async build(rows, builder, need) {
      const keys = await typedKeys(builder, equalKeys(shared, node.inputs));
      const used = new Set([...need.fields, ...idsIn(shared)]);
      const prepare = async (
        index: 0 | 1,
      ): Promise<PreparedSide & { input: IncrementalJoin['inputs'][0] }> => {
        const [planned, alias = ''] = [index === 0 ? left : right, aliases[index]];
        const own = conditions.filter((each) => isOwn(each, planned.node));
        const options = { keys: keys[index], used, conditions: own };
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
      const { fields, columns } = joinOutputs(sides, need);
      const operation: IncrementalJoin = {
        kind: 'incrementalJoin',
        ...builder.operationBase(
          id,
          sides.map(({ relation }) => relation),
        ),
        inputs: [sides[0].input, sides[1].input],
        condition: await conditionSql(builder, shared, sides),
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

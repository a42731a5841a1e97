// Inner joins of changing relations.
//
// Stores both sides' rows by key, for as long as they exist.
// A pair's count is the product of its rows' counts, so it changes only if one of its rows does. A
// batch therefore joins each side's changed rows to the other side, and emits no pair that never was.
import type { IncrementalJoin } from '../../plan/plan.ts';
import { isRowError } from '../../sql/exhaustion.ts';
import { quoteName } from '../../sql/quote.ts';
import { HASH } from '../../state/rows.ts';
import { outputsOf } from '../join/sides.ts';
import { list, type Operator } from '../operator.ts';
import { rejectFailingPairs, withoutFailingPairs } from './failures.ts';
import {
  AFTER,
  applyInput,
  BEFORE,
  countedTable,
  emitCounts,
  mapWeights,
  type Relation,
} from './z-set.ts';

export function incrementalJoinOperator(node: IncrementalJoin): Operator {
  const [left, right] = node.inputs;
  const [a, b] = [quoteName(left.alias), quoteName(right.alias)];
  const outputs = node.inputs.flatMap((input) => outputsOf(node, input));
  const counts = [BEFORE, AFTER].map((count) => `${a}.${count} * ${b}.${count} AS ${count}`);
  const pairs = (leftRows: string, rightRows: string, condition: string): string =>
    `SELECT ${list(outputs, counts)} FROM ${leftRows} AS ${a} JOIN ${rightRows} AS ${b} ON ${condition}`;
  const near = ({ changed }: Relation): string => `${HASH} IN (SELECT ${HASH} FROM ${changed})`;

  return {
    tables: [countedTable('left', left.carried), countedTable('right', right.carried)],

    map: (rows) => mapWeights(rows.index === 0 ? left : right, rows),

    async reduce(context) {
      const ours = await applyInput(context, 'left', left, 0);
      const theirs = await applyInput(context, 'right', right, 1);
      const emit = (condition: string): Promise<void> => {
        const selects = context.emitsWhole
          ? [pairs(ours.all(), theirs.all(), condition)]
          : [
              ours.changed && pairs(ours.changed, theirs.all(near(ours)), condition),
              theirs.changed && pairs(ours.unchanged(near(theirs)), theirs.changed, condition),
            ].filter(Boolean);
        const counted = selects.length > 0 ? `(${selects.join(' UNION ALL ')})` : undefined;
        return emitCounts(context, node.columns, counted);
      };
      try {
        await emit(node.condition);
      } catch (error) {
        if (!isRowError(error)) throw error;
        const failing = { aliases: [left.alias, right.alias], condition: node.condition } as const;
        await rejectFailingPairs(context, failing, ours, theirs);
        await emit(withoutFailingPairs(failing));
      }
    },
  };
}

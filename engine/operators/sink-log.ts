// Takes a sink's place in a replay.
//
// Stores every row that the sink would be sent, with its order of arrival. Emits nothing.
import { ARRIVAL, type SinkLog } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { WEIGHT, WEIGHT_OF_ROW } from './changing/z-set.ts';
import { list, namesOf, type Operator } from './operator.ts';

const ROWS = 'rows';

export function sinkLogOperator({ columns }: SinkLog): Operator {
  const arrival = quoteName(ARRIVAL);
  return {
    tables: [{ name: ROWS, shape: ([rows]) => `FROM ${rows}`, expiresBy: undefined }],

    map: (rows) => `
      SELECT ${list(namesOf(columns))}, ${WEIGHT_OF_ROW} AS ${WEIGHT}, ${rows.arrival} AS ${arrival}
      FROM ${rows.table} WHERE ${rows.condition}`,

    hash: () => `hash(${arrival})`,

    async reduce(context) {
      await context.change(ROWS, { add: `FROM ${context.inputs[0]}` });
    },
  };
}

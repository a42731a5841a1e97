// The first half of top-N per window; the ranking itself is the transform after it.
//
// Stores the rows of windows that are still open.
// Emits and forgets all of a window's rows at once, in order of arrival, when the watermark closes it.
import { ARRIVAL, FINAL_ROW, type Hold } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH } from '../state/rows.ts';
import { behind, dueBy, ROW_TIME } from './expiry.ts';
import { carried, EXPIRES, list, namesOf, type Operator } from './operator.ts';

export function holdOperator(node: Hold): Operator {
  const [input] = node.inputs;
  const columns = namesOf(node.columns);
  const arrival = quoteName(ARRIVAL);
  const stored = list(columns, namesOf(input.keys), arrival, EXPIRES, HASH);

  return {
    tables: [
      { name: 'rows', shape: ([rows]) => `SELECT ${stored} FROM ${rows}`, expiresBy: 'watermark' },
    ],

    late: (_input, watermarkUs) => behind(input, watermarkUs),

    map: (rows) => `
      SELECT ${list(columns, namesOf(input.keys))}, ${rows.arrival} AS ${arrival}, ${ROW_TIME} + 1 AS ${EXPIRES}
      FROM ${rows.table} WHERE ${rows.condition}`,

    async reduce(context) {
      const arrived = `SELECT ${stored} FROM ${context.inputs[0]}`;
      const due = dueBy(context.afterUs);
      const recalled = await context.recall('rows', []);
      await context.change('rows', {
        remove: `FROM ${recalled}`,
        add: `${arrived} WHERE NOT ${due}`,
      });
      await context.emit(`
        SELECT ${list(columns, carried(context.position, FINAL_ROW))}
        FROM (SELECT ${stored} FROM ${recalled} UNION ALL ${arrived} WHERE ${due})
        ORDER BY ${arrival}`);
    },
  };
}

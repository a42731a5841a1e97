// SQL over all of one batch's rows. They have no key, so they all meet on one executor.
//
// Stores nothing, and emits the SQL's result in every batch.
import { ARRIVAL, type Gather, POSITION } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { carried, list, namesOf, type Operator } from './operator.ts';

export function gatherOperator(node: Gather): Operator {
  const order = [POSITION, ARRIVAL].map(quoteName);

  return {
    tables: [],

    // The input may be a view, which has no row ids to tell arrival by.
    map: ({ index, table, condition }) => `
      SELECT ${list(namesOf(node.inputs[index]?.columns ?? []), order[0])}, row_number() OVER () AS ${order[1]}
      FROM ${table} WHERE ${condition}`,

    async reduce(context) {
      for (const [index, { gatheredAs, columns }] of node.inputs.entries()) {
        await context.connection.run(`
          CREATE OR REPLACE TABLE ${quoteName(gatheredAs)} AS
          SELECT ${list(namesOf(columns))} FROM ${context.inputs[index]} ORDER BY ${list(order)}`);
      }
      const result = context.ownsKeyless
        ? node.sql
        : `SELECT ${list(node.columns.map(({ name, type }) => `NULL::${type} AS ${quoteName(name)}`))} LIMIT 0`;
      await context.emit(
        `SELECT *, ${carried('row_number() OVER ()', node.modeBits)} FROM (${result})`,
      );
    },
  };
}

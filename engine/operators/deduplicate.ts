// DISTINCT and DISTINCT ON.
//
// Stores each key that it has seen, and nothing else of the row.
// Emits the first row to arrive with a key, in the batch that it arrives in.
// Forgets a key when the watermark passes its event time, if that is part of the key (a repeat is
// then late), and otherwise by `stateTtl`.
import { ARRIVAL, type Deduplicate, FINAL_ROW, POSITION } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH } from '../state/rows.ts';
import {
  dueBy,
  isTimed,
  knownToBeBehind,
  NEVER,
  ROW_TIME,
  ttlExpiry,
  ttlFollows,
  unexpired,
} from './expiry.ts';
import { carried, EXPIRES, list, namesOf, type Operator, sameValues } from './operator.ts';

export function deduplicateOperator(node: Deduplicate): Operator {
  const [input] = node.inputs;
  const keys = namesOf(input.keys);
  const arrival = quoteName(ARRIVAL);
  const position = quoteName(POSITION);
  const timed = isTimed(input);
  const expiresBy = node.timeIsKey ? 'watermark' : ttlFollows(node);

  return {
    tables: [
      {
        name: 'seen',
        shape: ([rows]) => `SELECT ${list(keys, HASH)}, ${NEVER} AS ${EXPIRES} FROM ${rows}`,
        expiresBy,
      },
    ],

    late: (_input, watermarkUs) => knownToBeBehind(input, watermarkUs),

    map: (rows) => `
      SELECT ${list(namesOf(node.columns), keys, timed && ROW_TIME, position)}, ${rows.arrival} AS ${arrival}
      FROM ${rows.table} WHERE ${rows.condition}`,

    async reduce(context) {
      const [rows] = context.inputs;
      const recalled = await context.recall('seen', context.inputs);
      const sameKey = sameValues(keys, 'arrived', 'seen').join(' AND ');
      const byTtl = ttlExpiry(node, timed ? ROW_TIME : undefined, context);
      const expiry = node.timeIsKey ? `coalesce(${ROW_TIME} + 1, ${byTtl})` : byTtl;
      const firsts = await context.stage(
        'firsts',
        `SELECT *, ${expiry} AS ${EXPIRES}
         FROM ${rows} AS arrived
         ANTI JOIN (FROM ${recalled} WHERE ${unexpired(node, context)}) AS seen ON ${sameKey}
         WHERE ${arrival} IN (SELECT min(${arrival}) FROM ${rows} GROUP BY ${list(keys)})
         ORDER BY ${arrival}`,
      );
      const due = dueBy(context.afterUs);
      const mayForget = expiresBy !== undefined && !context.isEmpty(recalled);
      await context.change('seen', {
        remove: mayForget ? `FROM ${recalled} WHERE ${due}` : undefined,
        add: `SELECT ${list(keys, HASH, EXPIRES)} FROM ${firsts} WHERE NOT ${due}`,
      });
      await context.emit(
        `SELECT ${list(namesOf(node.columns), carried(position, FINAL_ROW))} FROM ${firsts}`,
      );
    },
  };
}

// Aggregates over sessions.
//
// Stores a row for each open session: its keys, its bounds, and a partial for each measure.
// A row is a session of its own, one gap long. Sessions of a key that overlap or touch become one,
// in the same way among a batch's rows and between those and the stored ones.
// Emits and forgets a session when the watermark reaches its end.
import type { Aggregate } from '../plan/plan.ts';
import { HASH } from '../state/rows.ts';
import {
  closes,
  lateForWindow,
  settleGroups,
  TOUCHED,
  WINDOW_END,
  WINDOW_START,
  withArrival,
} from './aggregate.ts';
import { NEVER } from './expiry.ts';
import { mergeOf, partialOf } from './measures.ts';
import { EXPIRES, list, namesOf, type Operator } from './operator.ts';

export function sessionOperator(node: Aggregate): Operator {
  const keys = namesOf(node.keys);
  const stored = list(keys, WINDOW_START, WINDOW_END, namesOf(node.measures), HASH);

  return {
    tables: [
      {
        name: 'groups',
        shape: ([partials]) => `SELECT ${stored}, ${NEVER} AS ${EXPIRES} FROM ${partials}`,
        expiresBy: closes(node) ? 'watermark' : undefined,
      },
    ],

    late: (_input, watermarkUs) => lateForWindow(node, watermarkUs),

    map: (rows) => joinTouching(withArrival(rows), keys, node.measures.map(partialOf)),

    async reduce(context) {
      const recalled = await context.recall('groups', context.inputs);
      const pieces = `SELECT ${stored} FROM ${recalled} UNION ALL SELECT ${stored} FROM ${context.inputs[0]}`;
      const merged = await context.stage(
        'merged',
        `SELECT *, ${closes(node) ? WINDOW_END : NEVER} AS ${EXPIRES}, true AS ${TOUCHED}
         FROM (${joinTouching(pieces, [...keys, HASH], node.measures.map(mergeOf))})`,
      );
      await settleGroups(node, context, { recalled, merged, stored });
    },
  };
}

/** A piece opens a session if it starts after all earlier ones have ended. */
export function joinTouching(
  pieces: string,
  keys: readonly string[],
  measures: readonly string[],
): string {
  const inOrder = `${keys.length > 0 ? `PARTITION BY ${list(keys)}` : ''} ORDER BY ${WINDOW_START}`;
  const endSoFar = `max(${WINDOW_END}) OVER (${inOrder} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)`;
  return `
    SELECT ${list(keys, `min(${WINDOW_START}) AS ${WINDOW_START}, max(${WINDOW_END}) AS ${WINDOW_END}`, measures)}
    FROM (
      SELECT *, count(*) FILTER (WHERE "#opens") OVER (${inOrder}) AS "#session"
      FROM (SELECT *, ${WINDOW_START} > ${endSoFar} AS "#opens" FROM (${pieces})))
    GROUP BY ${list(keys, '"#session"')}`;
}

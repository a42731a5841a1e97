// Aggregates over sessions.
//
// Stores a row for each open session: its keys, its bounds, and a partial for each measure.
// A row is a session of its own, one gap long, and sessions of a key that overlap or touch become
// one. Rows within the same gap of time surely do, so the map side joins those without sorting.
// Of a key's many open sessions, a batch rewrites only those that its rows touch.
// Emits and forgets a session when the watermark reaches its end.
import type { Aggregate } from '../plan/plan.ts';
import { floorTo } from '../plan/window-sql.ts';
import { HASH, ID } from '../state/rows.ts';
import {
  closes,
  lateForWindow,
  rowsToAggregate,
  storeAndEmitGroups,
  TOUCHED,
  WINDOW_END,
  WINDOW_START,
} from './aggregate.ts';
import { dueBy, NEVER } from './expiry.ts';
import { mergeOf, partialOf } from './measures.ts';
import { EXPIRES, list, namesOf, type Operator, type ReduceContext } from './operator.ts';

const BOUNDS = `min(${WINDOW_START}) AS ${WINDOW_START}, max(${WINDOW_END}) AS ${WINDOW_END}`;

export function sessionOperator(node: Aggregate, gapUs: number): Operator {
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

    map: (rows) => `
      SELECT ${list(keys, BOUNDS, node.measures.map(partialOf))} FROM (${rowsToAggregate(node, rows)})
      GROUP BY ${list(keys, floorTo(WINDOW_START, gapUs))}`,

    async reduce(context) {
      const recalled = await recallSessions(context);
      const pieces = `SELECT ${stored} FROM ${recalled} UNION ALL SELECT ${stored} FROM ${context.inputs[0]}`;
      const merged = await context.stageByKey(
        'merged',
        (
          isTaken,
        ) => `SELECT *, ${closes(node) ? WINDOW_END : NEVER} AS ${EXPIRES}, true AS ${TOUCHED}
         FROM (${joinTouching(`FROM (${pieces}) WHERE ${isTaken}`, [...keys, HASH], node.measures.map(mergeOf))})`,
      );
      await storeAndEmitGroups(node, context, { recalled, merged, stored });
    },
  };
}

/** Stages the stored sessions that are due or that a new piece touches, and perhaps a few more. */
async function recallSessions(context: ReduceContext): Promise<string> {
  const [pieces = ''] = context.inputs;
  const nearby = await context.recall(
    'groups',
    [pieces],
    `${WINDOW_END} >= (SELECT min(${WINDOW_START}) FROM ${pieces})
     AND ${WINDOW_START} <= (SELECT max(${WINDOW_END}) FROM ${pieces})`,
  );
  // Telling exactly takes a sort, which pays only when most of these would be rewritten in vain.
  const due = dueBy(context.afterUs);
  const areMany = await context.connection.value(
    `SELECT count(*) > 2 * (SELECT count(*) FROM ${pieces}) FROM ${nearby} WHERE NOT ${due}`,
  );
  if (!areMany) return nearby;

  // A session is touched if, of the pieces that start by its end, one lasts until its start.
  const touched = `
    SELECT ${ID} FROM (
      SELECT ${ID}, ${HASH}, ${WINDOW_START}, ${WINDOW_END} AS "#at" FROM ${nearby}
      UNION ALL BY NAME
      SELECT ${HASH}, ${WINDOW_END}, ${WINDOW_START} AS "#at" FROM ${pieces})
    QUALIFY max(${WINDOW_END}) OVER (PARTITION BY ${HASH} ORDER BY "#at") >= ${WINDOW_START}`;
  return context.stage('touched', `FROM ${nearby} WHERE ${due} OR ${ID} IN (${touched})`);
}

/** A piece opens a session if it starts after all earlier ones have ended. */
export function joinTouching(
  pieces: string,
  keys: readonly string[],
  measures: readonly string[],
): string {
  const inOrder = `${keys.length > 0 ? `PARTITION BY ${list(keys)}` : ''} ORDER BY ${WINDOW_START}`;
  const endSoFar = `max(${WINDOW_END}) OVER (${inOrder} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)`;
  // A running count with FILTER would take DuckDB time in the square of a key's pieces.
  return `
    SELECT ${list(keys, BOUNDS, measures)}
    FROM (
      SELECT *, sum(if("#opens", 1, 0)) OVER (${inOrder}) AS "#session"
      FROM (SELECT *, ${WINDOW_START} > ${endSoFar} AS "#opens" FROM (${pieces})))
    GROUP BY ${list(keys, '"#session"')}`;
}

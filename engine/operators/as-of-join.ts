// Joins each row of a stream to the version of its key that held at the row's event time.
//
// Stores `waiting`, the left rows that the watermark has not passed, and `versions`, the right rows,
// each with the time at which the next one takes over. A delete is a version that matches nothing.
// Emits a left row when the watermark passes it, since no nearer version can then come.
// Forgets a version when the watermark passes its end, and a key's last one by `stateTtl`.
import {
  type AliasedInput,
  ARRIVAL,
  type AsOfJoin,
  DELETED_VERSION,
  FINAL_ROW,
  MODES,
} from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH, ID } from '../state/rows.ts';
import { dueBy, knownToBeBehind, NEVER, ROW_TIME, ttlExpiry } from './expiry.ts';
import { outputsOf } from './join/sides.ts';
import {
  carried,
  EXPIRES,
  list,
  namesOf,
  type Operator,
  type ReduceContext,
  sameValues,
  START_OF_TIME,
} from './operator.ts';

const ARRIVED = quoteName(ARRIVAL);
export const IS_DELETE = '"#deleted"';
export const IS_LATEST = '"#latest"';

function columnsOf({ carried: columns, keys }: AliasedInput): string {
  return list(namesOf([...columns, ...keys]), ROW_TIME, ARRIVED);
}

export function asOfJoinOperator(node: AsOfJoin): Operator {
  const [left, right] = node.inputs;
  const waiting = list(columnsOf(left), HASH, EXPIRES);
  const [a, b] = [quoteName(left.alias), quoteName(right.alias)];

  return {
    tables: [
      {
        name: 'waiting',
        shape: ([rows]) => `SELECT ${waiting} FROM ${rows}`,
        expiresBy: 'watermark',
      },
      {
        name: 'versions',
        shape: ([, rows]) =>
          `SELECT ${list(columnsOf(right), HASH, IS_DELETE)}, false AS ${IS_LATEST}, ${NEVER} AS ${EXPIRES} FROM ${rows}`,
        expiresBy: 'watermark',
      },
    ],

    // A table's version is never late: however old its time, it is what later rows have to find.
    late(index, watermarkUs) {
      const input = index === 0 ? left : right;
      return input.mode === 'append' ? knownToBeBehind(input, watermarkUs) : undefined;
    },

    map({ index, table, condition, arrival }) {
      const rows = `(SELECT *, ${arrival} AS ${ARRIVED} FROM ${table} WHERE ${condition})`;
      return index === 0
        ? `SELECT ${columnsOf(left)}, coalesce(${ROW_TIME} + 1, ${START_OF_TIME}) AS ${EXPIRES} FROM ${rows}`
        : `SELECT ${columnsOf(right)}, ${quoteName(MODES)} & ${DELETED_VERSION} > 0 AS ${IS_DELETE}
           FROM ${rows} WHERE ${ROW_TIME} IS NOT NULL`;
    },

    async reduce(context) {
      const isDue = dueBy(context.afterUs);
      const arrived = `SELECT ${waiting} FROM ${context.inputs[0]}`;
      const released = await context.recall('waiting', []);
      await context.change('waiting', {
        remove: context.isEmpty(released) ? undefined : `FROM ${released}`,
        add: `${arrived} WHERE NOT ${isDue}`,
      });
      const due = await context.stage(
        'due',
        `SELECT ${waiting} FROM ${released} UNION ALL ${arrived} WHERE ${isDue}`,
      );
      const versions = await updateVersions(node, context, due);
      if (context.isEmpty(due)) return context.emitNothing();

      const sameKey = sameValues(namesOf(left.keys), 'own', 'version');
      const isBefore = `own.${ROW_TIME} ${node.isStrict ? '>' : '>='} version.${ROW_TIME}`;
      await context.emit({
        columns: list(
          outputsOf(node, left),
          outputsOf(node, right),
          carried(context.position, FINAL_ROW),
        ),
        from: `(
          SELECT own.*, version.${ARRIVED} AS "#version"
          FROM ${due} AS own ASOF LEFT JOIN ${versions} AS version ON ${[...sameKey, isBefore].join(' AND ')}) AS ${a}
          ${node.type} JOIN (FROM ${versions} WHERE NOT ${IS_DELETE}) AS ${b}
          ON ${a}."#version" = ${b}.${ARRIVED} AND ${node.condition}`,
        keys: [`${a}.${ROW_TIME}`, `${a}.${ARRIVED}`],
      });
    },
  };
}

/** Stores the batch's versions and drops the expired ones. Gives a FROM item with all that `due` can meet. */
async function updateVersions(
  node: AsOfJoin,
  context: ReduceContext,
  due: string,
): Promise<string> {
  const [, right] = node.inputs;
  const [, arrived = ''] = context.inputs;
  const recalled = await context.recall('versions', [due, arrived]);
  const byKey = `PARTITION BY ${list(namesOf(right.keys), HASH)}`;
  // Versions go by their times. But a delete ends every version that came before it, and no later one.
  const startOf = `greatest(${ROW_TIME}, if(${ID} IS NOT NULL, NULL, if(${IS_DELETE},
    max(${ROW_TIME}) OVER arrival, max(if(${IS_DELETE}, ${ROW_TIME}, NULL)) OVER arrival)))`;
  const all = `(FROM ${recalled} UNION ALL BY NAME FROM ${arrived})`;
  const timed =
    right.mode === 'append'
      ? all
      : `(SELECT * REPLACE (${startOf} AS ${ROW_TIME}) FROM ${all} WINDOW arrival AS (${byKey} ORDER BY ${ARRIVED}))`;
  // An expired version may be recalled without the next one, and so keeps its expiry.
  const versions = await context.stageByKey(
    'versions',
    (isTaken) => `
      SELECT *, lead(${ROW_TIME}) OVER (${byKey} ORDER BY ${ROW_TIME}, ${ARRIVED}) AS "#end",
        CASE WHEN "#end" IS NOT NULL THEN "#end" + 1 WHEN ${ID} IS NOT NULL THEN ${EXPIRES}
          WHEN ${IS_DELETE} THEN ${ROW_TIME} + 1 ELSE ${ttlExpiry(node, ROW_TIME, context)} END AS "#new expiry"
      FROM ${timed} WHERE ${isTaken}`,
  );
  const isGone = `coalesce("#new expiry" <= ${context.afterUs}, false)`;
  const changes = `(${ID} IS NULL OR "#new expiry" IS DISTINCT FROM ${EXPIRES})`;
  await context.change('versions', {
    remove: `FROM ${versions} WHERE ${ID} IS NOT NULL AND (${isGone} OR ${changes})`,
    add: `SELECT ${list(columnsOf(right), HASH, IS_DELETE)}, "#end" IS NULL AS ${IS_LATEST}, "#new expiry" AS ${EXPIRES}
          FROM ${versions} WHERE ${changes} AND NOT ${isGone}`,
  });
  // Of two versions with one time, the later to arrive holds.
  return `(FROM ${versions} WHERE "#end" IS DISTINCT FROM ${ROW_TIME})`;
}

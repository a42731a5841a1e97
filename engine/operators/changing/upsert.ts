// Turns the records of a source with a primary key into the changes of its table.
//
// Stores each key's newest row. A batch finds the last record of each key that it touches, and emits
// the retraction of the stored row and the insert of the new one, unless they are the same.
import { POSITION, type Upsert } from '../../plan/plan.ts';
import { OP } from '../../sql/change-columns.ts';
import { findNamed } from '../../sql/columns.ts';
import { quoteName } from '../../sql/quote.ts';
import { isFloat } from '../../sql/types.ts';
import { HASH, HASH_OF_EACH_GROUP, ID } from '../../state/rows.ts';
import { list, namesOf, type Operator, type ReduceContext } from '../operator.ts';
import {
  debeziumTables,
  IS_LIVE,
  KIND,
  needsOfBatch,
  REPLAY_COLUMNS,
  resolveEvents,
  SEQUENCE,
  VERSION,
  VERSIONED_EVENT,
} from './debezium-order.ts';
import { deleteTimes, versionsSql } from './versions.ts';
import { AFTER, BEFORE, emitCounts, identityOf } from './z-set.ts';

const ROWS = 'rows';
/** In a new row: the id of the stored row with the same values, if there is one. */
const IS_SAME = '"#same"';

export function upsertOperator(node: Upsert): Operator {
  const [input] = node.inputs;
  const row = list(namesOf(node.columns));
  const op = findNamed(input.columns, OP) ? `coalesce(${quoteName(OP)}, 'u')` : `'u'`;
  const event = list(
    row,
    `${op} AS ${KIND}`,
    `${quoteName(POSITION)} AS ${SEQUENCE}`,
    deleteTimes(node),
  );
  const stored = list(row, HASH, node.isDebezium && REPLAY_COLUMNS);

  return {
    tables: [
      { name: ROWS, shape: ([rows]) => `SELECT ${stored} FROM ${rows}`, expiresBy: undefined },
      ...(node.isDebezium ? debeziumTables(node) : []),
    ],

    map({ table, condition }) {
      if (!node.isDebezium) return `SELECT ${event} FROM ${table} WHERE ${condition}`;
      // A truncate is sent once to each key group.
      const events = (group: string, test: string): string =>
        `SELECT ${event}, ${VERSIONED_EVENT}, ${group} AS "#group" FROM ${table} WHERE ${condition} AND ${op} ${test}`;
      return `${events('NULL::UBIGINT', "<> 't'")} UNION ALL ${events(`unnest(${HASH_OF_EACH_GROUP})`, "= 't'")}`;
    },

    hash: node.isDebezium ? (ofKeys) => `coalesce("#group", ${ofKeys})` : undefined,

    async reduce(context) {
      const [events = ''] = context.inputs;
      const counted = (rows: string, before: number | string, after: number): string =>
        `SELECT ${row}, ${before} AS ${BEFORE}, ${after} AS ${AFTER} FROM ${rows}`;
      const table = context.state(ROWS);
      if (context.isEmpty(events)) {
        const whole = context.emitsWhole ? `(${counted(table, 1, 1)})` : undefined;
        const versions = versionsSql(node, context, events, table);
        return emitCounts(context, node.columns, whole, undefined, versions);
      }

      const needs = node.isDebezium ? await needsOfBatch(node, context) : undefined;
      const key = list(namesOf(input.keys));
      const old = await context.stage(
        'old',
        needs?.hasTruncate
          ? `FROM ${table}`
          : `FROM (FROM ${table} WHERE ${HASH} IN (SELECT ${HASH} FROM ${events})) SEMI JOIN ${events} USING (${key})`,
      );
      const { latest, applied } = needs
        ? await resolveEvents(node, context, old, needs)
        : { latest: lastEvents(node, context), applied: events };

      const rows = await context.stage(
        'new',
        context.isEmpty(old)
          ? `SELECT ${stored}, NULL::BIGINT AS ${IS_SAME} FROM ${latest} WHERE ${IS_LIVE}`
          : comparedWith(node, old, `(SELECT ${stored} FROM ${latest} WHERE ${IS_LIVE})`),
      );
      const replaced = `${old} ANTI JOIN ${rows} ON ${ID} = ${IS_SAME}`;
      // A row that comes again unchanged is stored again only for the sake of its newer log position.
      await context.change(ROWS, {
        remove: `FROM ${needs ? old : replaced}`,
        add: `SELECT ${stored} FROM ${rows} ${needs ? '' : `WHERE ${IS_SAME} IS NULL`}`,
      });
      const selects = [
        counted(replaced, 1, 0),
        counted(rows, `(${IS_SAME} IS NOT NULL)::INTEGER`, 1),
        context.emitsWhole && counted(`${table} ANTI JOIN ${old} USING (${ID})`, 1, 1),
      ];
      const counts = `(${selects.filter(Boolean).join(' UNION ALL ')})`;
      const versions = versionsSql(node, context, applied, table);
      await emitCounts(context, node.columns, counts, undefined, versions);
    },
  };
}

/** A SELECT of the new rows, each with the id of its key's old row if that is the same. */
function comparedWith(
  { inputs: [{ keys }], columns, isDebezium }: Upsert,
  old: string,
  rows: string,
): string {
  const row = `struct_pack(${list(identityOf(columns).map((each, at) => `c${at} := ${each}`))})`;
  const isSame = 'a."#row" IS NOT DISTINCT FROM b."#row"';
  // Inside a list or a struct, -0.0 counts as 0.0, so no change is emitted. The row keeps the zero that
  // it was emitted with, which its retraction has to repeat.
  const floats = namesOf(
    columns.filter(({ type }) => /\b(DOUBLE|FLOAT)\b/.test(type) && !isFloat(type)),
  );
  const replaced = list(
    floats.map((name) => `if(${isSame}, b.${name}, a.${name}) AS ${name}`),
    // An event with no version, as in an incremental snapshot, leaves its key's version as it was.
    isDebezium && `coalesce(a.${VERSION}, b.${VERSION}) AS ${VERSION}`,
  );
  return `
    SELECT a.* EXCLUDE ("#row") ${replaced && `REPLACE (${replaced})`}, if(${isSame}, ${ID}, NULL) AS ${IS_SAME}
    FROM (SELECT *, ${row} AS "#row" FROM ${rows}) AS a
    LEFT JOIN (SELECT *, ${row} AS "#row" FROM ${old}) AS b USING (${list(namesOf(keys))})`;
}

/** A FROM item with each key's last record. The join is against only the keys that come twice. */
function lastEvents({ inputs: [{ keys }] }: Upsert, { inputs: [events] }: ReduceContext): string {
  const key = list(namesOf(keys));
  return `(
    SELECT *, ${KIND} NOT IN ('d', 'tombstone') AS ${IS_LIVE} FROM ${events}
    LEFT JOIN (SELECT ${key}, max(${SEQUENCE}) AS "#last" FROM ${events} GROUP BY ${key} HAVING count(*) > 1) USING (${key})
    WHERE coalesce(${SEQUENCE} = "#last", true))`;
}

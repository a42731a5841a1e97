// Turns the records of a source with a primary key into the changes of its table.
//
// Stores each key's newest row. A batch finds the last record of each key that it touches, and emits
// the retraction of the stored row and the insert of the new one, unless they are the same.
// A large batch whose keys are all new, as in a snapshot, is stored and emitted as it is.
import { POSITION, RETRACT, type Upsert } from '../../plan/plan.ts';
import { OP } from '../../sql/change-columns.ts';
import { type Column, findNamed } from '../../sql/columns.ts';
import { quoteName } from '../../sql/quote.ts';
import { isFloat } from '../../sql/types.ts';
import { HASH, HASH_OF_EACH_GROUP, ID } from '../../state/rows.ts';
import { list, namesOf, type Operator, type ReduceContext } from '../operator.ts';
import {
  debeziumTables,
  IN_REPLAY,
  IS_LIVE,
  KIND,
  resolveEvents,
  SEQUENCE,
  VERSION,
  VERSIONED_EVENT,
} from './debezium-order.ts';
import { areAllNew, type Survey, surveyEvents } from './upsert-survey.ts';
import { deleteTimes, versionsSql } from './versions.ts';
import { emitSelects, hashIn, identityOf, INSERTED, KEPT, outputSql } from './z-set.ts';

const ROWS = 'rows';
/** Whether a key's new row has the values of its stored one. */
const IS_SAME = '"#same"';
const OLD_VERSION = '"#old version"';

/** What a batch does to the table. */
interface Outcome {
  /** SELECTs of the output's retractions and inserts. */
  readonly changes: readonly string[];
  /** A FROM item of the stored rows that stay as they are. */
  readonly unchanged: string;
  /** A FROM item of the events that took effect. */
  readonly applied: string;
}

export function upsertOperator(node: Upsert): Operator {
  const row = namesOf(node.columns);
  const op = findNamed(node.inputs[0].columns, OP) ? `coalesce(${quoteName(OP)}, 'u')` : `'u'`;
  const event = list(
    `${op} AS ${KIND}`,
    `${quoteName(POSITION)} AS ${SEQUENCE}`,
    deleteTimes(node),
    node.isDebezium && VERSIONED_EVENT,
  );

  return {
    tables: [
      { name: ROWS, shape: ([events = '']) => asStored(node, events), expiresBy: undefined },
      ...(node.isDebezium ? debeziumTables(node) : []),
    ],

    map({ table, condition }) {
      // A truncate is sent once to each key group.
      const group = `unnest(CASE ${op} WHEN 't' THEN ${HASH_OF_EACH_GROUP} ELSE [NULL] END) AS "#group"`;
      return `SELECT ${list(row, event, node.isDebezium && group)} FROM ${table} WHERE ${condition}`;
    },

    hash: node.isDebezium ? (ofKeys) => `coalesce("#group", ${ofKeys})` : undefined,

    async reduce(context) {
      const { changes, unchanged, applied } = await applyEvents(node, context);
      const selects = [
        ...changes,
        context.emitsWhole && outputSql(context, node.columns, KEPT, unchanged),
        versionsSql(node, context, applied, context.state(ROWS)),
      ];
      await emitSelects(context, selects);
    },
  };
}

/** A SELECT of events as the table's rows. */
function asStored({ columns, isDebezium }: Upsert, events: string): string {
  const replay = isDebezium && [VERSION, `false AS ${IN_REPLAY}`];
  return `SELECT ${list(namesOf(columns), HASH, replay)} FROM ${events}`;
}

async function applyEvents(node: Upsert, context: ReduceContext): Promise<Outcome> {
  const [events = ''] = context.inputs;
  const table = context.state(ROWS);
  const untouched = { changes: [], unchanged: table, applied: events };
  if (context.isEmpty(events)) return untouched;

  const survey = await surveyEvents(node, context);
  if (!(await areAllNew(node, context, survey, table))) return replaceKeys(node, context, survey);
  await context.change(ROWS, { add: asStored(node, events) });
  return { ...untouched, changes: [outputSql(context, node.columns, INSERTED, events)] };
}

async function replaceKeys(node: Upsert, context: ReduceContext, survey: Survey): Promise<Outcome> {
  const { columns, isDebezium } = node;
  const table = context.state(ROWS);
  const { compared, removed, applied } = await (survey.isOrdered
    ? compareInLogOrder(node, context, survey)
    : compareLastEvents(node, context, survey));

  // Inside a list or a struct, -0.0 counts as 0.0, so no change is emitted. The row keeps the zero that
  // it was emitted with, which its retraction has to repeat.
  const row = columns.map((column, at) => {
    const name = quoteName(column.name);
    const hasNestedFloat = /\b(DOUBLE|FLOAT)\b/.test(column.type) && !isFloat(column.type);
    return hasNestedFloat ? `if(${IS_SAME}, ${quoteName(oldName(at))}, ${name}) AS ${name}` : name;
  });
  // An event with no version, as in an incremental snapshot, leaves its key's version as it was.
  const replay = isDebezium && [`coalesce(${VERSION}, ${OLD_VERSION}) AS ${VERSION}`, IN_REPLAY];
  await context.change(ROWS, {
    remove: `FROM ${removed}`,
    add: `SELECT ${list(row, HASH, replay)} FROM ${compared} WHERE ${IS_LIVE}`,
  });

  const changed = `${compared} WHERE NOT ${IS_SAME}`;
  const oldRow = namesOf(columns).map((name, at) => `${quoteName(oldName(at))} AS ${name}`);
  const retracted = `(SELECT ${list(oldRow)} FROM ${changed} AND ${ID} IS NOT NULL)`;
  return {
    changes: [
      outputSql(context, '*', RETRACT, retracted),
      outputSql(context, columns, INSERTED, `${changed} AND ${IS_LIVE}`),
    ],
    unchanged: `${table} ANTI JOIN (FROM ${changed}) USING (${ID})`,
    applied,
  };
}

/** FROM items: the staged result of `comparisonSql`, the stored rows to remove, and the events that took effect. */
type Comparison = Record<'compared' | 'removed' | 'applied', string>;

/** Each key's last record wins. A row that comes again unchanged is left out. */
async function compareLastEvents(
  node: Upsert,
  context: ReduceContext,
  { hasRepeatedKeys }: Survey,
): Promise<Comparison> {
  const [events = ''] = context.inputs;
  const key = list(namesOf(node.inputs[0].keys));
  // The join is against only the keys that come twice.
  const last = hasRepeatedKeys
    ? `${events} LEFT JOIN (SELECT ${key}, max(${SEQUENCE}) AS "#last" FROM ${events} GROUP BY ${key} HAVING count(*) > 1) USING (${key})
       WHERE coalesce(${SEQUENCE} = "#last", true)`
    : events;
  const replay = node.isDebezium && [VERSION, `false AS ${IN_REPLAY}`];
  const latest = `(SELECT ${list(namesOf(node.columns), HASH, replay)}, ${KIND} NOT IN ('d', 'tombstone') AS ${IS_LIVE} FROM ${last})`;
  const compared = await context.stage(
    'compared',
    `${comparisonSql(node, latest, 'LEFT', storedNear(context))} WHERE NOT ${IS_SAME}`,
  );
  return { compared, removed: `${compared} WHERE ${ID} IS NOT NULL`, applied: events };
}

/** A row that comes again unchanged is stored again, for the sake of its newer log position. */
async function compareInLogOrder(
  node: Upsert,
  context: ReduceContext,
  survey: Survey,
): Promise<Comparison> {
  const key = list(namesOf(node.inputs[0].keys));
  const old = await context.stage(
    'old',
    survey.hasTruncate
      ? `FROM ${context.state(ROWS)}`
      : `FROM ${storedNear(context)} SEMI JOIN ${context.inputs[0]} USING (${key})`,
  );
  const { latest, applied } = await resolveEvents(node, context, old, survey);
  // A truncate ends stored rows whose keys have no event.
  const compared = await context.stage('compared', comparisonSql(node, latest, 'FULL', old));
  return { compared, removed: old, applied };
}

/**
 * A FROM item of the stored rows that share a hash with an event. DuckDB tests a join on one column while
 * it scans, and so reads the other columns of few rows. It does not for a key of several columns.
 */
function storedNear(context: ReduceContext): string {
  return `(FROM ${context.state(ROWS)} WHERE ${hashIn(context.inputs)})`;
}

/** A SELECT of each key's latest row, beside the id and the values of its stored row, with `IS_SAME`. */
function comparisonSql(
  { inputs: [{ keys }], columns, isDebezium }: Upsert,
  latest: string,
  join: 'LEFT' | 'FULL',
  stored: string,
): string {
  const oldColumns = columns.map(({ type }, at): Column => ({ name: oldName(at), type }));
  const [row, oldRow] = [identityOf(columns), identityOf(oldColumns)];
  const isKey = (value: string): boolean => namesOf(keys).includes(value);
  const sameKey = row.flatMap((value, at) => (isKey(value) ? `${value} = ${oldRow[at]}` : []));
  const sameValues = row.flatMap((value, at) =>
    isKey(value) ? [] : `(${value} IS NOT DISTINCT FROM ${oldRow[at]})`,
  );
  const isSame = [`${IS_LIVE} IS TRUE`, `${ID} IS NOT NULL`, ...sameValues].join(' AND ');
  const renamed = namesOf(columns).map((name, at) => `${name} AS ${oldRow[at]}`);
  return `
    SELECT *, ${isSame} AS ${IS_SAME} FROM ${latest}
    ${join} JOIN (SELECT ${list(ID, renamed, isDebezium && `${VERSION} AS ${OLD_VERSION}`)} FROM ${stored})
    ON ${sameKey.join(' AND ')}`;
}

function oldName(index: number): string {
  return `#old ${index}`;
}

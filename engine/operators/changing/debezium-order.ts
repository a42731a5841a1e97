// Decides which of a batch's Debezium events take effect. After a crash, Debezium sends events again.
//
// Postgres locks a row until its writer commits, and a table until its truncate does. So although
// `lsn` does not follow the order of commits across keys, it does for the events of one key, and
// between those and a truncate. An event that precedes what its key has seen is a replay, and is dropped.
//
// Stores, beside each row, its key's highest version; the same for deleted keys, for a week; and the
// version of the last truncate.
import { type Upsert } from '../../plan/plan.ts';
import { COMMIT_LSN, COMMIT_TIME, LSN, OP, UNAVAILABLE } from '../../sql/change-columns.ts';
import type { Column } from '../../sql/columns.ts';
import { quoteName, quoteText } from '../../sql/quote.ts';
import { HASH, ID } from '../../state/rows.ts';
import { list, namesOf, type ReduceContext, type StateTable } from '../operator.ts';

/** An event's `OP`, and its place in the order of arrival. */
export const [KIND, SEQUENCE] = ['"#kind"', '"#sequence"'];
export const IS_LIVE = '"#live"';

export const VERSION = '"#version"';
/** Whether the key's last event was a replay. A tombstone has no version, and shares that event's fate. */
export const IN_REPLAY = '"#in replay"';
const DELETED_AT = '"#deleted at"';
export const ABSENT = quoteName(UNAVAILABLE);

const REPLAY_COLUMNS = [VERSION, IN_REPLAY];

export const [DELETED, TRUNCATED] = ['deleted', 'truncated'];

const DELETED_KEY_TTL_US = 7 * 24 * 3600 * 1e6;

/** What the map side adds to an event. */
export const VERSIONED_EVENT = `
  CASE WHEN ${quoteName(LSN)} IS NOT NULL THEN {
    'time': coalesce(${quoteName(COMMIT_TIME)}, 0), 'commit': coalesce(${quoteName(COMMIT_LSN)}, 0),
    'lsn': ${quoteName(LSN)}, 'streamed': ${quoteName(OP)} <> 'r'
  } END AS ${VERSION}, ${ABSENT}`;

/**
 * Whether one version is surely older than another. The time and the last commit have to agree with
 * `lsn`, so that the events of a restored database, whose log starts lower, are not taken for replays.
 */
function precedes(a: string, b: string): string {
  return `coalesce((${a}.lsn, ${a}.streamed) < (${b}.lsn, ${b}.streamed) AND ${a}.time <= ${b}.time
    AND (${a}.commit <= ${b}.commit OR ${b}.commit = 0), false)`;
}

export function debeziumTables({ inputs: [{ keys }] }: Upsert): StateTable[] {
  const table = (name: string, columns: string): StateTable => ({
    name,
    shape: ([events]) => `SELECT ${columns} FROM ${events}`,
    expiresBy: undefined,
  });
  return [
    table(
      DELETED,
      list(namesOf(keys), HASH, VERSION, `false AS ${IN_REPLAY}, 0::BIGINT AS ${DELETED_AT}`),
    ),
    table(TRUNCATED, list(HASH, VERSION)),
  ];
}

export interface Needs {
  readonly hasTruncate: boolean;
  /** The columns for which some event has no value. */
  readonly unavailable: readonly Column[];
}

/**
 * Gives two FROM items. `latest` has the row that each key of the batch, or of the stored rows `old`, ends
 * with. `applied` has the events that took effect, if only for a while, and a truncate as a delete of each key.
 */
export async function resolveEvents(
  node: Upsert,
  context: ReduceContext,
  old: string,
  { hasTruncate, unavailable }: Needs,
): Promise<Record<'latest' | 'applied', string>> {
  const [events = ''] = context.inputs;
  const key = list(namesOf(node.inputs[0].keys));
  const [deleted, truncated] = [context.state(DELETED), context.state(TRUNCATED)];
  const deletedKeys = `(FROM (FROM ${deleted} WHERE ${HASH} IN (SELECT ${HASH} FROM ${events})) SEMI JOIN ${events} USING (${key}))`;
  // What is stored counts as events that came before the batch's own.
  const withRows = `
    SELECT * EXCLUDE (${ID}), 'u' AS ${KIND}, -1 - ${ID} AS ${SEQUENCE} FROM ${old}
    UNION ALL BY NAME FROM ${events} WHERE ${KIND} <> 't'`;
  const all = `(${withRows} UNION ALL BY NAME SELECT *, 'd' AS ${KIND}, ${-(2 ** 61)} AS ${SEQUENCE} FROM ${deletedKeys})`;
  const newTruncates = `
    FROM ${events} AS t WHERE ${KIND} = 't' AND NOT EXISTS (
      FROM ${truncated} AS seen WHERE t.${VERSION} = seen.${VERSION} OR ${precedes(`t.${VERSION}`, `seen.${VERSION}`)})`;
  const truncates = `(SELECT list({'version': ${VERSION}, 'sequence': ${SEQUENCE}}) FROM (
    SELECT DISTINCT ${VERSION}, ${-(2 ** 62)} AS ${SEQUENCE} FROM ${truncated}
    ${hasTruncate ? `UNION SELECT ${VERSION}, ${SEQUENCE} ${newTruncates}` : ''}))`;

  const judged = await context.stage('judged', judge(key, all, truncates, unavailable));
  const lacking = unavailable.map(
    ({ name }, at) => `if(${filled(at)}.known, NULL, ${quoteText(name)})`,
  );
  const lacks = `if(${IS_LIVE}, ${lacking.length > 0 ? `coalesce(${list(lacking)})` : 'NULL'}, NULL)`;
  if (unavailable.length > 0) {
    await context.reject(`
      SELECT "#lacks" || ${quoteText(NO_STORED_VALUE)} AS error,
        'key ' || ${context.rowAsJson(node.inputs[0].keys)} AS position, ${context.rowAsJson(node.columns)} AS record
      FROM ${events} JOIN (SELECT ${SEQUENCE}, ${lacks} AS "#lacks" FROM ${judged} WHERE "#applies") USING (${SEQUENCE})
      WHERE "#lacks" IS NOT NULL`);
  }
  const values = unavailable.map((_, at) => filled(at));
  const winners = await context.stage(
    'winners',
    `SELECT ${list(key, HASH, SEQUENCE, IS_LIVE, REPLAY_COLUMNS, values)} FROM ${judged} WHERE "#applies" AND ${lacks} IS NULL
     QUALIFY ${SEQUENCE} = max(${SEQUENCE}) OVER (PARTITION BY ${key})`,
  );

  await context.change(DELETED, {
    remove: `SELECT ${ID}, ${HASH} FROM ${deletedKeys}
      UNION SELECT ${ID}, ${HASH} FROM ${deleted} WHERE ${DELETED_AT} < ${context.clockUs - DELETED_KEY_TTL_US}`,
    add: `SELECT ${list(key, HASH, REPLAY_COLUMNS)}, ${context.clockUs}::BIGINT AS ${DELETED_AT}
      FROM ${winners} WHERE NOT ${IS_LIVE} AND ${VERSION} IS NOT NULL`,
  });
  if (hasTruncate) {
    const newest = `SELECT ${HASH}, max(${VERSION}) AS ${VERSION} ${newTruncates} AND ${VERSION} IS NOT NULL GROUP BY ${HASH}`;
    await context.change(TRUNCATED, {
      remove: `FROM ${truncated} SEMI JOIN (${newest}) USING (${HASH})`,
      add: newest,
    });
  }
  const row = node.columns.map((column) => {
    const [name, at] = [quoteName(column.name), unavailable.indexOf(column)];
    return `${at < 0 ? `e.${name}` : `w.${filled(at)}.value`} AS ${name}`;
  });
  const kept = [HASH, IS_LIVE, ...REPLAY_COLUMNS].map((name) => `w.${name}`);
  const dated = [SEQUENCE, '"#committed"', '"#highest"'];
  const truncatedKeys = `UNION ALL BY NAME
    SELECT ${list(key, dated)}, 'd' AS ${KIND} FROM (SELECT DISTINCT ${key} FROM (${withRows})), (SELECT DISTINCT ${list(dated)} ${newTruncates})`;
  return {
    latest: `(SELECT ${list(row, kept)} FROM (${withRows}) AS e JOIN ${winners} AS w USING (${SEQUENCE}))`,
    applied: `(
      SELECT ${list(row, KIND, dated)} FROM ${events} AS e
      JOIN (FROM ${judged} WHERE "#was applied" AND ${lacks} IS NULL) AS w USING (${SEQUENCE})
      ${hasTruncate ? truncatedKeys : ''})`,
  };
}

const NO_STORED_VALUE =
  ': Debezium left out a large value that did not change, and no row is stored under this key to take it from, as after a change of key. Set REPLICA IDENTITY FULL on the table';

/** A column's last known value, as `{value, known}`. */
function filled(index: number): string {
  return `"#filled ${index}"`;
}

/** Each event with whether it applies, its filled values, and what its key is to remember. */
function judge(
  key: string,
  events: string,
  truncates: string,
  unavailable: readonly Column[],
): string {
  const inOrder = `PARTITION BY ${key} ORDER BY ${SEQUENCE}`;
  const earlier = `(${inOrder} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)`;
  const isTruncated = `coalesce(list_contains(list_transform("#truncates", lambda t:
    ${precedes(VERSION, 't.version')} OR (${SEQUENCE} < t.sequence AND NOT ${precedes('t.version', VERSION)})), true), false)`;
  const wasTruncated = `list_contains(list_transform("#truncates", lambda t: t.sequence < ${SEQUENCE} AND ${precedes(VERSION, 't.version')}), true)`;
  // A transaction that was open during a snapshot has a lower `lsn` than the snapshot's rows.
  const isReplay = `${precedes(VERSION, '"#seen"')} AND ("#seen".streamed OR NOT ${VERSION}.streamed)`;
  const values = unavailable.map(({ name }, at) => {
    const isGiven = `"#applies" AND NOT coalesce(list_contains(${ABSENT}::JSON::VARCHAR[], ${quoteText(name)}), false)`;
    const value = `{'value': ${quoteName(name)}, 'known': ${IS_LIVE}}`;
    return `last_value(CASE WHEN ${isGiven} THEN ${value} END IGNORE NULLS) OVER (${inOrder} ROWS UNBOUNDED PRECEDING) AS ${filled(at)}`;
  });
  const columns = list(key, HASH, SEQUENCE, KIND, REPLAY_COLUMNS, ABSENT, namesOf(unavailable));
  return `
    WITH seen AS (
      SELECT ${columns}, max(${VERSION}) OVER ${earlier} AS "#seen", ${truncates} AS "#truncates" FROM ${events}),
    dated AS (
      SELECT *, CASE WHEN ${KIND} <> 'tombstone' THEN ${isTruncated} OR (${SEQUENCE} >= 0 AND ${isReplay}) END AS "#stale",
        if(${SEQUENCE} < 0, ${IN_REPLAY}, "#stale") AS "#replayed", ${KIND} NOT IN ('d', 'tombstone') AS ${IS_LIVE},
        ${KIND} <> 'tombstone' AND NOT (${isReplay}) AND ${wasTruncated} IS NOT TRUE AS "#was applied"
      FROM seen),
    applied AS (
      SELECT *, NOT coalesce("#stale", last_value("#replayed" IGNORE NULLS) OVER ${earlier}, false) AS "#applies" FROM dated)
    SELECT ${list(key, HASH, SEQUENCE, IS_LIVE, '"#applies"', '"#was applied"', values)}, max(${VERSION}) FILTER ("#applies") OVER whole AS ${VERSION},
      coalesce(last_value("#replayed") OVER whole, false) AS ${IN_REPLAY}
    FROM applied WINDOW whole AS (${inOrder} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)`;
}

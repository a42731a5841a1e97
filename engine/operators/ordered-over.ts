// Functions with OVER, in the order of an event time.
//
// Stores `waiting`, the rows that the watermark has not passed; `history`, the operands of the emitted
// rows that a frame can still hold; and `totals`, a row for each key with its count of rows, and the
// partial results of those that have left the history.
// Emits a row, with its peers, when the watermark passes it. DuckDB works the functions out over the
// key's history and those rows, and the key's totals are added.
// Forgets a row of the history when no frame needs it, and a whole key by `stateTtl`.
import { ARRIVAL, FINAL_ROW, type KeptRows, type OrderedOver, PHASE } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH, ID } from '../state/rows.ts';
import { behind, dueBy, NEVER, ROW_TIME, ttlExpiry, ttlFollows } from './expiry.ts';
import { mergeOf, partialOf } from './measures.ts';
import {
  carried,
  END_OF_TIME,
  EXPIRES,
  list,
  namesOf,
  type Operator,
  type ReduceContext,
  sameValues,
  START_OF_TIME,
} from './operator.ts';

const ARRIVED = quoteName(ARRIVAL);
export const ROWS = '"#rows"';
export const PEERS = '"#peer groups"';

/** The values of `PHASE`: a row was emitted before, is emitted now, or is only looked ahead to. */
const [EMITTED, DUE, AHEAD] = [0, 1, 2];
const IN_PHASE = quoteName(PHASE);

/** When a row of the history is next due. Null while it is kept for its place among the key's rows. */
const KEPT_UNTIL = '"#kept until"';

/** The columns of the three tables, less `EXPIRES`. */
function layoutOf(node: OrderedOver): Record<'key' | 'waiting' | 'history' | 'counts', string> {
  const [input] = node.inputs;
  const key = list(namesOf(input.keys), HASH);
  const history = list(key, namesOf(node.operands), ROW_TIME, ARRIVED);
  const counts = list(ROWS, countsPeers(node) && PEERS);
  return { key, history, counts, waiting: list(namesOf(input.carried), history) };
}

export function countsPeers({ calls }: OrderedOver): boolean {
  return calls.some(({ total }) => total === 'peers');
}

/** A row without a time is ordered last, so it waits for the flush. */
export function dueSql({ aheadUs }: OrderedOver, time: string): string {
  return `coalesce(${time} + ${aheadUs + 1}, ${END_OF_TIME})`;
}

export function orderedOverOperator(node: OrderedOver): Operator {
  const [input] = node.inputs;
  const { key, waiting, history } = layoutOf(node);
  const noCounts = list(`0::BIGINT AS ${ROWS}`, countsPeers(node) && `0::BIGINT AS ${PEERS}`);

  return {
    tables: [
      {
        name: 'waiting',
        shape: ([rows]) => `SELECT ${waiting}, ${EXPIRES} FROM ${rows}`,
        expiresBy: 'watermark',
      },
      {
        name: 'history',
        shape: ([rows]) => `SELECT ${history}, ${EXPIRES} FROM ${rows}`,
        expiresBy: 'watermark',
      },
      {
        name: 'totals',
        shape: ([rows]) =>
          `SELECT ${list(key, noCounts, node.measures.map(partialOf), NEVER)} AS ${EXPIRES} FROM ${rows} GROUP BY ${key}`,
        expiresBy: ttlFollows(node),
      },
    ],

    late: (_input, watermarkUs) => behind(input, watermarkUs),

    map: ({ table, condition, arrival }) => `
      SELECT ${list(namesOf([...input.carried, ...input.keys, ...node.operands]), ROW_TIME)},
        ${arrival} AS ${ARRIVED}, ${dueSql(node, ROW_TIME)} AS ${EXPIRES}
      FROM ${table} WHERE ${condition}`,

    async reduce(context) {
      const isDue = dueBy(context.afterUs);
      const arrived = `SELECT ${waiting}, ${EXPIRES} FROM ${context.inputs[0]}`;
      const released = await context.recall('waiting', []);
      await context.change('waiting', {
        remove: context.isEmpty(released) ? undefined : `FROM ${released}`,
        add: `${arrived} WHERE NOT ${isDue}`,
      });
      const due = await context.stage(
        'due',
        `SELECT ${waiting} FROM ${released} UNION ALL SELECT ${waiting} FROM (${arrived}) WHERE ${isDue}`,
      );
      const expiring = `(FROM ${context.state('totals')} WHERE ${isDue})`;
      const earlier = await context.recall('history', [due, expiring]);
      const totals = await context.recall('totals', [due, earlier]);
      if ([due, earlier, totals].every(context.isEmpty)) return context.emitNothing();

      const ahead = `
        SELECT ${history}, ${AHEAD} AS ${IN_PHASE}
        FROM (SELECT ${waiting}, ${EXPIRES} FROM ${context.state('waiting')} UNION ALL ${arrived})
        WHERE NOT ${isDue} AND ${HASH} IN (SELECT ${HASH} FROM ${due})`;
      const rows = [
        `SELECT *, ${EMITTED} AS ${IN_PHASE} FROM ${earlier}`,
        `SELECT *, ${DUE} AS ${IN_PHASE} FROM ${due}`,
        ...(node.aheadUs > 0 ? [ahead] : []),
      ].join(' UNION ALL BY NAME ');
      const framed = await context.stageByKey('framed', (isTaken) =>
        framedSql(node, `(FROM (${rows}) WHERE ${isTaken})`, totals),
      );
      await keepWhatIsNeeded(node, context, framed, totals);
      await context.emit({
        columns: list(namesOf(node.columns), carried(context.position, FINAL_ROW)),
        from: `${framed} WHERE ${IN_PHASE} = ${DUE}`,
        keys: [ROW_TIME, ARRIVED],
      });
    },
  };
}

const partialColumn = ({ name }: { name: string }): string => quoteName(`#partial ${name}`);

function sameKey({ inputs: [{ keys }] }: OrderedOver): string {
  return sameValues([...namesOf(keys), HASH], 'own', 'total').join(' AND ');
}

/** The rows with each call's value, each measure's partial for the row alone, and `KEPT_UNTIL`. */
function framedSql(node: OrderedOver, rows: string, totals: string): string {
  const { measures, calls, keeps, backUs, aheadUs } = node;
  const partials = `
    SELECT ${list(
      ARRIVED,
      measures.map((each) => partialOf({ ...each, name: `#partial ${each.name}` })),
    )}
    FROM ${rows} GROUP BY ${ARRIVED}`;
  const hasPlace = keeps.map((kept) => keptSql(node, kept)).join(' OR ') || 'false';
  const inRange = backUs === undefined ? 'NULL' : `${ROW_TIME} + ${backUs + aheadUs + 1}`;
  // A row that has lost its place never regains it, and may be recalled without the key's others.
  const keptUntil = `if(${EXPIRES} IS NULL AND (${hasPlace}), NULL, coalesce(${inRange}, ${START_OF_TIME}))`;
  const windows = calls.map(({ name, sql }) => `${sql} AS ${quoteName(name)}`);

  const values = calls.map(({ name, type, total }) => {
    const [own, stored] = [`own.${quoteName(name)}`, `total.${quoteName(name)}`];
    const measure = measures.find((each) => each.name === name);
    const ofNoRows =
      measure && `(SELECT ${partialOf(measure)} FROM (FROM ${rows} LIMIT 0) AS no_rows)`;
    const value = ofNoRows
      ? `finalize(combine(coalesce(${stored}, ${ofNoRows}), coalesce(${own}, ${ofNoRows})))`
      : total
        ? `${own} + coalesce(total.${total === 'peers' ? PEERS : ROWS}, 0)`
        : own;
    return `(${value})::${type} AS ${quoteName(name)}`;
  });
  return `
    SELECT own.* REPLACE (${list(values)})
    FROM (
      SELECT *, ${list(windows)}, ${keptUntil}::BIGINT AS ${KEPT_UNTIL}
      FROM ${rows} ${measures.length > 0 ? `JOIN (${partials}) USING (${ARRIVED})` : ''}) AS own
    LEFT JOIN ${totals} AS total ON ${sameKey(node)} WHERE ${IN_PHASE} < ${AHEAD}`;
}

/** The condition for the rows that one frame needs for their place among the key's rows so far. */
function keptSql(node: OrderedOver, { which, count, by }: KeptRows): string {
  const keys = [
    ...namesOf(node.inputs[0].keys),
    ...(node.aheadUs > 0 ? [`${IN_PHASE} < ${AHEAD}`] : []),
  ];
  const values = by.map(quoteName);
  const over = (more: readonly string[], order: string, frame = ''): string => {
    const all = list(keys, more);
    return `OVER (${all && `PARTITION BY ${all}`} ORDER BY ${order} ${frame})`;
  };
  const strict = list(node.order, ARRIVED);
  const [counted = '1'] = values;
  const among = (frame: string): string =>
    `(${counted} IS NOT NULL AND count(${counted}) ${over([], strict, frame)} <= ${count})`;
  switch (which) {
    case 'all':
      return 'true';
    case 'first':
      return among('ROWS UNBOUNDED PRECEDING');
    case 'last':
      return among('ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING');
    case 'lastGroups':
      return `count(*) ${over([], node.order, `GROUPS BETWEEN ${count} FOLLOWING AND UNBOUNDED FOLLOWING`)} = 0`;
    case 'distinct':
      return `row_number() ${over(values, strict)} = 1`;
  }
}

/** Adds to each key's totals, and stores the rows that later frames need. */
async function keepWhatIsNeeded(
  node: OrderedOver,
  context: ReduceContext,
  framed: string,
  totals: string,
): Promise<void> {
  const { key, history, counts } = layoutOf(node);
  const { measures, calls, keeps } = node;
  const isNew = `${IN_PHASE} = ${DUE}`;
  const leaves = `coalesce(${KEPT_UNTIL} <= ${context.afterUs}, false)`;
  let isForgotten = 'false';
  if (keeps.length > 0 || calls.some(({ total }) => total)) {
    const denseRank = calls.find(({ total }) => total === 'peers');
    const added = list(
      key,
      `if(${isNew}, 1, 0)`,
      denseRank && `if(${isNew}, ${quoteName(denseRank.name)}, 0)`,
      measures.map((each) => `if(${leaves}, ${partialColumn(each)}, NULL)`),
      `if(${isNew}, ${ttlExpiry(node, ROW_TIME, context)}, NULL)`,
    );
    const merged = await context.stage(
      'merged',
      `SELECT ${list(key, `sum(${ROWS})::BIGINT AS ${ROWS}`, denseRank && `max(${PEERS}) AS ${PEERS}`, measures.map(mergeOf))},
         max(${EXPIRES}) AS ${EXPIRES}
       FROM (
         SELECT ${list(key, counts, namesOf(measures), EXPIRES)} FROM ${totals}
         UNION ALL SELECT ${added} FROM ${framed})
       GROUP BY ${key}`,
    );
    const isDue = dueBy(context.afterUs);
    await context.change('totals', {
      remove: `FROM ${totals}`,
      add: `FROM ${merged} WHERE NOT ${isDue}`,
    });
    if (node.ttlUs !== undefined)
      isForgotten = `EXISTS (FROM (FROM ${merged} WHERE ${isDue}) AS total WHERE ${sameKey(node)})`;
  }
  const goes = `(${leaves} OR ${isForgotten})`;
  const isRetimed = `${KEPT_UNTIL} IS DISTINCT FROM ${EXPIRES}`;
  await context.change('history', {
    remove: `FROM ${framed} AS own WHERE ${ID} IS NOT NULL AND (${goes} OR ${isRetimed})`,
    add: `SELECT ${history}, ${KEPT_UNTIL} AS ${EXPIRES} FROM ${framed} AS own WHERE NOT ${goes} AND (${isNew} OR ${isRetimed})`,
  });
}

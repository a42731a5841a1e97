// Joins fragments into messages.
//
// Stores, for each key, how many messages it has had and how far its unfinished one has got; and that
// message's text, as one row for each batch that added to it. The text is read back only when the
// message ends, so a long message costs no more than its length.
// Emits a message in the batch that ends it, with the columns of the row that it began in.
// Forgets an unfinished message by `timeout` or `maxBytes`, and a key by `stateTtl`.
import type { Reassemble } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { HASH, ID } from '../state/rows.ts';
import { isTimed, NEVER, ROW_TIME } from './expiry.ts';
import { RowWriter } from './keyed/row-writer.ts';
import {
  KEY_NUMBER,
  numberKeys,
  readRowFile,
  sameKey,
  withScratchFiles,
  writeKeys,
} from './keyed/transfer.ts';
import { readKeys } from './keyed/key-reader.ts';
import { emitInOrder, keyColumns, keyedOperator, readyRows, storedColumns } from './keyed/order.ts';
import { batchTimeOf } from './keyed/time.ts';
import {
  END_OF_TIME,
  EXPIRES,
  list,
  namesOf,
  type Operator,
  type ReduceContext,
} from './operator.ts';
import {
  PART_COLUMNS,
  PROGRESS_COLUMNS,
  Scanner,
  type StoredProgress,
} from './reassemble/scanner.ts';

const PROGRESS = Object.keys(PROGRESS_COLUMNS);

/** How many bytes of its message come before a fragment. */
export const OFFSET = '"#offset"';

export function reassembleOperator(node: Reassemble): Operator {
  const key = keyColumns(node);
  const follows = node.watermark.length > 0 ? 'watermark' : 'clock';
  const progress = Object.entries(PROGRESS_COLUMNS).map(
    ([name, type]) => `NULL::${type} AS ${name}`,
  );

  return {
    ...keyedOperator(node, [
      {
        name: 'keys',
        shape: ([rows]) => `SELECT ${list(key, progress)}, ${NEVER} AS ${EXPIRES} FROM ${rows}`,
        expiresBy: (node.timeoutUs ?? node.ttlUs) === undefined ? undefined : follows,
      },
      {
        name: 'fragments',
        shape: ([rows]) =>
          `SELECT ${list(storedColumns(node))}, 0::BIGINT AS ${OFFSET}, ${NEVER} AS ${EXPIRES} FROM ${rows}`,
        expiresBy: undefined,
      },
    ]),

    async reduce(context) {
      const rows = await readyRows(node, context);
      const parts = await withScratchFiles(context, (newPath) =>
        split(node, context, rows, newPath),
      );
      return { holdUs: await assemble(node, context, parts) };
    },
  };
}

/** Splits fragments at delimiters, stages the parts of messages, and updates each key's progress. */
async function split(
  node: Reassemble,
  context: ReduceContext,
  rows: string,
  newPath: () => string,
): Promise<string> {
  const key = [...namesOf(node.inputs[0].keys), HASH];
  const recalled = await context.recall('keys', [rows]);
  const keys = await numberKeys(node, context, [rows, recalled]);
  const path = newPath();
  const hasKeys = await writeKeys(node, context, {
    path,
    keys,
    rows,
    joined: { stored: recalled },
    keyFields: Object.fromEntries(PROGRESS.map((name) => [name, `to_json(stored.${name})`])),
    rowValues: [`to_json(rows.${quoteName(node.column)})`],
  });
  const out = { parts: new RowWriter(newPath()), keys: new RowWriter(newPath()) };
  const time = batchTimeOf(node, context);
  if (hasKeys)
    await readKeys(
      path,
      (stored: StoredProgress) => new Scanner(node, time, stored, out),
      context.signal,
    );

  const lines = readRowFile(out.keys.finish(), { '#number': 'BIGINT', ...PROGRESS_COLUMNS });
  const progress = await context.stage('progress', `FROM ${lines}`);
  await context.change('keys', {
    remove: `FROM ${recalled}`,
    add: `SELECT ${list(key, PROGRESS)}, least(timeout_us + 1, ttl_us) AS ${EXPIRES}
          FROM ${progress} JOIN ${keys} USING (${KEY_NUMBER})`,
  });
  // A part has its own text. The whole fragment is left out, or each of its messages would copy it.
  const unwanted = [...key, quoteName(node.column)];
  const ofRow = storedColumns(node).filter((column) => !unwanted.includes(column));
  return context.stage(
    'parts',
    `SELECT ${list(
      'parts.*',
      key.map((column) => `keys.${column}`),
      ofRow.map((column) => `rows.${column}`),
    )}
     FROM ${readRowFile(out.parts.finish(), PART_COLUMNS)} AS parts
     JOIN ${keys} AS keys USING (${KEY_NUMBER})
     LEFT JOIN ${rows} AS rows ON rows.rowid = "#row"`,
  );
}

/** Stores open parts, and emits or rejects ended messages. Returns the oldest open message's time. */
async function assemble(
  node: Reassemble,
  context: ReduceContext,
  parts: string,
): Promise<number | undefined> {
  const fragment = quoteName(node.column);
  const key = keyColumns(node);
  const endings = `(FROM ${parts} WHERE "#status" <> 'open' AND ${OFFSET} > 0)`;
  const nearby = await context.recall('fragments', [endings]);
  const ended = `(FROM ${nearby} AS stored SEMI JOIN ${endings} AS ending ON ${sameKey(node, 'stored', 'ending')})`;
  const opened = `(FROM ${parts} WHERE "#status" = 'open')`;
  await context.change('fragments', {
    remove: `FROM ${ended}`,
    add: `SELECT ${list(storedColumns(node).map((each) => (each === fragment ? `"#text" AS ${each}` : each)))},
            ${OFFSET}, ${NEVER} AS ${EXPIRES} FROM ${opened}`,
  });

  const others = namesOf(node.carried).filter((column) => column !== fragment);
  const outcome = ['"#place"', '"#after"', '"#line"', '"#status"', '"#count"', '"#error"'];
  const whole = (status: string): string => `(
    SELECT ${list(others, outcome)}, "#text" AS ${fragment} FROM ${parts} WHERE "#status" = '${status}' AND ${OFFSET} = 0
    UNION ALL
    SELECT ${list(
      others.map((column) => `began.${column}`),
      outcome,
    )}, earlier.text || "#text"
    FROM ${endings} AS ending
    JOIN (FROM ${nearby} WHERE ${OFFSET} = 0) AS began ON ${sameKey(node, 'ending', 'began')}
    JOIN (SELECT ${key}, string_agg(${fragment}, '' ORDER BY ${OFFSET}) AS text FROM ${nearby} GROUP BY ALL)
      AS earlier ON ${sameKey(node, 'ending', 'earlier')}
    WHERE "#status" = '${status}')`;
  const columns = namesOf(node.carried);
  if (await context.connection.value(`SELECT bool_or("#status" = 'failed') FROM ${parts}`)) {
    await context.reject(`
      SELECT "#error" AS error, NULL AS position, ${context.rowAsJson(node.carried)} AS record
      FROM ${whole('failed')} ORDER BY "#place", "#line"`);
  }
  const output = [
    ...columns.map((each) => (each === fragment ? `${each} AS message` : each)),
    '"#count" AS message_number',
  ];
  await emitInOrder(node, context, output, whole('finished'));

  if (!isTimed(node.inputs[0]) || context.afterUs >= END_OF_TIME) return undefined;
  return context.connection.number(`
    SELECT min(${ROW_TIME}) FROM (
      SELECT ${ROW_TIME} FROM ${context.state('fragments')} WHERE ${OFFSET} = 0 AND ${ID} NOT IN (SELECT ${ID} FROM ${ended})
      UNION ALL SELECT ${ROW_TIME} FROM ${opened} WHERE ${OFFSET} = 0)`);
}

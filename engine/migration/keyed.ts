// Migrates what `process` and `reassemble` store. Two keys' states cannot be merged, so a change
// that would make two stored keys equal is refused.
import { ARRIVAL, type Keyed, type Process, type Reassemble } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { isTimed, ROW_TIME, rowTimeOf } from '../operators/expiry.ts';
import { EXPIRES, list, namesOf } from '../operators/operator.ts';
import { OFFSET } from '../operators/reassemble.ts';
import { type BufferTable, migrateBuffer } from './buffer.ts';
import { migrateKeys, readableKeys, titleOf } from './keys.ts';
import { migrateTtl, expiryAfter } from './expiry.ts';
import {
  isAmong,
  type Names,
  type OperatorMigration,
  type StoredRows,
} from './operator-migration.ts';
import { copied, isCopy, type TableRewrite, type Values } from './table-rewrite.ts';

const STATE = 'state';
const PROGRESS = ['messages', 'bytes', 'tail', 'oversized'];

/** The state tables' own columns. In `set`, such a name means that column, not a key of the same name. */
const OWN_COLUMNS = {
  process: [STATE, 'timers'],
  reassemble: [...PROGRESS, 'timeout_us', 'ttl_us'],
};

export async function migrateProcess(
  migration: OperatorMigration,
  old: Process,
  next: Process,
): Promise<TableRewrite[]> {
  if (old.timers !== next.timers) migration.note(`stored timers now follow the ${next.timers}`);
  const states = await migrateByKey(migration, old, next, 'keys', [STATE], (rows) => {
    const set = rows.valueSet([STATE]);
    return [
      [STATE, set ? `CAST(${set} AS JSON)` : STATE],
      [EXPIRES, migrateTtl(migration, old, next)],
    ];
  });
  const timers = await migrateByKey(migration, old, next, 'timers', [], () =>
    copied('timers', EXPIRES),
  );
  return [states, timers, ...(await migrateWaiting(migration, old, next, OWN_COLUMNS.process))];
}

export async function migrateReassemble(
  migration: OperatorMigration,
  old: Reassemble,
  next: Reassemble,
): Promise<TableRewrite[]> {
  if (old.delimiter !== next.delimiter)
    migration.refuse(
      'its delimiter changes, and unfinished messages were searched for the old one',
    );
  if (!sameName(old.column, next.column))
    migration.refuse(
      `its unfinished messages are made of ${old.column}, and not of ${next.column}`,
    );

  const timeoutOf = ({ watermark, timeoutUs }: Reassemble): Pick<Keyed, 'watermark' | 'ttlUs'> => ({
    watermark,
    ttlUs: timeoutUs,
  });
  const timeout = migrateTtl(migration, timeoutOf(old), timeoutOf(next), {
    column: 'timeout_us',
    field: 'timeout',
  });
  const ends = {
    timeout_us: timeout === 'timeout_us' ? timeout : `if(bytes > 0, ${timeout}, NULL)`,
    ttl_us: migrateTtl(migration, old, next, { column: 'ttl_us', field: 'stateTtl' }),
  };
  const progress = await migrateByKey(migration, old, next, 'keys', [], () => [
    ...copied(...PROGRESS),
    ...Object.entries(ends),
    [EXPIRES, isCopy(Object.entries(ends)) ? EXPIRES : `least(${list(Object.values(ends))})`],
  ]);
  const fixed = [next.column, ...OWN_COLUMNS.reassemble];
  const [before, after] = [bufferOf(old, 'fragments'), bufferOf(next, 'fragments')];
  const others = copied(OFFSET, EXPIRES);
  const fragments = await migrateBuffer(migration, before, after, { others, fixed });
  return [progress, fragments, ...(await migrateWaiting(migration, old, next, fixed))];
}

/** A table with one row for each key. `own` are the columns that `set` can read and assign. */
async function migrateByKey(
  migration: OperatorMigration,
  old: Process | Reassemble,
  next: Process | Reassemble,
  table: string,
  own: Names,
  othersOf: (rows: StoredRows) => Values,
): Promise<TableRewrite> {
  const [[storedInput], [input]] = [old.inputs, next.inputs];
  const isKey = (name: string): boolean => !isAmong(OWN_COLUMNS[next.kind], name);
  const keyNames = input.keys.map(titleOf).filter(isKey);
  const rows = await migration.rowsOf({
    table,
    readable: [
      ...readableKeys(storedInput.keys).filter(([name]) => isKey(name)),
      ...own.map((name) => [name, name] as const),
    ],
    assignable: [...keyNames, ...own],
  });
  const keyRows: StoredRows = { ...rows, valueSet: (names) => rows.valueSet(names.filter(isKey)) };
  const keys = await migrateKeys(migration, keyRows, old, next);
  if (keys.drops && !rows.valueSet(keyNames))
    migration.refuse(
      'keyBy loses a column, and the states of keys that would meet cannot be merged',
    );

  const byKey = input.keys.length > 0 ? `PARTITION BY ${list(namesOf(input.keys))}` : '';
  const failOnDuplicates = (all: string): string => `
    FROM ${all} QUALIFY if(count(*) OVER (${byKey}) > 1,
      error('two keys would become one, and their states cannot be merged'), true)`;
  const values = [...keys.values, ...othersOf(rows)];
  return { ...keys, values, merge: keys.merges ? failOnDuplicates : undefined };
}

async function migrateWaiting(
  migration: OperatorMigration,
  old: Keyed,
  next: Keyed,
  fixed: Names,
): Promise<TableRewrite[]> {
  if (old.order === 'arrival') return [];
  if (migration.isRequested('reset', ['waiting'])) {
    migration.note('the rows that wait for the watermark are dropped');
    return [];
  }
  if (next.order === 'arrival') {
    migration.refuse('with order: arrival, the rows that wait for the watermark would be lost', {
      reset: ['waiting'],
      effect: 'the rows that wait are dropped',
    });
    return [];
  }
  // A `set` for a new key is meant for the states. Waiting rows that have that column keep their own values.
  const known = next.inputs[0].keys
    .map(titleOf)
    .filter(
      (name) => findNamed(old.carried, name) && !isAmong(old.inputs[0].keys.map(titleOf), name),
    );
  const options = { others: copied(quoteName(ARRIVAL)), fixed: [...fixed, ...known] };
  return [
    await migrateBuffer(migration, bufferOf(old, 'waiting'), bufferOf(next, 'waiting'), options),
  ];
}

function bufferOf(
  { inputs: [input], carried }: Keyed,
  table: 'fragments' | 'waiting',
): BufferTable {
  const time: Values = isTimed(input) ? [[ROW_TIME, rowTimeOf(input)]] : [];
  const expiry: Values = table === 'waiting' ? [[EXPIRES, expiryAfter(input, -1)]] : [];
  return { table, input, columns: carried, timed: [...time, ...expiry] };
}

import { readLastCommit, readSnapshot } from '../engine/checkpoint/commit-log.ts';
import type { CommitRecord } from '../engine/checkpoint/commit-record.ts';
import type { Checkpoint } from '../engine/checkpoint/store.ts';
import { tableOf } from '../engine/connectors/console/table.ts';
import { rowAsJson } from '../engine/connectors/formats/encode-values.ts';
import { slicesOf } from '../engine/connectors/piece.ts';
import { queryState } from '../engine/runtime/state-query.ts';
import { readState, type StateRows } from '../engine/runtime/state-rows.ts';
import { type Connection, Database } from '../engine/sql/database.ts';
import { quoteText } from '../engine/sql/quote.ts';
import { terminalEnvironment } from './environment.ts';
import { noSuchSnapshot, refused } from './errors.ts';
import { type LocationFlags, withCheckpoint } from './location.ts';
import { type OutputFlags, print, say } from './output.ts';

export interface StateFlags extends LocationFlags, OutputFlags {
  readonly snapshot?: string;
  readonly sql?: string;
  readonly limit?: number;
}

export async function state(
  name: string,
  step: string | undefined,
  flags: StateFlags,
): Promise<void> {
  if ((step === undefined) === (flags.sql === undefined))
    throw refused('give either the name of a step, or --sql with a SELECT');
  const database = await Database.open();
  try {
    const connection = await database.connect();
    const tables = await withCheckpoint(name, flags, async ({ checkpoint }) => {
      const { sql = '', limit } = flags;
      const request = { limit, commit: () => commitOf(checkpoint, flags.snapshot) };
      if (step !== undefined) return readState(connection, checkpoint, { ...request, step });
      const environment = terminalEnvironment({ folder: '.', secrets: {} });
      const result = await queryState(connection, checkpoint, { ...request, sql, environment });
      for (const note of result.notes) say(note);
      return [result];
    });
    for (const rows of tables) {
      const part = tables.length > 1 ? rows.name : undefined;
      if (flags.output === 'json') await printLines(connection, rows, part);
      else await printTable(connection, rows, part ? `${step}, ${part}` : (step ?? name));
    }
  } finally {
    await database.close();
  }
}

async function commitOf(
  checkpoint: Checkpoint,
  snapshot?: string,
): Promise<CommitRecord | undefined> {
  if (snapshot === undefined) return readLastCommit(checkpoint);
  const commit = await readSnapshot(checkpoint, snapshot);
  if (commit) return commit;
  throw noSuchSnapshot(snapshot);
}

async function printTable(connection: Connection, rows: StateRows, title: string): Promise<void> {
  for await (const text of tableOf(title, { ...rows, connection })) await print(text);
}

async function printLines(
  connection: Connection,
  { table, columns }: StateRows,
  part: string | undefined,
): Promise<void> {
  const named = part ? [{ name: '_part', type: 'VARCHAR' }, ...columns] : columns;
  const { database, native } = connection;
  // The lines go through no scratch file, since after `--sql` the database can open none.
  const results = slicesOf({ connection, table, columns }, ({ from }) => {
    const rows = part ? `(SELECT ${quoteText(part)} AS _part, * FROM ${from})` : from;
    return database.execute(() => native.run(`SELECT ${rowAsJson(named)} FROM ${rows}`));
  });
  for await (const result of results)
    for await (const chunk of result) await print(`${chunk.getColumnValues(0).join('\n')}\n`);
}

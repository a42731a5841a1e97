// Refuses a change of a sink's key, since its destination has the rows so far under the old one.
import { keyByOf, type SinkSpec } from '../../crds/sink.ts';
import { parseTableName, qualified } from '../connectors/postgres/names.ts';
import { rekeySql } from '../connectors/postgres/rekey.ts';
import type { SinkPlan } from '../plan/plan.ts';
import { type Column, findNamed, foldName } from '../sql/columns.ts';
import { changeRefused } from './refusal.ts';

type Sink = SinkPlan & { readonly spec: SinkSpec };

const ELSEWHERE = 'Point the sink at another table, topic or key prefix';

/** For a sink that stays at its destination. */
export function checkSameKey(old: Sink, next: Sink): void {
  const { postgres, kafka } = next.spec;
  const [before = '', after = ''] = [old, next].map(({ spec }) => {
    const names = (keyByOf(spec) ?? []).map(foldName);
    // A unique index serves its columns in any order.
    return (postgres ? names.sort() : names).join(', ');
  });
  // A topic that is only a log of rows has nothing to match by their keys.
  if (before === after || (kafka && old.mode !== 'mirror' && next.mode !== 'mirror')) return;
  // A table that had no key may have the index already. The driver asks Postgres before the switch.
  if (postgres && before === '') return;
  const cause = `keyBy changes from [${before}] to [${after}]`;
  const loss =
    next.mode === 'mirror'
      ? '. It then gets the whole result, which has no closed windows or expired groups'
      : '';
  const steps = postgres
    ? `run the SQL below, and give the sink a new name${loss}:\n${statementsFor(postgres.table, old, next)}`
    : `delete its keys, and give the sink a new name${loss}`;
  throw refused(next.name, cause, steps);
}

export function retypedKey(sink: string | undefined, cause: string): Error {
  return refused(sink, cause, 'drop the table or delete its keys, and give the sink a new name');
}

function refused(sink: string | undefined, cause: string, steps: string): Error {
  return changeRefused(
    `sink ${sink}: the change is refused, since ${cause}, and the destination has its rows under the old keys. ` +
      `${ELSEWHERE}. To use the same one, stop the query, ${steps}`,
  );
}

/** For a table that Weir made, whose constraint has the name that Postgres gave it. */
function statementsFor(written: string, old: Sink, next: Sink): string {
  const { schema, table } = parseTableName(written);
  const name = qualified(schema, table);
  const [oldKey, key] = [keyColumnsOf(old).map(nameOf), keyColumnsOf(next)];
  const alter = rekeySql(name, {
    constraints: [`${table}_pkey`, `${table}_${oldKey.join('_')}_key`],
    oldKey,
    added: key.filter((column) => !findNamed(old.columns, column.name)),
    key: key.map(nameOf),
  });
  // Under its new name a mirror is sent the whole result, and knows no old row to delete.
  return next.mode === 'mirror' ? `TRUNCATE ${name}; ${alter};` : `${alter};`;
}

function keyColumnsOf({ spec, columns }: Sink): Column[] {
  return (keyByOf(spec) ?? []).flatMap((name) => findNamed(columns, name) ?? []);
}

function nameOf({ name }: Column): string {
  return name;
}

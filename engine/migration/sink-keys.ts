// Refuses a change of a sink's key, since its destination has the rows so far under the old one.
import { keyByOf, type SinkSpec } from '../../crds/sink.ts';
import type { SinkPlan } from '../plan/plan.ts';
import { foldName } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { changeRefused } from './refusal.ts';

type Sink = SinkPlan & { readonly spec: SinkSpec };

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
  throw rekeyed(next, `keyBy changes from [${before}] to [${after}]`);
}

export function rekeyed({ name, mode, spec: { postgres } }: Sink, cause: string): Error {
  const emptying = postgres ? 'run the SQL below' : 'delete its keys';
  const lines = [
    `sink ${name}: the change is refused, since ${cause}, and the destination has its rows under the old keys.`,
    `Point the sink at another table, topic or key prefix. To use the same one, stop the query, ${emptying}, and give the sink a new name.`,
    mode === 'mirror'
      ? 'It then gets the whole result, but for closed windows and expired groups.'
      : 'It then gets the rows from now on.',
  ];
  if (postgres) {
    lines.push(
      'To keep the table and change its key in place, skip this SQL and only rename the sink. Running the query then prints an ALTER TABLE for the key.',
      `ALTER TABLE ${postgres.table} RENAME TO ${quoteName(`${name}_old`)};`,
    );
  }
  return changeRefused(lines.join('\n'));
}

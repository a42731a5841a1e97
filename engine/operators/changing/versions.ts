// What an Upsert emits for an as-of join, besides its net changes: every version of a row, in the order
// of its record, and every delete, with the event time at which it takes effect.
import {
  DELETED_VERSION,
  EARLIER_VERSION,
  NEW_VERSION,
  POSITION,
  type Upsert,
} from '../../plan/plan.ts';
import { instantOf } from '../../plan/window-sql.ts';
import { COMMIT_TIME } from '../../sql/change-columns.ts';
import { quoteName } from '../../sql/quote.ts';
import { carried, END_OF_TIME, list, namesOf, type ReduceContext } from '../operator.ts';
import { KIND, SEQUENCE } from './debezium-order.ts';

/** For the map side: when a delete was committed, if it says so, and the highest event time read before it. */
export function deleteTimes({ versionedBy, isDebezium }: Upsert): string | undefined {
  if (versionedBy === undefined) return undefined;
  return `${isDebezium ? instantOf(`${quoteName(COMMIT_TIME)} * 1000`) : 'NULL'}::TIMESTAMPTZ AS "#committed",
    max(${quoteName(versionedBy)}) OVER (ORDER BY ${quoteName(POSITION)}) AS "#highest"`;
}

/** A SELECT of output rows. `events` has those of the batch that take effect, and `table` the rows before it. */
export function versionsSql(
  node: Upsert,
  { beforeUs, emitsWhole }: ReduceContext,
  events: string,
  table: string,
): string | undefined {
  if (node.versionedBy === undefined) return undefined;
  const time = quoteName(node.versionedBy);
  const isDelete = `${KIND} IN ('d', 'tombstone')`;
  const highestBefore = instantOf(`${beforeUs < END_OF_TIME ? beforeUs : 0}::BIGINT`);
  const row = namesOf(node.columns).map((name) =>
    name === time
      ? `if(${isDelete}, coalesce("#committed", ${time}, greatest("#highest", ${highestBefore})), ${time}) AS ${time}`
      : name,
  );
  const modes = `if(${isDelete}, ${DELETED_VERSION}, ${NEW_VERSION})`;
  const earlier = `UNION ALL SELECT ${list(namesOf(node.columns), carried(-1, EARLIER_VERSION))} FROM ${table}`;
  return `SELECT ${list(row, carried(SEQUENCE, modes))} FROM ${events} ${emitsWhole ? earlier : ''}`;
}

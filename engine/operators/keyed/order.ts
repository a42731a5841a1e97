// What `process` and `reassemble` share: which rows a batch takes, and in what order.
//
// With `order: eventTime`, stores each row until the watermark reaches its time.
import { ARRIVAL, FINAL_ROW, type Keyed, POSITION } from '../../plan/plan.ts';
import { quoteName } from '../../sql/quote.ts';
import { HASH } from '../../state/rows.ts';
import { behind, isTimed, ROW_TIME } from '../expiry.ts';
import {
  carried,
  EXPIRES,
  list,
  namesOf,
  type Operator,
  type ReduceContext,
  type StateTable,
} from '../operator.ts';

/** A select list of the key's columns and their hash. */
export function keyColumns({ inputs: [input] }: Keyed): string {
  return list(namesOf(input.keys), HASH);
}

/** The input's columns that a row keeps in state. */
export function storedColumns({ carried: columns, inputs: [input] }: Keyed): string[] {
  return [...namesOf([...columns, ...input.keys]), ...(isTimed(input) ? [ROW_TIME] : []), HASH];
}

/** An operator's map side and state tables: its own, and one for rows that wait for the watermark. */
export function keyedOperator(
  node: Keyed,
  tables: readonly StateTable[],
): Omit<Operator, 'reduce'> {
  const [input] = node.inputs;
  const sent = list(
    storedColumns(node).filter((column) => column !== HASH),
    quoteName(POSITION),
  );
  const map: Operator['map'] = (rows) =>
    `SELECT ${sent}, ${rows.arrival} AS ${quoteName(ARRIVAL)} FROM ${rows.table} WHERE ${rows.condition}`;
  if (node.order === 'arrival') return { tables, map };
  return {
    tables: [
      ...tables,
      { name: 'waiting', shape: ([rows]) => waiting(node, rows), expiresBy: 'watermark' },
    ],
    map,
    late: (_input, watermarkUs) => behind(input, watermarkUs),
  };
}

/** The table of the rows to process now. In event-time order, the others are stored until later. */
export async function readyRows(node: Keyed, context: ReduceContext): Promise<string> {
  const [arrived = ''] = context.inputs;
  if (node.order === 'arrival') return arrived;
  const recalled = await context.recall('waiting', []);
  const waits = `coalesce(${ROW_TIME} > ${context.afterUs}, false)`;
  await context.change('waiting', {
    remove: context.isEmpty(recalled) ? undefined : `FROM ${recalled}`,
    add: `${waiting(node, arrived)} WHERE ${waits}`,
  });
  return context.stage('ready', {
    columns: '*',
    from: `(${waiting(node, recalled)} UNION ALL ${waiting(node, arrived)} WHERE NOT ${waits})`,
    keys: [`${ROW_TIME} IS NOT NULL`, ROW_TIME, quoteName(ARRIVAL)],
  });
}

/** Emits `columns` of rows that have `ORDER_COLUMNS`, in the order of the step's input. */
export function emitInOrder(
  node: Keyed,
  context: ReduceContext,
  columns: readonly string[],
  rows: string,
): Promise<void> {
  const position = node.order === 'arrival' ? '"#place"' : context.position;
  return context.emit({
    columns: list(columns, carried(position, FINAL_ROW)),
    from: rows,
    keys: ['"#place"', '"#after"', '"#line"'],
  });
}

function waiting(node: Keyed, rows: string | undefined): string {
  return `SELECT ${list(storedColumns(node), quoteName(ARRIVAL))}, ${ROW_TIME} AS ${EXPIRES} FROM ${rows}`;
}

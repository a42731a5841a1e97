// Runs a transform. If some rows make it fail, they are found by halving the input, and set aside.
import { messageOf } from '../../errors.ts';
import { MODES, POSITION, type Transform } from '../../plan/plan.ts';
import { plainMessage } from '../../plan/planner.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteName, quoteNames, quoteText } from '../../sql/quote.ts';

const SUSPECTS = '"#suspects"';
const FAILURES = '"#failures"';

export function isRowError(error: unknown): boolean {
  return /^(Failed to execute[^:]*: )?(Conversion|Invalid Input|Out of Range) Error/.test(
    messageOf(error),
  );
}

/** Returns a SELECT of the rows that failed, if any did. With `firstOnly`, the rest is not run. */
export async function runTransform(
  connection: Connection,
  node: Transform,
  firstOnly: boolean,
  signal: AbortSignal,
): Promise<string | undefined> {
  const [output, input] = [quoteName(node.name), quoteName(node.input)];
  try {
    await connection.run(`CREATE OR REPLACE TABLE ${output} AS ${node.sql}`);
    return undefined;
  } catch (error) {
    if (!node.rowByRow || !isRowError(error)) throw error;
  }

  const over = (from: number, to: number): string =>
    `WITH ${input} AS (FROM ${SUSPECTS} WHERE rowid >= ${from} AND rowid < ${to}) ${node.sql}`;
  const rows = await connection.run(`CREATE OR REPLACE TABLE ${SUSPECTS} AS FROM ${input}`);
  await connection.run(`CREATE OR REPLACE TABLE ${output} AS FROM (${node.sql}) LIMIT 0`);

  const failures: string[] = [];
  // The stretch doubles while rows pass and halves when one fails, so rows stay in order, and the
  // work is small both when failures are rare and when they are all there is.
  for (
    let from = 0, length = Math.ceil(rows / 2);
    from < rows && !(firstOnly && failures.length > 0);
  ) {
    signal.throwIfAborted();
    try {
      await connection.run(`INSERT INTO ${output} ${over(from, from + length)}`);
      from += length;
      length *= 2;
    } catch (error) {
      if (!isRowError(error)) throw error;
      if (length === 1) failures.push(`(${from++}, ${quoteText(plainMessage(error))})`);
      length = Math.ceil(length / 2);
    }
  }
  if (failures.length === 0) return undefined;
  await connection.run(
    `CREATE OR REPLACE TABLE ${FAILURES} AS FROM (VALUES ${failures.join(', ')}) AS failure(place, error)`,
  );
  return `
    SELECT error, NULL AS position, to_json(struct_pack(*COLUMNS(suspect.* EXCLUDE (${quoteNames([POSITION, MODES])})))) AS record
    FROM ${FAILURES} AS failure JOIN ${SUSPECTS} AS suspect ON suspect.rowid = failure.place
    ORDER BY failure.place`;
}

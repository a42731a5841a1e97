// Runs a transform. If rows make it fail, they are found and set aside: most of them at once, by the
// transform's probe, and any others by bisecting the input.
import type { ErrorPolicy } from '../../../crds/fields.ts';
import { rowAsJson } from '../../connectors/formats/encode-values.ts';
import { MAX_EXAMPLES } from '../../monitoring/drops.ts';
import { MODES, PLACE, POSITION, RETRACT, type Transform, UNCHANGED } from '../../plan/plan.ts';
import { plainMessage } from '../../plan/catalog.ts';
import type { Connection } from '../../sql/database.ts';
import { isRowError } from '../../sql/exhaustion.ts';
import { quoteName, quoteText } from '../../sql/quote.ts';
import type { StepResult } from '../tasks.ts';
import { handleFailedRows, onErrorOf, type StageContext } from './stage-context.ts';

const NUMBERED = '"#numbered input"';
const FAILURES = '"#failures"';
const AT = quoteName(PLACE);

/** Finding a row's own error message takes a statement, so only this many rows get one. */
const MAX_EXPLAINED = 200;
const UNEXPLAINED = `an expression failed. A batch gives the cause for its first ${MAX_EXPLAINED} such rows`;

export async function runTransform(
  stage: StageContext,
  node: Transform,
  result: StepResult,
): Promise<void> {
  const { connection, signal } = stage;
  const { rowCounts, plan } = stage.installed;
  if (rowCounts.isEmpty(node.input) && rowCounts.isEmpty(node.name)) return;
  rowCounts.beforeWrite(node.name);
  const policy = onErrorOf(stage, node.step);
  // Columns that were not decoded hold nulls, which would mislead in a failing row's record.
  const undecoded = plan.sources.flatMap(({ spec, unused = [] }) =>
    spec.primaryKey ? [] : unused,
  );
  const hidden = undecoded.filter((name) => node.ignores?.includes(name));
  const hasSeenUnchanged =
    node.isRepeatable === true && !stage.task.parent.newTransforms?.includes(node.name);
  const outcome = await fillTransform(connection, node, {
    policy,
    hidden,
    signal,
    hasSeenUnchanged,
  });
  if ('failures' in outcome) await handleFailedRows(stage, result, outcome.failures);
  else rowCounts.afterWrite(node.name, outcome.rows);
}

interface FillOptions {
  /** With `fail`, the search ends at the first failing row. With `skip`, only a few get a record. */
  readonly policy: ErrorPolicy;
  /** Columns to leave out of a failing row's record. */
  readonly hidden: readonly string[];
  readonly signal: AbortSignal;
  /** Whether an `UNCHANGED` row that fails has failed the same SQL before. */
  readonly hasSeenUnchanged?: boolean;
}

/** Fills the transform's table. Gives its count of rows or, if any failed, a SELECT of those. */
export async function fillTransform(
  connection: Connection,
  node: Pick<Transform, 'name' | 'input' | 'sql' | 'probe'>,
  { policy, hidden, signal, hasSeenUnchanged }: FillOptions,
): Promise<{ rows: number } | { failures: string }> {
  const firstOnly = policy === 'fail';
  const [output, input] = [quoteName(node.name), quoteName(node.input)];
  /** Gives the count of rows, or the cause of a row's failure. */
  const attempt = async (run: () => Promise<number>): Promise<number | string> => {
    signal.throwIfAborted();
    try {
      return await run();
    } catch (error) {
      if (!isRowError(error)) throw error;
      return plainMessage(error);
    }
  };
  const over = (rows: string, sql = node.sql): string =>
    `WITH ${input} AS (FROM ${NUMBERED} WHERE ${rows}) ${sql}`;
  const whole = await attempt(() => connection.replaceTable(node.name, node.sql));
  if (typeof whole === 'number') return { rows: whole };

  const rows = await connection.run(
    `CREATE OR REPLACE TABLE ${NUMBERED} AS SELECT *, row_number() OVER () - 1 AS ${AT} FROM ${input}`,
  );
  await connection.run(`CREATE OR REPLACE TABLE ${output} AS FROM (${node.sql}) LIMIT 0`);
  await connection.run(`CREATE OR REPLACE TABLE ${FAILURES} (${AT} BIGINT, error VARCHAR)`);
  if (node.probe && !firstOnly) {
    // The first failing rows are left to the bisection below, which finds their error messages.
    await attempt(() =>
      connection.run(`
      INSERT INTO ${FAILURES} SELECT DISTINCT ${AT}, ${quoteText(UNEXPLAINED)}
      FROM (${over('true', node.probe)}) ORDER BY ${AT} OFFSET ${MAX_EXPLAINED}`),
    );
  }

  // A retraction, or a row that a backfill sends again, fails as its insert did. That was reported
  // then, and never reached the result.
  const bits = RETRACT | (hasSeenUnchanged ? UNCHANGED : 0);
  const repeats = `SELECT ${AT} FROM ${NUMBERED} WHERE ${quoteName(MODES)} & ${bits} > 0`;
  const hasRepeats = (await connection.count(`FROM (${repeats})`)) > 0;
  const isRepeat = async (place: number): Promise<boolean> =>
    hasRepeats && (await connection.count(`FROM (${repeats}) WHERE ${AT} = ${place}`)) > 0;
  const found: string[] = [];
  // The range doubles while rows pass and halves when one fails, so rows stay in order, and the
  // work is small both when failures are rare and when every row fails.
  for (
    let from = 0, length = Math.ceil(rows / 2);
    from < rows && !(firstOnly && found.length > 0);
  ) {
    const range = `${AT} >= ${from} AND ${AT} < ${from + length} AND ${AT} NOT IN (SELECT ${AT} FROM ${FAILURES})`;
    const cause = await attempt(() => connection.run(`INSERT INTO ${output} ${over(range)}`));
    if (typeof cause === 'number') [from, length] = [from + length, length * 2];
    else if (length > 1) length = Math.ceil(length / 2);
    else if (await isRepeat(from++)) continue;
    else found.push(`(${from - 1}, ${quoteText(cause)})`);
  }
  if (found.length > 0) await connection.run(`INSERT INTO ${FAILURES} VALUES ${found.join(', ')}`);
  if (hasRepeats) await connection.run(`DELETE FROM ${FAILURES} WHERE ${AT} IN (${repeats})`);

  const columns = (await connection.describe(`FROM ${input}`)).filter(
    ({ name }) => ![POSITION, MODES, ...hidden].includes(name),
  );
  const recorded =
    policy === 'skip' ? `(FROM ${FAILURES} ORDER BY ${AT} LIMIT ${MAX_EXAMPLES})` : FAILURES;
  const failures = `
    SELECT error, NULL AS position, record
    FROM ${FAILURES} LEFT JOIN (SELECT ${AT}, ${rowAsJson(columns)} AS record FROM ${NUMBERED} SEMI JOIN ${recorded} USING (${AT})) USING (${AT})
    ORDER BY ${AT}`;
  return { failures };
}

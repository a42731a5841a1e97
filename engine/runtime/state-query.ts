// `weir state --sql`: one SELECT over the present rows of steps and changing sources.
import type { Checkpoint } from '../checkpoint/store.ts';
import { at, invalidSpec, messageOf, WeirError } from '../errors.ts';
import { checkColumnNames, guard } from '../plan/bind/guard.ts';
import { checkStepColumns } from '../plan/bind/limits.ts';
import { freeTablesIn } from '../plan/bind/tables.ts';
import { hasSessions, withPlainWindows } from '../plan/bind/windows.ts';
import { Catalog, plainMessage } from '../plan/catalog.ts';
import { foldName } from '../sql/columns.ts';
import type { Connection } from '../sql/database.ts';
import { parseQuery } from '../sql/parse.ts';
import { connectorContext, type Environment } from './environment.ts';
import { loadPresentRows, type Recipe, recipeFor } from './present-rows.ts';
import { fromOneCommit, show, type StateRequest, type StateRows } from './state-rows.ts';
import { readPlan } from './stored-plan.ts';

export interface StateQuery extends Omit<StateRequest, 'step'> {
  readonly sql: string;
  /** No source or table is opened with it. */
  readonly environment: Environment;
}

export interface QueryResult extends StateRows {
  /** For each source that it reads, a sentence on the columns that are not stored, if there are any. */
  readonly notes: readonly string[];
}

/** Afterwards, the connection's database has no access to files. */
export function queryState(
  connection: Connection,
  checkpoint: Checkpoint,
  { sql, limit, environment, commit: commitOf }: StateQuery,
): Promise<QueryResult> {
  return fromOneCommit(commitOf, async (commit) => {
    if (!commit?.plan)
      throw new WeirError('invalid', 'NotFound', 'the query has committed nothing yet');
    const plan = await readPlan(checkpoint, commit.plan.segment);
    await connection.database.configure({ timeZone: plan.spec.timeZone });
    const catalog = new Catalog(connection, plan.spec.timeZone);

    const { text, names } = await at('--sql', () => checked(catalog, sql));
    const recipes: Recipe[] = [];
    for (const name of names) recipes.push(await recipeFor(connection, plan, commit, name));
    const { state, steps, newTransforms } = commit;
    await loadPresentRows(
      { connection, checkpoint, signal: new AbortController().signal },
      connectorContext(environment, plan.spec),
      { plan, parent: { plan: commit.plan.segment, history: '', state, steps, newTransforms } },
      recipes,
    );

    const notes = recipes.flatMap(noteOn);
    const rows = await at('--sql', async () => {
      const columns = await catalog.describe(text).catch((error: unknown) => {
        throw invalidSpec([messageOf(error), ...notes].join('\n'));
      });
      checkColumnNames(columns.map(({ name }) => name));
      checkStepColumns(columns);
      const select = `FROM (${await catalog.runnable(text)})`;
      return show(connection, commit, { name: 'result', select, limit }).catch((error: unknown) => {
        if (error instanceof WeirError) throw error;
        throw new WeirError('permanent', 'StepFailed', plainMessage(error), { cause: error });
      });
    });
    return { ...rows, notes };
  });
}

function noteOn({ name, unstored }: Recipe): string[] {
  if (unstored.length === 0) return [];
  const them = unstored.length > 1 ? 'them' : 'it';
  return [`source ${name} does not store ${unstored.join(', ')}, since no step reads ${them}`];
}

/** The SQL after a step's checks, and the names that it reads. */
async function checked(catalog: Catalog, sql: string): Promise<{ text: string; names: string[] }> {
  const written = guard(await parseQuery(catalog.connection, sql));
  if (hasSessions(written)) throw invalidSpec('session() works only in a step');
  const query = await withPlainWindows(catalog, written);
  const names = freeTablesIn(query).flatMap((table) =>
    table.type === 'BASE_TABLE' ? foldName(table.table_name) : [],
  );
  return { text: await catalog.print(query), names: [...new Set(names)] };
}

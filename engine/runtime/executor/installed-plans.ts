// The Plans that an executor has set up: the live one and, during a rebuild, those of the replays.
// They name their relations alike, so each replay has an attached database to itself. State tables
// are all in the main database, and so a rebuilt operator's is at hand when its Plan goes live.
import type { Connection, Session } from '../../sql/database.ts';
import { quoteName } from '../../sql/quote.ts';
import type { TaskContext } from '../../state/layers.ts';
import type { LocalState } from '../../state/local-state.ts';
import { connectorContext, durabilityOf, type QueryEnvironment } from '../environment.ts';
import { limitHeapGrowth, resourcesFor } from '../resources.ts';
import { readPlan } from '../stored-plan.ts';
import type { Parent, StoredPlan } from '../tasks.ts';
import { type InstalledPlan, installPlan, stateTablesOf } from './installed-plan.ts';

export class InstalledPlans {
  readonly #environment: QueryEnvironment;
  readonly #state: LocalState;
  /** By the name of the Plan's segment. */
  readonly #plans = new Map<string, { installed: InstalledPlan; session: Session | undefined }>();
  #key: string | undefined;
  #hasRelations = false;

  constructor(environment: QueryEnvironment, state: LocalState) {
    this.#environment = environment;
    this.#state = state;
  }

  areThoseOf(parent: Parent): boolean {
    return this.#key === keyOf(parent);
  }

  /** Gives the parent's Plan, and puts the connection in its session. First sets up the Plans, if need be. */
  async use(context: TaskContext, parent: Parent): Promise<InstalledPlan> {
    if (!this.areThoseOf(parent)) await this.#install(context, parent);
    const own = this.#plans.get(parent.plan.name);
    if (!own) throw new Error(`Plan ${parent.plan.name} is not among those of its commit`);
    await context.connection.use(own.session);
    return own.installed;
  }

  async close(): Promise<void> {
    for (const { installed } of this.#plans.values()) await installed.close();
    this.#plans.clear();
  }

  async #install({ connection, checkpoint }: TaskContext, parent: Parent): Promise<void> {
    const environment = this.#environment;
    // Pending changes go first, since creating tables may take labels away, which they would put back.
    await this.#state.applyIfCommitted(connection, parent);
    this.#key = undefined;
    await this.close();
    await connection.use(undefined);
    if (this.#hasRelations) await dropRelations(connection);
    this.#hasRelations = true;

    const tables: [string, string][] = [];
    for (const [index, stored] of plansOf(parent).entries()) {
      const plan = await readPlan(checkpoint, stored.plan);
      const { spec } = plan;
      const session =
        index > 0 ? { catalog: `${REPLAY} ${index}`, timeZone: spec.timeZone } : undefined;
      if (session) await connection.run(`ATTACH ':memory:' AS ${quoteName(session.catalog)}`);
      else {
        checkpoint.setDurability(durabilityOf(environment, spec));
        limitHeapGrowth(resourcesFor(spec));
        await connection.database.configure({ timeZone: spec.timeZone, ...resourcesFor(spec) });
      }
      await connection.use(session);
      const installed = await installPlan(connection, plan, connectorContext(environment, spec));
      this.#plans.set(stored.plan.name, { installed, session });
      tables.push(...stateTablesOf(installed, stored.steps));
    }
    await this.#state.createTables(connection, new Map(tables), parent.state);
    this.#key = keyOf(parent);
  }
}

const REPLAY = '#replay';

function plansOf(parent: Parent): readonly StoredPlan[] {
  return parent.sideBySide ?? [parent];
}

/** Identifies what has to be installed: the Plans, and where each operator's state is stored. */
function keyOf(parent: Parent): string {
  return plansOf(parent)
    .flatMap(({ plan, steps }) => [plan.name, ...steps.map(({ storage }) => storage)])
    .join(' ');
}

/** Drops the old Plans' relations. Names that start with `#` are spared: state, and the driver's. */
async function dropRelations(connection: Connection): Promise<void> {
  const relations = await connection.rows(`
    SELECT 'DROP VIEW' AS verb, view_name AS name FROM duckdb_views()
    WHERE NOT internal AND database_name = 'memory' AND name NOT LIKE '#%'
    UNION ALL SELECT 'DROP TABLE', table_name FROM duckdb_tables()
    WHERE database_name = 'memory' AND table_name NOT LIKE '#%'
    UNION ALL SELECT 'DETACH', database_name FROM duckdb_databases()
    WHERE database_name LIKE '${REPLAY} %'`);
  for (const { verb, name } of relations)
    await connection.run(`${String(verb)} ${quoteName(String(name))}`);
}

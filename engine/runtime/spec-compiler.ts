// Compiles a spec to a Plan, and checks that it can run on a snapshot. It writes nothing.
import { parseSpec } from '../../crds/parse.ts';
import type { RestoreFrom } from '../../crds/snapshot.ts';
import type { SourceSpec, TableSpec } from '../../crds/source.ts';
import type { QuerySpec } from '../../crds/streaming-query.ts';
import { findRestore, type Restore } from '../checkpoint/restore.ts';
import type { Checkpoint } from '../checkpoint/store.ts';
import { checkForLoops } from '../connectors/file/loops.ts';
import { checkSharedTables } from '../connectors/postgres/shared-table.ts';
import { checkSink } from '../connectors/sinks.ts';
import { checkSource, inferColumns } from '../connectors/sources.ts';
import { parseTimeMs } from '../connectors/start-from.ts';
import { at, invalidSpec } from '../errors.ts';
import { planChange } from '../migration/change.ts';
import { compile, type ConnectorChecks } from '../plan/compile.ts';
import { checkInputWidth } from '../plan/bind/limits.ts';
import type { Plan } from '../plan/plan.ts';
import type { Column } from '../sql/columns.ts';
import { Database } from '../sql/database.ts';
import { checkConditions } from './driver/control/probes.ts';
import { connectorContext, type Environment } from './environment.ts';
import { readPlan } from './stored-plan.ts';

/** Fields that matter only to Kubernetes. They are dropped, so that changing one makes no new Plan. */
const KUBERNETES_FIELDS = ['suspend', 'executors', 'autoscaling', 'image', 'podTemplate'];

export function engineSpec(written: unknown): QuerySpec {
  const isObject = typeof written === 'object' && written !== null;
  const own = isObject
    ? Object.fromEntries(
        Object.entries(written).filter(([field]) => !KUBERNETES_FIELDS.includes(field)),
      )
    : written;
  const parsed = parseSpec(own);
  if ('problems' in parsed) throw invalidSpec(parsed.problems.join('\n'));
  return parsed.value;
}

/** The part of planning that reaches no file and no source, except through `infer`. */
export async function planSpec(
  spec: QuerySpec,
  infer: ConnectorChecks['inferColumns'],
): Promise<Plan> {
  const plan = await compile(spec, { checkSource, checkSink, inferColumns: infer });
  checkSharedTables(spec);
  checkReplayStarts(spec);
  await checkConditions(spec);
  return plan;
}

function checkReplayStarts({ migrations, timeZone }: QuerySpec): void {
  for (const [index, { from }] of migrations.entries()) {
    if (from === undefined || parseTimeMs(from, timeZone) !== undefined) continue;
    throw invalidSpec(
      `spec.migrations[${index}].from: "${from}" is not a timestamp such as 2026-01-31T09:00:00Z`,
    );
  }
}

export class SpecCompiler {
  readonly #environment: Environment;
  #last: { readonly key: string; readonly plan: Plan } | undefined;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** `stored` is the Plan that the checkpoint has, if there is one. */
  async plan(written: unknown, stored: Plan | undefined): Promise<Plan> {
    const spec = engineSpec(written);
    const key = JSON.stringify([spec, stored?.sources, stored?.tables]);
    if (this.#last?.key === key) return this.#last.plan;
    const plan = await planSpec(spec, (input) => this.#infer(spec, input, stored));
    await checkForLoops(spec, this.#environment.folder);
    this.#last = { key, plan };
    return plan;
  }

  /** Columns that were inferred once stay, since the files that they came from may be gone. */
  async #infer(
    spec: QuerySpec,
    input: SourceSpec | TableSpec,
    stored: Plan | undefined,
  ): Promise<readonly Column[]> {
    const place = ({ name, format, schema, file }: SourceSpec | TableSpec): string =>
      JSON.stringify([name, format, schema, file?.path]);
    const known =
      input.file &&
      [...(stored?.sources ?? []), ...(stored?.tables ?? [])].find(
        (each) => place(each.spec) === place(input),
      );
    if (known) return known.columns;
    const database = await Database.open({ timeZone: spec.timeZone, threads: 1 });
    try {
      const columns = await inferColumns(
        input,
        await database.connect(),
        connectorContext(this.#environment, spec),
        stored?.tables.find((each) => each.spec.name === input.name)?.columns,
      );
      checkInputWidth(columns.length);
      return columns;
    } finally {
      await database.close();
    }
  }
}

/** Refuses a spec that cannot run on the snapshot. */
export async function vetRestore(
  source: Checkpoint,
  from: RestoreFrom,
  spec: unknown,
  compiler: SpecCompiler,
): Promise<{ restore: Restore; plan: Plan }> {
  const restore = await findRestore(source, from);
  const { commit } = restore;
  const stored = commit.plan && (await readPlan(source, commit.plan.segment));
  const plan = await compiler.plan(spec, stored);
  await at(`on top of snapshot ${from.snapshot}`, () => planChange(stored, plan, commit));
  return { restore, plan };
}

/**
 * Requires a URL for each use of Redis. For a checkpoint in a folder, which gives no Redis to
 * default to.
 */
export function checkAddresses({ sources, sinks, deadLetters, stop }: QuerySpec): void {
  const check = (place: string, address: { url?: string; urlFrom?: object } | undefined): void => {
    if (!address || address.url || address.urlFrom) return;
    throw invalidSpec(
      `spec.${place}.url is needed, since the checkpoint is not in Redis. Set it, or add --checkpoint redis://HOST:PORT`,
    );
  };
  sources.forEach(({ redis }, index) => check(`sources[${index}].redis`, redis));
  sinks.forEach(({ redis }, index) => check(`sinks[${index}].redis`, redis));
  check('deadLetters.redis', deadLetters?.redis);
  for (const [index, { redisKey, redis = {}, message }] of (stop.when ?? []).entries()) {
    if (redisKey !== undefined) check(`stop.when[${index}].redis`, redis);
    check(`stop.when[${index}].message`, message);
  }
}

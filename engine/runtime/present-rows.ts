// The present rows of steps and changing sources, as of one commit. They are worked out as a batch
// with no input would for a sink in complete mode: the last operators emit their whole result, and
// the transforms after them run on it. Nothing is committed.
import { type CommitRecord, storedName } from '../checkpoint/commit-record.ts';
import { ALL_GROUPS, encodeGroups } from '../checkpoint/key-groups.ts';
import type { ConnectorContext } from '../connectors/context.ts';
import { WeirError } from '../errors.ts';
import { closes } from '../operators/aggregate.ts';
import { list, namesOf } from '../operators/operator.ts';
import { operatorFor, stateShapes } from '../operators/operators.ts';
import { freeTablesIn } from '../plan/bind/tables.ts';
import { operationsOf, sinkOwner } from '../plan/owners.ts';
import { isChanging, isOperation, type Node, type Plan } from '../plan/plan.ts';
import { type Column, findNamed, sameName } from '../sql/columns.ts';
import type { Connection } from '../sql/database.ts';
import { parseQuery } from '../sql/parse.ts';
import { quoteName } from '../sql/quote.ts';
import type { TaskContext } from '../state/layers.ts';
import { LocalState } from '../state/local-state.ts';
import { PendingChanges } from '../state/pending-changes.ts';
import { ErrorHandler } from './executor/error-handler.ts';
import { installPlan, operatorRecordOf } from './executor/installed-plan.ts';
import { inMode, runMapSide } from './executor/map.ts';
import { runReduceSide } from './executor/reduce.ts';
import { inStep, type StageContext } from './executor/stage-context.ts';
import { runTransform } from './executor/transform.ts';
import { emptyResult, type Parent } from './tasks.ts';

/** How to get the present rows of one step or source. */
export interface Recipe {
  readonly name: string;
  readonly columns: readonly Column[];
  /** The other columns of a source's schema, which its table does not store. */
  readonly unstored: readonly string[];
  /** The names of the nodes to run. The first has the rows. */
  readonly nodes: readonly [string, ...string[]];
}

/** Refuses a name that has no present rows in the checkpoint. */
export async function recipeFor(
  connection: Connection,
  plan: Plan,
  commit: CommitRecord,
  name: string,
): Promise<Recipe> {
  const step = findNamed(plan.steps, name);
  const source = plan.sources.find(({ spec }) => sameName(spec.name, name));
  const refusal = (reason: string): Error => {
    const kept = [
      ...plan.sources.map(({ spec }) => spec.name).filter((each) => operationsOf(plan, each)[0]),
      ...plan.steps.filter((each) => each.isChanging).map((each) => each.name),
    ].filter((each) => !sameName(each, name));
    const others = kept.length > 0 ? `. The changing sources and steps: ${kept.join(', ')}` : '';
    return new WeirError('invalid', 'Refused', `${reason}${others}`);
  };
  if (!plan.steps.every(({ relation }) => relation))
    throw refusal('an earlier release made this commit. --sql works once this one has made one');
  if (plan.tables.some(({ spec }) => sameName(spec.name, name)) || (step && !step.tree))
    throw refusal(`${name} is a lookup table, and those are not in the checkpoint`);
  const unstored = source?.unused ?? [];
  const columns = (step ?? source)?.columns.filter((column) => !unstored.includes(column.name));
  if (!columns) throw refusal(`there is no source or step named ${name}`);

  const relation =
    step?.relation ?? operationsOf(plan, source?.spec.name ?? '').find(isChanging)?.name;
  const own = relation === undefined ? undefined : nodesFor(plan, relation);
  if (relation === undefined || !own) {
    throw refusal(
      `${name} has no present rows, since ${step?.isChanging ? 'a part of it' : 'it'} is append-only: such rows are passed on, and not kept. ` +
        (step
          ? 'Without --sql, this command shows what a step does keep, such as its open windows'
          : 'A source keeps its rows if it has a primaryKey'),
    );
  }
  // A sink's copy has the values of lookups and of `now()` as they were written.
  const copy = plan.sinks
    .filter(({ from }) => sameName(from, name))
    .flatMap((sink) => operationsOf(plan, sinkOwner(sink.name)))
    .find(({ inputs }) => inputs[0]?.mode !== 'complete');
  const nodes = copy ? [copy] : own;
  for (const node of nodes) {
    if (isOperation(node) && findNamed(commit.steps, node.id)?.due.backfill)
      throw refusal(`the state of ${name} is yet to be filled. Try again after the next batch`);
    const table = await tableReadBy(connection, plan, node);
    if (table) {
      throw refusal(
        `the rows of ${name} are not stored after it reads table ${table}, which is not in the checkpoint. Query the steps before that`,
      );
    }
  }
  return {
    name,
    columns,
    unstored,
    nodes: [copy?.name ?? relation, ...nodes.map((node) => node.name)],
  };
}

/** The nodes from a relation back to the state that holds it. Undefined if there is no such state. */
function nodesFor(plan: Plan, relation: string): Node[] | undefined {
  const node = plan.nodes.find(({ name }) => name === relation);
  if (!node) return undefined;
  if (isChanging(node) || (node.kind === 'aggregate' && !closes(node))) return [node];
  if (isOperation(node) && !node.inputs.every(({ mode }) => mode === 'complete')) return undefined;
  const inputs = (node.kind === 'transform' ? [node.input] : node.inputs).map((input) =>
    nodesFor(plan, typeof input === 'string' ? input : input.relation),
  );
  return inputs.every((each) => each !== undefined) ? [node, ...inputs.flat()] : undefined;
}

/** A lookup table that the node reads even in a batch with no input. */
async function tableReadBy(
  connection: Connection,
  plan: Plan,
  node: Node,
): Promise<string | undefined> {
  if (!('sql' in node) || (node.kind === 'recompute' && node.inputs.length > 0)) return undefined;
  for (const table of freeTablesIn(await parseQuery(connection, node.sql))) {
    const name = table.type === 'BASE_TABLE' ? table.table_name : '';
    if (plan.tables.some(({ spec }) => sameName(spec.name, name))) return name;
    const view = findNamed(plan.nodes, name);
    const isLookup = view?.kind === 'view' && view.inputs.length === 0;
    const inner = isLookup && (await tableReadBy(connection, plan, view));
    if (inner) return inner;
  }
  return undefined;
}

/** Makes a temporary table under each recipe's name. It cuts the database off from files first. */
export async function loadPresentRows(
  context: TaskContext,
  connectors: ConnectorContext,
  { plan, parent }: { plan: Plan; parent: Parent },
  recipes: readonly Recipe[],
): Promise<void> {
  const { connection } = context;
  const wanted = new Set(recipes.flatMap(({ nodes }) => nodes));
  const shapes = plan.nodes
    .filter(isOperation)
    .filter(({ name }) => wanted.has(name))
    .flatMap((node) =>
      stateShapes(node, operatorFor(node)).map(({ name, select }): [string, string] => [
        storedName(operatorRecordOf(parent.steps, node).storage, name),
        select,
      ]),
    );
  const state = new LocalState();
  await state.createTables(connection, new Map(shapes), parent.state);
  await state.catchUp(context, parent, ALL_GROUPS);
  await connection.database.configure({ externalAccess: false });

  // In complete mode, a global aggregate has its row even before it has had input.
  const nodes = plan.nodes.map((node): Node => {
    const isWhole = node.kind === 'aggregate' && wanted.has(node.name);
    return isWhole ? { ...node, modes: [...node.modes, 'complete'] } : node;
  });
  const installed = await installPlan(connection, { ...plan, nodes }, connectors);
  // Closed from the start, it writes nothing.
  const pending = new PendingChanges();
  await pending.close();
  try {
    const stage: StageContext = {
      ...context,
      installed,
      state,
      errors: new ErrorHandler(connection, 0),
      wholeRelations: wanted,
      pending,
      task: taskWithoutInput(parent),
      groups: ALL_GROUPS,
      result: emptyResult(),
    };
    for (const node of nodes.filter(({ name }) => wanted.has(name))) {
      await inStep(stage, node, async (result) => {
        if (node.kind === 'transform') await runTransform(stage, node, result);
        if (!isOperation(node)) return;
        await runMapSide(stage, node, operatorFor(node), result);
        await runReduceSide(stage, node, operatorFor(node), result);
      });
    }
  } finally {
    await installed.close();
  }
  for (const {
    name,
    columns,
    nodes: [relation],
  } of recipes) {
    await connection.run(`
      CREATE OR REPLACE TEMP TABLE ${quoteName(name)} AS
      SELECT ${list(namesOf(columns))} FROM ${quoteName(relation)} WHERE ${inMode('complete')}`);
  }
}

/** Its clock is at zero, so that nothing ages out and the rows stay as they were committed. */
function taskWithoutInput(parent: Parent): StageContext['task'] {
  const groups = encodeGroups(ALL_GROUPS);
  return {
    kind: 'stage',
    attempt: '',
    stage: 0,
    parent,
    batchId: 0,
    clockUs: 0,
    slot: 0,
    owners: [groups],
    expected: groups,
    reads: [],
    watermarks: [],
    blocks: [],
    watchesWatermarks: false,
    lowMemory: false,
    fills: [],
  };
}

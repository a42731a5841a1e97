// One executor's part in one attempt at a batch, stage by stage.
import type { ErrorPolicy } from '../../../crds/fields.ts';
import { decodeGroups, encodeGroups, type KeyGroups } from '../../checkpoint/key-groups.ts';
import { columnAsText } from '../../connectors/formats/encode-values.ts';
import { WeirError } from '../../errors.ts';
import {
  MODE_BITS,
  MODES,
  type Operation,
  type OperationInput,
  POSITION,
  RECORD,
  type SinkPlan,
  type Transform,
} from '../../plan/plan.ts';
import { plainMessage } from '../../plan/planner.ts';
import { findNamed } from '../../sql/columns.ts';
import { quoteName, quoteText } from '../../sql/quote.ts';
import { writeBundle } from '../../state/bundle.ts';
import type { Store } from '../../state/layers.ts';
import type { Change, LocalState } from '../../state/local-state.ts';
import { list, namesOf, type Operator, START_OF_TIME } from '../../steps/operator.ts';
import { mappedSql } from '../../steps/operators.ts';
import {
  DEAD_LETTERS,
  emptyResult,
  PIECE_TABLE,
  type StageTask,
  type StepResult,
  type TaskResult,
} from '../tasks.ts';
import { reduce } from './reduce.ts';
import { DEAD_LETTER_TABLE, type Rejects } from './rejects.ts';
import { receiveBlocks, sendBlocks } from './shuffle.ts';
import { isRowError, runTransform } from './transform.ts';
import { recordOf, type Workspace } from './workspace.ts';

/** What an attempt keeps from one stage to the next. */
export interface Attempt {
  readonly id: string;
  readonly workspace: Workspace;
  readonly state: LocalState;
  readonly rejects: Rejects;
  readonly changes: Change[];
  nextStage: number;
}

export class Stage {
  readonly #store: Store;
  readonly #attempt: Attempt;
  readonly #task: StageTask;
  readonly #groups: KeyGroups;
  readonly #result = emptyResult();

  constructor(store: Store, attempt: Attempt, task: StageTask) {
    this.#store = store;
    this.#attempt = attempt;
    this.#task = task;
    this.#groups = decodeGroups(task.owners[task.slot] ?? '0');
  }

  async run(): Promise<TaskResult> {
    const { workspace, rejects } = this.#attempt;
    const { plan, operations, inputs } = workspace;
    const { stage, blocks } = this.#task;

    if (stage === 0)
      this.#result.sources.push(...(await inputs.read(this.#task, rejects, this.#store.signal)));
    await receiveBlocks(this.#store, blocks);
    for (const { node, operator } of operations) {
      if (node.stage === stage)
        await this.#inStep(node.step, (result) => this.#reduce(node, operator, result));
    }
    for (const node of plan.nodes) {
      if (node.kind === 'transform' && node.stage === stage)
        await this.#inStep(node.step, (result) => this.#transform(node, result));
    }
    const upcoming = operations.filter(({ node }) => node.stage === stage + 1);
    for (const { node, operator } of upcoming)
      await this.#inStep(node.step, (result) => this.#map(node, operator, result));
    this.#result.blocks.push(
      ...(await sendBlocks(
        this.#store,
        this.#task,
        upcoming.flatMap(({ node }) => shuffled(node)),
      )),
    );
    for (const sink of plan.sinks) if (sink.stage === stage) await this.#writeOutput(sink);
    if (stage === plan.stages - 1) await this.#finish();
    return this.#result;
  }

  async #reduce(node: Operation, operator: Operator, result: StepResult): Promise<void> {
    const { changes, holdUs, due } = await reduce(node, operator, {
      ...this.#store,
      state: this.#attempt.state,
      task: this.#task,
      groups: this.#groups,
      inputs: shuffled(node).map(quoteName),
      reject: (select) => this.#reject(result, select),
    });
    this.#attempt.changes.push(...changes);
    Object.assign(result, { holdUs, due });
  }

  async #transform(node: Transform, result: StepResult): Promise<void> {
    const { connection, signal } = this.#store;
    const failures = await runTransform(
      connection,
      node,
      this.#policyOf(node.step) === 'fail',
      signal,
    );
    if (failures) await this.#reject(result, failures);
  }

  async #map(node: Operation, operator: Operator, result: StepResult): Promise<void> {
    const { batchId, slot, parent } = this.#task;
    const { watermarkUs } = recordOf(parent.steps, node);
    // By batch, then position; rows that share a position, by executor and then by their order there.
    const arrival = `(${(BigInt(batchId) << 88n) + (BigInt(slot) << 32n)}::HUGEINT + ${quoteName(POSITION)}::HUGEINT * ${2 ** 40} + rowid)`;
    for (const [index, input] of node.inputs.entries()) {
      const table = quoteName(input.relation);
      const ours = inMode(input.mode);
      const late = watermarkUs === START_OF_TIME ? undefined : operator.late?.(index, watermarkUs);
      if (late)
        result.lateRows += await this.#dropLate(
          node,
          input,
          `${table} WHERE ${ours} AND (${late}) IS NOT FALSE`,
          watermarkUs,
        );
      const rows = { index, table, arrival, condition: late ? `${ours} AND NOT (${late})` : ours };
      await this.#store.connection.run(
        `CREATE OR REPLACE TABLE ${quoteName(shuffledName(node, index))} AS ${mappedSql(operator, input, rows)}`,
      );
    }
  }

  #dropLate(
    node: Operation,
    input: OperationInput,
    rows: string,
    watermarkUs: number,
  ): Promise<number> {
    const { deadLetters } = this.#attempt.workspace.plan.spec;
    const watermark = new Date(watermarkUs / 1000);
    const error = Number.isNaN(watermark.getTime())
      ? 'it came after the flush'
      : `the watermark was ${watermark.toISOString()}`;
    const written = findNamed(input.columns, RECORD);
    const record = written ? columnAsText(written) : 'NULL';
    const select = `SELECT ${quoteText(error)} AS error, NULL AS position, ${record} AS record FROM ${rows}`;
    return this.#attempt.rejects.apply({
      origin: node.step,
      reason: 'late',
      policy: deadLetters ? 'deadLetter' : 'skip',
      select,
    });
  }

  async #writeOutput({ name, relation, columns, mode, inOrder }: SinkPlan): Promise<void> {
    const rows = `${quoteName(relation)} WHERE ${inMode(mode)}`;
    const count = Number(await this.#store.connection.value(`SELECT count(*) FROM ${rows}`));
    const order = inOrder ? '' : `ORDER BY ${quoteName(POSITION)}, row_number() OVER ()`;
    await this.#writePiece(name, count, `SELECT ${list(namesOf(columns))} FROM ${rows} ${order}`);
  }

  async #writePiece(sink: string, rows: number, select: string): Promise<void> {
    if (rows === 0) return;
    const { attempt, stage, slot } = this.#task;
    const name = `${attempt}.output-${stage}-${slot}-${this.#result.outputs.length}`;
    const segment = await writeBundle(this.#store.connection, this.#store.checkpoint, name, [
      { name: PIECE_TABLE, select },
    ]);
    this.#result.outputs.push({ sink, rows, segment });
  }

  async #finish(): Promise<void> {
    const { id, changes, state, rejects } = this.#attempt;
    await this.#writePiece(DEAD_LETTERS, rejects.letters, `FROM ${DEAD_LETTER_TABLE}`);
    if (changes.length > 0) {
      const selects = changes.map(({ name, changes: table }) => ({
        name,
        select: `FROM ${table}`,
      }));
      this.#result.changes = {
        segment: await writeBundle(
          this.#store.connection,
          this.#store.checkpoint,
          `${id}.state-${this.#task.slot}`,
          selects,
        ),
        keyGroups: encodeGroups(this.#groups),
        tables: changes.map(({ name, added, removed }) => ({ name, added, removed })),
      };
    }
    state.propose(id, this.#groups, changes);
  }

  async #reject(result: StepResult, select: string): Promise<void> {
    const policy = this.#policyOf(result.step);
    result.failedRows += await this.#attempt.rejects.apply({
      origin: result.step,
      reason: 'error',
      policy,
      select,
    });
  }

  #policyOf(step: string): ErrorPolicy {
    return findNamed(this.#attempt.workspace.plan.steps, step)?.onError ?? 'fail';
  }

  async #inStep(step: string, work: (result: StepResult) => Promise<void>): Promise<void> {
    this.#store.signal.throwIfAborted();
    const result = { step, lateRows: 0, failedRows: 0, elapsedMs: 0 };
    const startMs = performance.now();
    try {
      await work(result);
    } catch (error) {
      if (error instanceof WeirError) throw error;
      const reason = isRowError(error) ? 'RowFailed' : 'StepFailed';
      throw new WeirError('permanent', reason, `step ${step}: ${plainMessage(error)}`, {
        cause: error,
      });
    }
    this.#result.steps.push({ ...result, elapsedMs: performance.now() - startMs });
  }
}

function inMode(mode: keyof typeof MODE_BITS): string {
  return `${quoteName(MODES)} & ${MODE_BITS[mode]} > 0`;
}

function shuffled(node: Operation): string[] {
  return node.inputs.map((_input, index) => shuffledName(node, index));
}

function shuffledName(node: Operation, index: number): string {
  return `${node.name} input ${index}`;
}

// The query as a graph, for the status page. It has names and figures, and nothing else of the
// spec, where an address or SQL could hold a secret.
import { describeStep } from '../plan/explain.ts';
import type { Plan } from '../plan/plan.ts';
import type { Figures } from './present.ts';

const SYSTEMS = ['file', 'redis', 'kafka', 'rate', 'postgres', 'http', 'console'];

export interface GraphNode {
  readonly role: 'source' | 'table' | 'step' | 'sink';
  readonly name: string;
  /** The system that it reads or writes, or a step's operation. */
  readonly detail: string;
  /** The positions of the nodes that it reads, which all come before it. */
  readonly reads: readonly number[];
  /** In the last batch. */
  readonly rows?: number;
  readonly elapsedMs?: number;
  /** Now: a source's backlog, a step's state, or a sink's waiting output. */
  readonly heldRows?: number;
}

export function graphOf(
  plan: Plan,
  { lastBatch, backlogRows, stateRows, waiting }: Figures,
): GraphNode[] {
  const relations = [...plan.sources, ...plan.tables].map(({ spec }) => spec.name);
  relations.push(...plan.steps.map(({ name }) => name));
  const positionsOf = (names: readonly string[]): number[] =>
    names.map((name) => relations.indexOf(name));
  return [
    ...plan.sources.map(({ spec }): GraphNode => ({
      role: 'source',
      name: spec.name,
      detail: systemOf(spec),
      reads: [],
      rows: lastBatch?.sources.find(({ name }) => name === spec.name)?.rows,
      heldRows: backlogRows.get(spec.name),
    })),
    ...plan.tables.map(({ spec }): GraphNode => ({
      role: 'table',
      name: spec.name,
      detail: systemOf(spec),
      reads: [],
    })),
    ...plan.steps.map((step): GraphNode => ({
      role: 'step',
      name: step.name,
      detail: describeStep(plan, step).operation ?? '',
      reads: positionsOf(step.reads),
      elapsedMs: lastBatch?.steps.find(({ name }) => name === step.name)?.elapsedMs,
      heldRows: stateRows.get(step.name),
    })),
    ...plan.sinks.map((sink): GraphNode => ({
      role: 'sink',
      name: sink.name,
      detail: `${systemOf(plan.spec.sinks.find(({ name }) => name === sink.name))}, ${sink.mode}`,
      reads: positionsOf([sink.from]),
      rows: lastBatch?.sinks.find(({ name }) => name === sink.name)?.rows,
      heldRows: waiting.get(sink.name)?.rows,
    })),
  ];
}

function systemOf(spec: object = {}): string {
  return Object.entries(spec).find(([key, value]) => value && SYSTEMS.includes(key))?.[0] ?? '';
}

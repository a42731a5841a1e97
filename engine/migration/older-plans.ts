// Converts the Plans of checkpoint formats 1 and 2, as they are read. Their nodes stay, since those
// describe the stored state and may have to run on. What they lack comes from planning their spec
// again: above all, the fields by which a migration recognizes a key or a measure.
import { parseSpec } from '../../crds/parse.ts';
import {
  type ColumnLineage,
  isOperation,
  isStateful,
  type Key,
  type Node,
  type Plan,
  type StatefulOperation,
} from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { replan } from './replan.ts';

const RENAMED_KINDS: Record<string, string> = { hold: 'windowBuffer', gather: 'singleExecutor' };

/** How to find a stored key among the replanned ones, from the surest way to the least sure. */
const SAME_KEY: readonly ((a: Key, b: Key) => boolean)[] = [
  (a, b) => a.qualifiedSql === b.qualifiedSql && a.label === b.label,
  (a, b) => a.qualifiedSql === b.qualifiedSql,
  (a, b) => a.label !== undefined && a.label === b.label,
  (a, b) => a.name === b.name,
];

/** Changes the nodes of `older` in place. They lack `id`, and some of the fields of a key. */
export async function convertOlderPlan(older: Plan): Promise<Plan> {
  const parsed = parseSpec(older.spec);
  const plan = {
    ...older,
    nodes: older.nodes.flatMap(withOverAsView),
    spec: 'value' in parsed ? parsed.value : older.spec,
  };
  const replanned = (await replan(plan))?.plan;
  // A step had at most one operator.
  for (const node of plan.nodes.filter(isOperation)) {
    const summary = { ...node.summary, stores: 'what an earlier release stored' };
    Object.assign(node, { id: node.step, kind: RENAMED_KINDS[node.kind] ?? node.kind, summary });
    for (const input of node.inputs)
      if ('gatheredAs' in input) Object.assign(input, { table: input.gatheredAs });
  }
  for (const node of plan.nodes.filter(isStateful)) {
    const current = replanned?.nodes
      .filter(isStateful)
      .find(({ step, kind }) => step === node.step && kind === node.kind);
    const currentKeys = current ? keyListsOf(current) : [];
    keyListsOf(node).forEach((keys, index) => identify(keys, currentKeys[index] ?? []));
    if (node.kind === 'windowBuffer' && node.cutoff) {
      const lineage = current?.kind === 'windowBuffer' ? current.cutoff?.lineage : undefined;
      Object.assign(node.cutoff, { lineage: lineage ?? unknownLineage(node.cutoff.column) });
    }
  }
  const sinks = plan.sinks.map((sink) => {
    const key = replanned?.sinks.find(({ name }) => name === sink.name)?.key;
    return { ...sink, key, reads: sink.mode };
  });
  return { ...plan, sinks };
}

/** A transform could hold functions with OVER, which need all of its input at once. Those become a view. */
function withOverAsView(node: Node): Node[] {
  if (node.kind !== 'transform' || !('rowByRow' in node) || node.rowByRow) return [node];
  const { step, input, sql } = node;
  const name = `${node.name} over`;
  return [
    { kind: 'view', name, step, inputs: [input], sql },
    { ...node, input: name, ignores: [], sql: `FROM ${quoteName(name)}` },
  ];
}

function keyListsOf(node: StatefulOperation): (readonly Key[])[] {
  const own = node.kind === 'aggregate' ? [node.keys, node.measures] : [];
  return [...node.inputs.map(({ keys }) => keys), ...own];
}

function identify(stored: readonly Key[], replanned: readonly Key[]): void {
  for (const key of stored) {
    const reads = (key.reads ?? []).map((read) => ({
      ...read,
      lineage: unknownLineage(read.name),
    }));
    const qualifiedSql = key.qualifiedSql ?? key.sql;
    Object.assign(key, { qualifiedSql, reads, lineage: unknownLineage(key.sql) });
  }
  const [unidentified, free] = [new Set(stored), new Set(replanned)];
  for (const isSame of SAME_KEY) {
    for (const key of unidentified) {
      const match = [...free].find((each) => isSame(key, each));
      if (!match) continue;
      const { sql, qualifiedSql, reads, lineage } = match;
      Object.assign(key, { sql, qualifiedSql, reads, lineage });
      unidentified.delete(key);
      free.delete(match);
    }
  }
}

/** It equals no digest, and is loose, so the column is recognized by its expression alone. */
function unknownLineage(sql: string): ColumnLineage {
  return { digest: `unknown ${sql}`, isLoose: true, isComputed: true };
}

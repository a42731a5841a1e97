// The columns of a source that nothing uses, and that the decoder may therefore leave null.
import { type Column, findNamed } from '../../sql/columns.ts';
import type { Plan } from '../plan.ts';

/**
 * For a source with a primary key, those that its table does not store. For another, its unused text
 * columns, unless there are dead letters, which hold whole rows.
 */
export function unusedColumns(
  plan: Pick<Plan, 'spec' | 'nodes' | 'sinks'>,
  source: string,
  columns: readonly Column[],
): string[] {
  const table = plan.nodes.find((node) => node.kind === 'upsert' && node.step === source);
  if (table?.kind === 'upsert')
    return columns.map(({ name }) => name).filter((name) => !findNamed(table.columns, name));
  const isUsed = (relation: string, column: string): boolean =>
    plan.sinks.some((sink) => sink.relation === relation) ||
    plan.nodes.some((node) => {
      if (node.kind === 'transform')
        return node.input === relation && !node.ignores?.includes(column);
      if (node.kind !== 'view') return node.inputs.some((input) => input.relation === relation);
      return node.inputs.includes(relation) && (!node.isWindow || isUsed(node.name, column));
    });
  return columns
    .filter(
      ({ name, type }) => type === 'VARCHAR' && !plan.spec.deadLetters && !isUsed(source, name),
    )
    .map(({ name }) => name);
}

// The passes that put the tree into a form that runs well. None changes its result.
import type { Definition, Rel } from '../tree/nodes.ts';
import { inlineCommonTables } from './inline.ts';
import { orderJoins } from './join-order.ts';
import { decorrelate, type NewField } from './subqueries.ts';
import { findTopN } from './top-n.ts';

export function rewrite(definitions: readonly Definition[], newField: NewField): Definition[] {
  const primaryKeyOf = (node: Rel): string[] | undefined => {
    const source =
      node.kind === 'scan' && definitions.find(({ name }) => name === node.definition)?.root;
    if (!source || source.kind !== 'source') return undefined;
    return source.primaryKey?.map((field) => node.fields[source.fields.indexOf(field)]?.id ?? '');
  };
  return inlineCommonTables(definitions).map((definition) => ({
    ...definition,
    root: findTopN(orderJoins(decorrelate(definition.root, newField, primaryKeyOf), primaryKeyOf)),
  }));
}

// Which fields each node has to give, and so which columns of a source with a primary key are stored.
import type { QuerySpec } from '../../../crds/streaming-query.ts';
import { sameName } from '../../sql/columns.ts';
import type { Planned } from '../rules/rule.ts';
import type { Field, Rel, Source } from '../tree/nodes.ts';
import { idsReadBy } from '../tree/walk.ts';

type Ids = ReadonlySet<string>;

interface FieldUse {
  /** The ids of the fields that the node has to give. */
  readonly fields: Ids;
  /** The same for one of its inputs. */
  of(input: Planned): Ids;
}

/** `used` is what the nodes above want of it. */
export function fieldUseOf(spec: QuerySpec, planned: Planned, used: Ids): FieldUse {
  const { node, inputs, implementation, properties } = planned;
  // A dead letter holds the whole row.
  const fields = spec.deadLetters && !properties.changing ? withAll(used, node) : used;
  const trees = inputs.map((input) => input.node);
  const wanted = new Set([
    ...fields,
    ...idsReadBy(node, trees, fields),
    ...(implementation?.alsoUses ?? []),
  ]);
  return {
    fields,
    of: (input) => (implementation?.storesEveryColumn ? withAll(wanted, input.node) : wanted),
  };
}

/** A definition gives all of its fields, whether or not anything reads them. */
export function allFieldsOf({ node }: Planned): Ids {
  return withAll(new Set(), node);
}

/**
 * A table's key, its event time, and the fields that any of these definitions reads. It stores all of
 * them if it is among the definitions that sinks write.
 */
export function storedFieldsOf(
  spec: QuerySpec,
  source: Source,
  definitions: Iterable<Planned>,
  written: readonly string[],
): Field[] {
  const { name, watermark } = source.spec;
  const read = new Set<Field | undefined>(
    written.includes(name) ? source.fields : source.primaryKey,
  );
  const visit = (planned: Planned, used: Ids): void => {
    const { node, inputs } = planned;
    const use = fieldUseOf(spec, planned, used);
    for (const input of inputs) visit(input, use.of(input));
    if (node.kind !== 'scan' || node.definition !== name) return;
    for (const [at, { id }] of node.fields.entries())
      if (use.fields.has(id)) read.add(source.fields[at]);
  };
  for (const root of definitions) visit(root, allFieldsOf(root));
  return source.fields.filter(
    (field) => read.has(field) || sameName(field.name, watermark?.column ?? ''),
  );
}

function withAll(ids: Ids, { fields }: Rel): Ids {
  return new Set([...ids, ...fields.map(({ id }) => id)]);
}

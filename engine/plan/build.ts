// The last pass: builds the Plan's nodes for one definition (a step or a common table), and
// prunes the columns that nothing uses.
import { aliased, select } from '../sql/build.ts';
import { isOperation, type TreeNode } from './plan.ts';
import type { Demand, Planned } from './rules/rule.ts';
import { titleOf } from './tree/describe.ts';
import { ref } from './tree/make.ts';
import type { Definition } from './tree/nodes.ts';
import { toTable } from './tree/to-sql.ts';
import type { Builder, PlanDraft } from './build/builder.ts';
import { type Fragment, reading, type Relation } from './build/fragment.ts';
import { allFieldsOf, fieldUseOf } from './build/used-fields.ts';

export interface Built {
  /** Its columns are the definition's fields, unless `names` is set. */
  readonly relation: Relation;
  /** For a source with a primary key: each field's column. Those that nothing reads are not there. */
  readonly names?: string[];
  /** For a source with a primary key that an as-of join reads: the same, with its `versions` too. */
  readonly versions?: Relation;
  /** For `weir check`. Undefined for a source. */
  readonly tree?: TreeNode | undefined;
}

export interface BuildContext extends PlanDraft {
  readonly demands: ReadonlyMap<Planned, Demand>;
  /** The definitions so far, by name. */
  readonly built: ReadonlyMap<string, Built>;
  /** By the name of each operation so far: the node of the tree that it runs. */
  readonly plannedFor: Map<string, Planned>;
}

/** SQL over tables alone is a view under the definition's own name. */
export async function buildLookup(builder: Builder, { name, root }: Definition): Promise<Built> {
  const outputs = root.fields.map((field) => aliased(ref(field), field.name));
  const sql = await builder.catalog.print(
    select(
      outputs,
      toTable(root, () => undefined),
    ),
  );
  return { relation: await builder.view(sql, [], { name }) };
}

export async function buildStream(
  builder: Builder,
  root: Planned,
  context: BuildContext,
): Promise<Built> {
  const visit = async (
    planned: Planned,
    used: ReadonlySet<string>,
  ): Promise<[Fragment, TreeNode]> => {
    const { node, inputs, implementation } = planned;
    const use = fieldUseOf(context.spec, planned, used);
    const { fields } = use;
    const pruned = (fragment: Fragment): Fragment => ({
      ...fragment,
      items: fragment.items.filter(({ field }) => fields.has(field.id)),
    });
    if (node.kind === 'scan' || !implementation) return scan(planned, context, pruned);

    const built: [Fragment, TreeNode][] = [];
    for (const input of inputs) built.push(await visit(input, use.of(input)));
    const [first, ...others] = built.map(([fragment]) => fragment);
    if (!first) throw new Error(`a ${node.kind} node has no input`);

    const before = context.nodes.length;
    const need = { fields, demand: context.demands.get(planned) ?? new Set() };
    const fragment = pruned(await implementation.build([first, ...others], builder, need));
    const operations = context.nodes
      .slice(before)
      .filter(isOperation)
      .map(({ name }) => name);
    for (const name of operations) context.plannedFor.set(name, planned);
    const trees = built.map(([, tree]) => tree);
    const title = await titleOf(node, builder);
    return [
      fragment,
      (title === undefined && operations.length === 0 && trees[0]) || {
        title: title ?? 'select',
        operations,
        inputs: trees,
      },
    ];
  };

  const { fields } = root.node;
  const [fragment, tree] = await visit(root, allFieldsOf(root));
  const items = fields.flatMap((field) =>
    fragment.items.filter((item) => item.field.id === field.id).slice(0, 1),
  );
  return { relation: await builder.table({ ...fragment, items }, builder.step.name), tree };
}

function scan(
  planned: Planned,
  { built, demands }: BuildContext,
  pruned: (all: Fragment) => Fragment,
): [Fragment, TreeNode] {
  const { node } = planned;
  const name = node.kind === 'scan' ? node.definition : '';
  const { relation: rows, versions, names, tree } = built.get(name) ?? {};
  const relation = demands.get(planned)?.has('versions') ? versions : rows;
  if (!relation) throw new Error(`${name} was not built`);
  // A common table is shown where it is read, and a step by its name.
  const shown = name.includes('#') && tree;
  return [
    pruned(reading(relation, node.fields, names)),
    shown || { title: `read ${name}`, operations: [], inputs: [] },
  ];
}

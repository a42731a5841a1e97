// What a recompute needs to set aside the rows on which its SQL fails: see operators/changing/failures.ts.
import { uniqueNames } from '../../sql/columns.ts';
import { allOf, TRUE } from '../../sql/build.ts';
import { conjunctsOf } from '../../sql/tree.ts';
import type { Builder } from '../build/builder.ts';
import type { Recompute } from '../plan.ts';
import { canBeTried, isRepeatable } from '../traits.ts';
import { join } from '../tree/make.ts';
import type { Rel } from '../tree/nodes.ts';
import { relsIn, syntaxOf } from '../tree/walk.ts';
import { aliasOf, conditionSql, equalKeys, type PreparedSide } from './join-keys.ts';
import { joinsEachRow } from './partitioning.ts';
import type { Planned } from './rule.ts';
import type { Stored } from './stored-rows.ts';

type Failures = Pick<Recompute, 'failingPairs' | 'failingRows'>;

/** `sqlOf` prints the recompute's SQL with another node in place of this one. */
export async function planFailures(
  builder: Builder,
  node: Rel,
  inputs: readonly Planned[],
  stored: readonly Stored[],
  sqlOf: (node: Rel) => Promise<string>,
): Promise<Failures> {
  const trees = inputs.map((input) => input.node);
  const byRow = isByRow(node, trees)
    ? { failingRows: { isRepeatable: isRepeatable(relsIn(node).map(syntaxOf)) } }
    : {};
  const [left, right] = stored;
  const isPlainJoin =
    node.kind === 'join' && !node.isAsOf && node.inputs.every((input, at) => input === trees[at]);
  if (!isPlainJoin || !left || !right) return byRow;

  // A row whose key fails has been set aside before it was stored.
  const conditions = conjunctsOf(node.condition);
  const keys = conditions.filter((each) => equalKeys([each], node.inputs).length > 0);
  const rest = conditions.filter((each) => !keys.includes(each));
  if (rest.length === 0) return {};
  if (!conditions.every(canBeTried) || !isRepeatable(conditions)) return byRow;

  const { catalog } = builder;
  const [a = '', b = ''] = uniqueNames(inputs.map(aliasOf));
  const side = ({ relation, input, fields }: Stored, alias: string): PreparedSide => ({
    relation,
    input: { ...input, alias },
    stored: fields.map((field, at) => ({ field, alias, name: input.carried[at]?.name ?? '' })),
  });
  const passes = await catalog.parse(
    `try(CASE WHEN ${await catalog.text(allOf(rest) ?? TRUE)} THEN true ELSE false END)`,
  );
  return {
    failingPairs: {
      aliases: [a, b],
      condition: await conditionSql(builder, conditions, [side(left, a), side(right, b)]),
      sql: await catalog.runnable(await sqlOf(join(node.type, ...node.inputs, [...keys, passes]))),
    },
  };
}

/** Whether each output row comes of one row of the first input, whatever that input's other rows are. */
function isByRow(node: Rel, inputs: readonly Rel[]): boolean {
  if (node.kind === 'join' && joinsEachRow(node, inputs)) return true;
  if (inputs.length === 0 || node.inputs[0] !== inputs[0]) return false;
  if (node.kind === 'join') return node.type !== 'RIGHT' && node.type !== 'FULL';
  return ['apply', 'filter', 'project', 'unnest'].includes(node.kind);
}

// What becomes of the state of an operator over changing relations.
//
// What it stores of a changing input can be had again, by a backfill from the operators before it.
// The rows of an append-only input cannot, so they are carried over, or else the change is refused.
import { operatorFor, stateShapes } from '../operators/operators.ts';
import {
  type ChangingOperation,
  type Key,
  type Plan,
  type StoredInput,
  VALID_FROM,
  VALID_UNTIL,
} from '../plan/plan.ts';
import { findNamed } from '../sql/columns.ts';
import { quoteName } from '../sql/quote.ts';
import { plainType } from '../sql/types.ts';
import { countedRewrite, sameKeys } from './counted-rows.ts';
import { matchByExpression, sameLineage } from './identity.ts';
import type { OperatorMigration } from './operator-migration.ts';
import { isCopy, type TableRewrite, type Values } from './table-rewrite.ts';
import { upstreamOf } from './upstream.ts';
import { isWidened, widenedSql } from './widening.ts';

/** An append-only input, and the state table that has its rows. */
interface StoredStream {
  readonly input: StoredInput;
  readonly table: string;
  readonly sources: readonly string[];
}

/** How its tables are made. Undefined if the stored ones serve, since a backfill replaces their rows. */
export async function migrateChanging(
  migration: OperatorMigration,
  old: ChangingOperation,
  next: ChangingOperation,
): Promise<TableRewrite[] | undefined> {
  const { stored, plan, identities, hashIsStale } = migration.context;
  const free = streamsOf(stored, old);
  const tables: TableRewrite[] = [];
  let fits = !hashIsStale && layoutOf(old) === layoutOf(next);
  for (const stream of streamsOf(plan, next)) {
    const title = `rows of ${stream.sources.join(', ')}`;
    const isSame = ({ input }: StoredStream): boolean =>
      identities.stored.get(input.relation) === identities.plan.get(stream.input.relation);
    const alike = free.filter(({ sources }) =>
      sources.every((each) => stream.sources.includes(each)),
    );
    const before = alike.find(isSame) ?? alike[0];
    if (!before) {
      migration.refuse(`it would lack the ${title} so far, since it has not stored them`);
      continue;
    }
    free.splice(free.indexOf(before), 1);
    const values = await carriedValues(migration, before.input, stream.input, title);
    if (!values) continue;
    // Another kind of join tests other conditions before it stores a row.
    if (operationOf(old) !== operationOf(next) && !isSame(before))
      migration.refuse(`its operation changes, and needs other ${title} than it has stored`);
    checkRanking(migration, old, next);

    const keepsHash =
      isCopy(values) && !migration.zoneChanges && sameKeys(before.input, stream.input);
    fits &&= keepsHash && before.table === stream.table;
    tables.push(await countedRewrite(migration.context, next, before, stream, values));
  }
  for (const { sources } of free)
    migration.refuse(`the rows of ${sources.join(', ')} that it has stored would be lost`);
  return fits ? undefined : tables;
}

function operationOf(node: ChangingOperation): string {
  return node.kind === 'incrementalJoin' ? node.type : node.kind;
}

function streamsOf(plan: Plan, node: ChangingOperation): StoredStream[] {
  const { tables } = operatorFor(node);
  return node.inputs.flatMap((input, index) => {
    if (input.mode !== 'append' || !('carried' in input)) return [];
    const { sources } = upstreamOf(plan, input.relation);
    return [{ input, table: tables[index]?.name ?? '', sources }];
  });
}

/** SQL for each column of the new rows, over the stored ones. Undefined if one cannot be had. */
async function carriedValues(
  migration: OperatorMigration,
  old: StoredInput,
  { definitions = [] }: StoredInput,
  title: string,
): Promise<Values | undefined> {
  const matches = matchByExpression(old.definitions ?? [], definitions);
  const values: [string, string][] = [];
  for (const column of definitions) {
    const stored = matches.get(column);
    if (!stored || !sameLineage(stored, column))
      migration.refuse(
        whyLacking(column, findNamed(old.carried, column.name) !== undefined, title),
      );
    else if (!(await isWidened(migration.context.sandbox, stored.type, column.type)))
      migration.refuse(
        `${column.name} changes from ${plainType(stored.type)} to ${plainType(column.type)}, which may not hold its values in the stored ${title}`,
      );
    else
      values.push([
        quoteName(column.name),
        widenedSql(quoteName(stored.name), stored.type, column.type),
      ]);
  }
  return values.length === definitions.length ? values : undefined;
}

function whyLacking({ name }: Key, wasStored: boolean, title: string): string {
  if (name === VALID_FROM || name === VALID_UNTIL)
    return `its condition on the clock changes, and the stored ${title} age by the old one`;
  const column = /^argument(_\d+)?$/.test(name) ? 'a key or an argument' : name;
  return wasStored
    ? `${column} is worked out another way, and the stored ${title} have only its old values`
    : `it needs ${column}, which the stored ${title} lack`;
}

/** A top-N over append-only rows has dropped those outside its first places. */
function checkRanking(
  migration: OperatorMigration,
  old: ChangingOperation,
  next: ChangingOperation,
): void {
  if (old.kind !== 'recompute' || !old.ranking) return;
  const { digest, places } = old.ranking;
  const ranking = next.kind === 'recompute' ? next.ranking : undefined;
  const [before = [], after = []] = [old, next].map(({ inputs }) => inputs[0]?.keys);
  // The first places of a partition are among the first places of its parts.
  const isCoarser = after.every((key) => before.some((each) => sameLineage(each, key)));
  if (ranking?.digest !== digest || ranking.places > places || !isCoarser)
    migration.refuse(
      'it has stored only the rows in its first places, and the new SQL may need some that it dropped',
    );
}

function layoutOf(node: ChangingOperation): string {
  return JSON.stringify(stateShapes(node, operatorFor(node)));
}

// How a later version of a step can tell that it has the same key or measure.
import { columnRef } from '../sql/build.ts';
import { findNamed } from '../sql/columns.ts';
import type { Expression, Table } from '../sql/syntax.ts';
import { expressionsIn, fingerprint, rewrite } from '../sql/tree.ts';
import type { ColumnRead, Key } from './plan.ts';
import type { StepPlanner } from './planner.ts';
import type { FlatSelect } from './qualify.ts';
import type { Entry, Scope } from './scope.ts';

export async function identify(
  planner: StepPlanner,
  { query, scope }: FlatSelect,
  expression: Expression,
): Promise<Omit<Key, 'name' | 'type'>> {
  const shown = query.select_list.find((item) => fingerprint(item) === fingerprint(expression));
  const reads = expressionsIn(expression).flatMap((node) => readOf(scope, node) ?? []);
  const textWith = (keepsTable: (node: Expression) => boolean): Promise<string> =>
    planner.text(
      rewrite(expression, (node) =>
        node.class === 'COLUMN_REF' && !keepsTable(node)
          ? columnRef(...node.column_names.slice(-1))
          : undefined,
      ),
    );
  const sql = await textWith(() => false);
  const qualifiedSql = reads.some(isShared)
    ? await textWith((node) => isShared(readOf(scope, node)))
    : sql;
  return { sql, qualifiedSql, reads, label: shown?.alias };
}

function isShared(read: ColumnRead | undefined): boolean {
  return read !== undefined && read.knownBy !== 'name';
}

function readOf({ from, entries }: Scope, node: Expression): ColumnRead | undefined {
  const [alias = '', name = ''] = node.class === 'COLUMN_REF' ? node.column_names : [];
  const entry = findNamed(entries, alias);
  const column = entry && findNamed(entry.columns, name);
  if (!entry || !column) return undefined;
  const tableOf = (each: Entry): string => (each.stream ? '' : (nameIn(from, each.name) ?? '?'));
  const table = tableOf(entry);
  const rivals = entries.filter((each) => each !== entry && findNamed(each.columns, name));
  const isRepeated = rivals.some((each) => tableOf(each) === table);
  const knownBy = isRepeated ? 'alias' : rivals.length > 0 ? 'table' : 'name';
  return { name: column.name, type: column.type, table, alias, knownBy };
}

/** Undefined for a subquery or a function, which has only its alias. */
function nameIn(from: Table, alias: string): string | undefined {
  if (from.type === 'JOIN') return nameIn(from.left, alias) ?? nameIn(from.right, alias);
  return from.type === 'BASE_TABLE' && from.alias === alias ? from.table_name : undefined;
}

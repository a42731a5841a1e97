// What a change rebuilds by replaying its sources: what its entries ask for, and any changing table
// that lacks a column which the query now uses.
import type { MigrationSpec } from '../../crds/migration.ts';
import type { Plan, Upsert } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import { isAmong, type Names } from './operator-migration.ts';
import { type Conflict, invalidEntry } from './refusal.ts';

export interface RebuildScope {
  readonly entries: readonly MigrationSpec[];
  /** The steps and sources that those name, and all the steps after them. */
  readonly names: Names;
  /** The other sources whose tables are read again, each with the columns that it has not stored. */
  readonly lacking: readonly { readonly name: string; readonly columns: Names }[];
  readonly conflicts: readonly Conflict[];
}

export function rebuildScope(
  stored: Plan,
  plan: Plan,
  pending: readonly MigrationSpec[],
): RebuildScope {
  const entries = pending.filter(({ rebuild }) => rebuild);
  const names = entries.map(targetOf);
  for (const { name, reads } of plan.steps)
    if (!isAmong(names, name) && reads.some((each) => isAmong(names, each))) names.push(name);

  const lacking = tablesOf(plan).flatMap(({ step: name, columns }) => {
    const old = tablesOf(stored).find(({ step }) => sameName(step, name));
    const own = pending.filter((entry) => sameName(targetOf(entry), name));
    if (!old || own.some(({ rebuild, discard }) => rebuild ?? discard)) return [];
    const set = own.flatMap((entry) => Object.keys(entry.set ?? {}));
    const missing = columns
      .map((column) => column.name)
      .filter((column) => !findNamed(old.columns, column) && !isAmong(set, column));
    return missing.length > 0 ? { name, columns: missing } : [];
  });
  const conflicts = entries.flatMap((entry) => {
    const cause = whyInvalid(plan, entry, entries);
    return cause ? invalidEntry(entry, cause) : [];
  });
  return { entries, names, lacking, conflicts };
}

/**
 * Where the replay of a source begins, if not where the query began to read it. A table would lack the
 * rows that have not changed since then, so only an entry that names its source can cut that short.
 */
export function replayStart(
  { entries }: RebuildScope,
  plan: Plan,
  source: string,
): string | undefined {
  const own = entries.find((entry) => sameName(targetOf(entry), source));
  const ofStep = entries.find((entry) => entry.from && findNamed(plan.spec.steps, targetOf(entry)));
  return own?.from ?? (isTable(plan, source) ? undefined : ofStep?.from);
}

export function isTable({ spec }: Plan, source: string): boolean {
  return findNamed(spec.sources, source)?.primaryKey !== undefined;
}

function whyInvalid(
  { spec }: Plan,
  entry: MigrationSpec,
  entries: readonly MigrationSpec[],
): string | undefined {
  const { from } = entry;
  const name = targetOf(entry);
  const isStep = entry.source === undefined && findNamed(spec.steps, name) !== undefined;
  if (name.includes('#')) return 'names one operator, but only a whole step can be rebuilt';
  if (!isStep && !findNamed(spec.sources, name))
    return `names it, but there is no such ${entry.source ? 'source' : 'step'}`;
  if (from === undefined) return undefined;
  const first = entries.find((each) => each.from && findNamed(spec.steps, targetOf(each)));
  return isStep && first?.from !== from
    ? `has another from than ${first?.id}, and the steps of one change are replayed together`
    : undefined;
}

function targetOf({ step, source }: MigrationSpec): string {
  return step ?? source ?? '';
}

function tablesOf({ nodes }: Plan): Upsert[] {
  return nodes.filter((node) => node.kind === 'upsert');
}

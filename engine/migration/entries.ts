// Which of a spec's `migrations` are still to be applied.
import { createHash } from 'node:crypto';
import type { MigrationSpec } from '../../crds/migration.ts';
import type { CommitRecord } from '../checkpoint/commit-record.ts';
import { type Conflict, invalidEntry } from './refusal.ts';

export type Applied = CommitRecord['migrations'];

export function asApplied(entries: readonly MigrationSpec[]): Applied {
  return entries.map((entry) => ({ id: entry.id, digest: digestOf(entry) }));
}

export function pendingAmong(entries: readonly MigrationSpec[], applied: Applied): MigrationSpec[] {
  return entries.filter((entry) => !applied.some(({ id }) => id === entry.id));
}

/** Refuses an applied entry that was then edited, since skipping it would ignore what it now asks for. */
export function reusedIds(entries: readonly MigrationSpec[], applied: Applied): Conflict[] {
  const cause =
    'was applied with other content. Put that back, or give the entry a new id to apply it as well';
  return entries
    .filter((entry) =>
      applied.some(({ id, digest }) => id === entry.id && digest !== digestOf(entry)),
    )
    .map(({ id, ...fix }) => ({ ...invalidEntry({ id, ...fix }, cause), fix }));
}

/** The API server sorts the keys of a map, so their order does not count. */
function digestOf(entry: MigrationSpec): string {
  const { step, source, renamedFrom, set, keep, reset, discard, rebuild, from } = entry;
  const assignments = Object.entries(set ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const lists = [keep?.toSorted(), reset?.toSorted()];
  const replay = rebuild ? [rebuild, from] : [];
  const content = JSON.stringify([
    step,
    source,
    renamedFrom,
    assignments,
    lists,
    discard,
    ...replay,
  ]);
  return createHash('sha256').update(content).digest('hex').slice(0, 16);
}

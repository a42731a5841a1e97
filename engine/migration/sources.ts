// What becomes of sources' offsets. They go by the source's name.
import type { MigrationSpec } from '../../crds/migration.ts';
import type { SourceSpec } from '../../crds/source.ts';
import type { Plan } from '../plan/plan.ts';
import { findNamed, foldName, sameName } from '../sql/columns.ts';
import { isAmong, type Names } from './operator-migration.ts';
import { type Conflict, invalidEntry } from './refusal.ts';

export interface SourceChange {
  readonly name: string;
  readonly outcome: 'kept' | 'new' | 'discarded' | 'dropped';
}

export function changeSources(
  stored: Plan,
  next: Plan,
  pending: readonly MigrationSpec[],
  rebuilt: Names,
): { sources: SourceChange[]; conflicts: Conflict[] } {
  const [before, after] = [specsOf(stored), specsOf(next)];
  const isDiscarded = (name: string): boolean =>
    pending.some(({ source }) => source !== undefined && sameName(source, name));

  const unknown = pending
    .filter(({ source }) => source !== undefined && !findNamed([...before, ...after], source))
    .map((entry) => invalidEntry(entry, 'names it, but there is no such source'));
  const unfit = before.flatMap((old): Conflict[] => {
    const successor = findNamed(after, old.name);
    const cause = !isDiscarded(old.name) && whyUnfit(old, successor);
    // A replay reads the same records into the new table, as long as the offsets still mean something.
    const canReplay = successor !== undefined && kindOf(successor) === kindOf(old);
    if (!cause || (canReplay && isAmong(rebuilt, old.name))) return [];
    return [{ place: `source ${old.name}`, cause, fix: { source: old.name, discard: true } }];
  });

  const sources = [
    ...after.map(({ name }): SourceChange => {
      if (!findNamed(before, name)) return { name, outcome: 'new' };
      return { name, outcome: isDiscarded(name) ? 'discarded' : 'kept' };
    }),
    ...before
      .filter(({ name }) => !findNamed(after, name))
      .map(({ name }): SourceChange => ({ name, outcome: 'dropped' })),
  ];
  return { sources, conflicts: [...unknown, ...unfit] };
}

/** Why a source's offsets and rows cannot go to the one that has its name now, if they cannot. */
export function whyUnfit(old: SourceSpec, next: SourceSpec | undefined): string | undefined {
  if (!next)
    return 'it is gone, and its offsets would be lost. Under another name, its input is read again';
  if (kindOf(next) !== kindOf(old))
    return `it was a ${kindOf(old)} source, and its offsets mean nothing to a ${kindOf(next)} source`;
  const [before, after] = [old, next].map(({ primaryKey = [] }) =>
    JSON.stringify(primaryKey.map(foldName).sort()),
  );
  if (before === after && old.envelope === next.envelope) return undefined;
  return `its ${before === after ? 'envelope' : 'primaryKey'} changes, so the records that were read would now give other rows. Discard it to read them again`;
}

function specsOf({ sources }: Plan): SourceSpec[] {
  return sources.map(({ spec }) => spec);
}

function kindOf(spec: SourceSpec): string | undefined {
  return (['file', 'redis', 'kafka', 'rate'] as const).find((kind) => spec[kind]);
}

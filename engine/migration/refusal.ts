// Why a change is refused, and the `migrations` that would let it through.
import type { MigrationSpec } from '../../crds/migration.ts';
import { WeirError } from '../errors.ts';

export type SuggestedEntry = Omit<MigrationSpec, 'id'>;

/** One reason to refuse a change. */
export interface Conflict {
  /** Such as `step totals`. */
  readonly place: string;
  readonly cause: string;
  /** The entry to add. */
  readonly fix?: SuggestedEntry | undefined;
  /** What a `fix` with `set`, `keep` or `reset` does to the results, as a clause. */
  readonly effect?: string | undefined;
  /** The entry to add instead of `fix`, where a replay gives the state that is lacking. */
  readonly rebuild?: SuggestedEntry | undefined;
  /** The `discard` to add instead, if fixes keep leading to further conflicts. */
  readonly lastResort?: SuggestedEntry;
  /** The id of the entry to take out. */
  readonly invalidId?: string;
}

const MAX_ID_LENGTH = 100;

export function changeRefused(message: string, cause?: unknown): WeirError {
  return new WeirError('invalid', 'ChangeRefused', message, { cause });
}

export function invalidEntry({ id, step, source }: MigrationSpec, cause: string): Conflict {
  const place = source ? `source ${source}` : `step ${step}`;
  return { place, cause: `migration ${id} ${cause}`, invalidId: id };
}

/** A whole list of entries under which the change is accepted, to replace the one in the spec. */
export interface Suggestion {
  readonly entries: readonly MigrationSpec[];
  /** What its new entries do to the results, as clauses. */
  readonly effects: readonly string[];
}

export function refusal(
  conflicts: readonly Conflict[],
  { entries, effects }: Suggestion,
  withRebuild: readonly MigrationSpec[] | undefined,
): WeirError {
  const causes = new Set(conflicts.map(({ place, cause }) => `${place}: ${cause}.`));
  const effect = effects.join('; ');
  const advice = withRebuild
    ? [
        "Put one of these lists in place of the spec's migrations.",
        'The first replays the input so far, and gives the results of a fresh run:',
        ...listed(withRebuild),
        `The second replays nothing${effect && `, and then ${effect}`}:`,
      ]
    : [`Put this list in place of the spec's migrations${effect && `. Then ${effect}`}:`];
  const heading = 'the change is refused, and the stored state is untouched.';
  return changeRefused([heading, ...causes, ...advice, ...listed(entries)].join('\n'));
}

function listed(entries: readonly MigrationSpec[]): string[] {
  if (entries.length === 0) return ['migrations: []'];
  return ['migrations:', ...entries.map((entry) => `  - ${asYaml(entry)}`)];
}

/** The entries less the invalid ones, followed by the fixes. `taken` are the ids already applied. */
export function amended(
  entries: readonly MigrationSpec[],
  conflicts: readonly Conflict[],
  taken: readonly string[],
): MigrationSpec[] {
  const result = entries.filter(({ id }) => !conflicts.some(({ invalidId }) => invalidId === id));
  const ids = new Set([...taken, ...entries.map(({ id }) => id)]);
  for (const fix of combined(conflicts.flatMap((conflict) => conflict.fix ?? []))) {
    const verb =
      (fix.rebuild && 'rebuild') ??
      (fix.discard && 'discard') ??
      (fix.renamedFrom ? 'rename' : 'change');
    const base = `${verb}-${fix.step ?? fix.source}`.replace('#', '-').slice(0, MAX_ID_LENGTH);
    let id = base;
    for (let number = 2; ids.has(id); number++) id = `${base}-${number}`;
    ids.add(id);
    result.push({ id, ...fix });
  }
  return result;
}

/** Makes one entry of those for the same target, so that each `set` in it sees the stored values. */
function combined(fixes: readonly SuggestedEntry[]): SuggestedEntry[] {
  const byPlace = new Map<string, SuggestedEntry>();
  for (const fix of fixes) {
    const place = JSON.stringify([fix.step, fix.source, fix.renamedFrom, fix.rebuild]);
    const known = byPlace.get(place);
    if (known?.discard) continue;
    byPlace.set(place, !known || fix.discard ? fix : joined(known, fix));
  }
  return [...byPlace.values()];
}

function joined(a: SuggestedEntry, b: SuggestedEntry): SuggestedEntry {
  const both = (verb: 'keep' | 'reset'): string[] | undefined =>
    (a[verb] ?? b[verb]) && [...new Set([...(a[verb] ?? []), ...(b[verb] ?? [])])];
  const set = (a.set ?? b.set) && { ...a.set, ...b.set };
  return { ...a, ...b, set, keep: both('keep'), reset: both('reset') };
}

/** In flow style, with quotes wherever some version of YAML might not see a string. */
function asYaml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(asYaml).join(', ')}]`;
  if (typeof value === 'object' && value !== null) {
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    return `{${fields.map(([name, field]) => `${asYaml(name)}: ${asYaml(field)}`).join(', ')}}`;
  }
  const isPlain =
    typeof value === 'string' &&
    /^[a-z_][\w.-]*$/i.test(value) &&
    !/^(y|n|yes|no|on|off|true|false|null)$/i.test(value);
  return isPlain ? value : JSON.stringify(value);
}

// Why a change is refused, and the `migrations` that would let it through.
import type { MigrationSpec } from '../../crds/migration.ts';
import { WeirError } from '../errors.ts';

export type Remedy = Omit<MigrationSpec, 'id'>;

export interface Objection {
  /** Such as `step totals`. */
  readonly place: string;
  readonly cause: string;
  /** The entry to add. */
  readonly remedy?: Remedy | undefined;
  /** The id of the entry to take out. */
  readonly faulty?: string | undefined;
}

const MAX_ID_LENGTH = 100;

export function changeRefused(message: string, cause?: unknown): WeirError {
  return new WeirError('invalid', 'ChangeRefused', message, { cause });
}

/** `entries` is the whole list as it should be, so that it can replace the one in the spec. */
export function refusal(
  objections: readonly Objection[],
  entries: readonly MigrationSpec[],
): WeirError {
  const causes = new Set(objections.map(({ place, cause }) => `${place}: ${cause}.`));
  return changeRefused(
    [
      'the change is refused, and the stored state is untouched.',
      ...causes,
      'These entries, in place of any in the spec, would let it through:',
      entries.length > 0 ? 'migrations:' : 'migrations: []',
      ...entries.map((entry) => `  - ${asYaml(entry)}`),
    ].join('\n'),
  );
}

/** The entries less the faulty ones, and then one for each remedy. `taken` are ids of the past. */
export function amended(
  entries: readonly MigrationSpec[],
  objections: readonly Objection[],
  taken: readonly string[],
): MigrationSpec[] {
  const result = entries.filter(({ id }) => !objections.some(({ faulty }) => faulty === id));
  const ids = new Set([...taken, ...entries.map(({ id }) => id)]);
  for (const remedy of combined(objections.flatMap((objection) => objection.remedy ?? []))) {
    const verb = remedy.discard ? 'discard' : remedy.renamedFrom ? 'rename' : 'change';
    const base = `${verb}-${remedy.step ?? remedy.source}`.slice(0, MAX_ID_LENGTH);
    let id = base;
    for (let number = 2; ids.has(id); number++) id = `${base}-${number}`;
    ids.add(id);
    result.push({ id, ...remedy });
  }
  return result;
}

/** One for each step or source. A step's sets go together, so that each sees the stored values. */
function combined(remedies: readonly Remedy[]): Remedy[] {
  const byPlace = new Map<string, Remedy>();
  for (const remedy of remedies) {
    const place = JSON.stringify([remedy.step, remedy.source]);
    const known = byPlace.get(place);
    if (known?.discard) continue;
    byPlace.set(place, !known || remedy.discard ? remedy : joined(known, remedy));
  }
  return [...byPlace.values()];
}

function joined(a: Remedy, b: Remedy): Remedy {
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

// Works out the lists of entries that a refusal prints: one that rebuilds, and one that replays nothing.
// Each is amended until no conflict is left under it, so both are known to be accepted.
import type { MigrationSpec } from '../../crds/migration.ts';
import { WeirError } from '../errors.ts';
import { ownerOf } from '../plan/owners.ts';
import type { Plan } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import type { Applied } from './entries.ts';
import { amended, type Conflict, refusal, type SuggestedEntry } from './refusal.ts';

/** A suggested entry can bring the next conflict to light: a rename, say, and then a new key. */
const MAX_ROUNDS = 8;

interface RefusedChange {
  readonly plan: Plan;
  readonly applied: Applied;
  /** Those under the spec's own entries. */
  readonly conflicts: readonly Conflict[];
  conflictsUnder(entries: readonly MigrationSpec[]): Promise<Conflict[]>;
}

interface Resolution {
  readonly entries: readonly MigrationSpec[];
  /** The conflicts of every round, each with the fix that was taken. */
  readonly met: readonly Conflict[];
  readonly isAccepted: boolean;
}

export async function refusalWithFixes(change: RefusedChange): Promise<WeirError> {
  const { plan } = change;
  const { entries, met } = await resolve(change, (conflicts, round) =>
    conflicts.map((each) => ({
      ...each,
      fix: (round > MAX_ROUNDS / 2 && each.lastResort) || each.fix,
    })),
  );
  const withRebuild = met.some(({ rebuild }) => rebuild) ? await rebuilding(change) : undefined;
  return refusal(met, { entries, effects: effectsOf(plan, met) }, withRebuild);
}

/** `choose` gives the conflicts to fix in a round, each with its fix. */
async function resolve(
  { plan, applied, conflicts: first, conflictsUnder }: RefusedChange,
  choose: (conflicts: readonly Conflict[], round: number) => Conflict[],
): Promise<Resolution> {
  const taken = applied.map(({ id }) => id);
  const met: Conflict[] = [];
  let [entries, conflicts] = [plan.spec.migrations, first];
  for (let round = 0; round <= MAX_ROUNDS && conflicts.length > 0; round++) {
    const chosen = choose(conflicts, round);
    met.push(...chosen);
    entries = amended(entries, chosen, taken);
    conflicts = await conflictsUnder(entries);
  }
  return { entries, met, isAccepted: conflicts.length === 0 };
}

/** Undefined if no list with a rebuild is accepted. */
async function rebuilding(change: RefusedChange): Promise<readonly MigrationSpec[] | undefined> {
  // Renames and discards go first, since they decide which conflicts are left. A rebuild covers all
  // that follows its step, so only the earliest steps get an entry.
  const choose = (conflicts: readonly Conflict[]): Conflict[] => {
    const others = conflicts.filter(({ rebuild }) => !rebuild);
    if (others.length > 0) return others;
    const targets = conflicts.map(({ rebuild }) => targetOf(rebuild));
    return conflicts
      .filter(({ rebuild }) => !follows(change.plan, targetOf(rebuild), targets))
      .map((each) => ({ ...each, fix: each.rebuild }));
  };
  try {
    const { entries, met, isAccepted } = await resolve(change, choose);
    return isAccepted && met.some(({ rebuild }) => rebuild) ? entries : undefined;
  } catch (error) {
    if (error instanceof WeirError && error.reason === 'ChangeRefused') return undefined;
    throw error;
  }
}

/** Whether a step reads any of these steps or sources, itself or through earlier steps. */
function follows({ steps }: Plan, step: string, names: readonly string[]): boolean {
  const read = new Set(findNamed(steps, step)?.reads);
  for (const name of read) for (const each of findNamed(steps, name)?.reads ?? []) read.add(each);
  return [...read].some((name) => names.some((each) => sameName(each, name)));
}

function targetOf(entry: SuggestedEntry | undefined): string {
  return entry?.step ?? entry?.source ?? '';
}

/** What the fixes do to the results. A discard makes the other fixes of its step moot. */
function effectsOf(plan: Plan, conflicts: readonly Conflict[]): string[] {
  const discarded = conflicts.flatMap(({ fix }) => (fix?.discard ? targetOf(fix) : []));
  const effects = conflicts.flatMap(({ fix, effect }) => {
    const target = targetOf(fix);
    if (fix?.discard) return discardEffect(plan, fix);
    return discarded.includes(target) || discarded.includes(ownerOf(target)) ? [] : (effect ?? []);
  });
  return [...new Set(effects)];
}

function discardEffect({ spec }: Plan, { step, source = '' }: SuggestedEntry): string | string[] {
  if (step !== undefined) return `${step} loses what it has stored`;
  return findNamed(spec.sources, source) ? `${source} is read again from its startFrom` : [];
}

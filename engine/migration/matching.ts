// Decides which operator of the new Plan takes over each stored operator's state. State goes by the
// step's name, which entries may rename. Within a step, operators of one kind are paired, the most
// similar first, and in order where they are equally similar. One that could be rebuilt is also found
// by its identity, in any step.
import type { MigrationSpec } from '../../crds/migration.ts';
import { isChanging, isOperation, type Plan, type StatefulOperation } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import { spellingOf } from './identity.ts';
import { isAmong, type MigrationContext } from './operator-migration.ts';
import { type Conflict, invalidEntry } from './refusal.ts';
import { whyUnfit } from './sources.ts';
import {
  isRebuildable,
  operatorsOf,
  referenceOf,
  stepOperators,
  type StoredOperator,
} from './stored-operators.ts';
import { upstreamOf } from './upstream.ts';

export interface OperatorMatch {
  readonly next: StatefulOperation;
  /** Undefined when it starts empty. */
  readonly old: StoredOperator | undefined;
  /** The entries that may set, keep or reset its columns. */
  readonly entries: readonly MigrationSpec[];
}

export interface Matching {
  readonly stored: readonly StoredOperator[];
  /** One for each stateful operator of the new Plan's steps. */
  readonly matches: readonly OperatorMatch[];
  readonly conflicts: readonly Conflict[];
}

export function matchOperators(
  context: MigrationContext,
  pending: readonly MigrationSpec[],
): Matching {
  const { stored: old, plan } = context;
  const { stored, conflicts } = renameAndDiscard(old, plan, pending);
  for (const each of stored)
    if (isAmong(context.rebuilt, each.names[0])) each.discardedWith = 'step';
  const pairs = pairUp(context, stored);
  const operators = stepOperators(plan);
  const operatorsNamed = (name: string): StatefulOperation[] => {
    const named = operators.filter((node) => isNamed(node, name));
    if (named.length > 0) return named;
    return operators.filter((node) => pairs.get(node)?.names.some((each) => sameName(each, name)));
  };

  const entries = pending.filter(({ set, keep, reset }) => set ?? keep ?? reset);
  for (const entry of entries) {
    const { step = '' } = entry;
    const isDiscarded = stored.some((each) => each.discardedWith && sameName(each.names[0], step));
    if (operatorsNamed(step).length > 0 || isDiscarded) continue;
    const lack = findNamed(plan.steps, step) ? 'it keeps no state' : noSuch(step);
    conflicts.push(invalidEntry(entry, `names it, but ${lack}`));
  }
  const matches = operators.map((next) => ({
    next,
    old: pairs.get(next)?.discardedWith ? undefined : pairs.get(next),
    entries: entries.filter(({ step = '' }) => operatorsNamed(step).includes(next)),
  }));
  return { stored, matches, conflicts };
}

/** Equal for operators that can take over each other's state. */
export function familyOf(node: StatefulOperation): string {
  if (isRebuildable(node)) return `rebuildable ${node.kind}`;
  // These all store the rows of their append-only inputs.
  return ['incrementalJoin', 'materialize'].includes(node.kind) ? 'recompute' : node.kind;
}

function isNamed(node: StatefulOperation, name: string): boolean {
  return sameName(node.step, name) || sameName(referenceOf(node), name);
}

function noSuch(name: string): string {
  return `there is no such ${name.includes('#') ? 'operator' : 'step'}`;
}

function renameAndDiscard(
  old: Plan,
  plan: Plan,
  pending: readonly MigrationSpec[],
): { stored: StoredOperator[]; conflicts: Conflict[] } {
  const stored = stepOperators(old).map((node): StoredOperator => ({ node, names: [node.step] }));
  // A source's table goes with its offsets, and `changeSources` asks for the entry that drops both.
  for (const each of stored.filter(({ node }) => node.kind === 'upsert')) {
    const [before, after] = [old, plan].map(({ spec }) => findNamed(spec.sources, each.node.step));
    const isDiscarded = pending.some(({ source = '' }) => sameName(source, each.node.step));
    if (isDiscarded || (before && whyUnfit(before, after))) each.discardedWith = 'step';
  }
  // Two steps that swap names share one for a moment. A name then means the step renamed less often.
  const storedStep = (name: string): StoredOperator[] => {
    const named = stored.filter((each) => !each.discardedWith && sameName(each.names[0], name));
    const [first] = named.toSorted((a, b) => a.names.length - b.names.length);
    return named.filter(({ node }) => node.step === first?.node.step);
  };
  const conflicts: Conflict[] = [];
  for (const entry of pending) {
    const { step, renamedFrom, discard } = entry;
    if (step === undefined) continue;
    const reject = (cause: string): void => void conflicts.push(invalidEntry(entry, cause));
    const source = findNamed(old.spec.sources, renamedFrom ?? step.replace(/#.*/, ''));
    if (source && (renamedFrom || discard) && !findNamed(plan.steps, source.name))
      reject(
        `names the source ${source.name} as a step. Write source: ${source.name} to discard it`,
      );
    else if (renamedFrom) {
      const renamed = storedStep(renamedFrom);
      if (step.includes('#')) reject('names one operator, but only a whole step can be renamed');
      else if (renamed.length === 0 && !findNamed(old.steps, renamedFrom))
        reject(`renames ${renamedFrom}, but the stored query has no such step`);
      else for (const each of renamed) each.names = [step, ...each.names];
    } else if (discard) {
      const [whole, one] = [
        storedStep(step),
        stored.find(({ node }) => sameName(referenceOf(node), step)),
      ];
      for (const each of whole) each.discardedWith = 'step';
      if (one) one.discardedWith ??= 'operator';
      else if (whole.length === 0 && !findNamed([...old.steps, ...plan.steps], step))
        reject(`names it, but ${noSuch(step)}`);
    }
  }
  return { stored, conflicts };
}

/**
 * An operator that is discarded by itself is paired too. Otherwise the operator that should start
 * empty could take the state of another one that was removed.
 */
function pairUp(
  { stored: old, plan, identities }: MigrationContext,
  stored: readonly StoredOperator[],
): Map<StatefulOperation, StoredOperator> {
  const isIdentical = ({ node }: StoredOperator, next: StatefulOperation): boolean =>
    isChanging(node) && identities.stored.get(node.name) === identities.plan.get(next.name);
  const identical = stored
    .filter(({ node, discardedWith }) => isRebuildable(node) && discardedWith !== 'step')
    .flatMap((each) =>
      stepOperators(plan)
        .filter((next) => isIdentical(each, next))
        .map((next) => ({ each, next, moves: Number(!sameName(each.names[0], next.step)) })),
    )
    .sort((a, b) => a.moves - b.moves);
  const candidates = stored
    .filter(({ discardedWith }) => discardedWith !== 'step')
    .flatMap((each) =>
      operatorsOf(plan, each.names[0])
        .filter((next) => familyOf(next) === familyOf(each.node))
        .map((next) => {
          const score =
            Number(isIdentical(each, next)) +
            similarity(traitsOf(old, each.node), traitsOf(plan, next));
          return { each, next, score };
        }),
    )
    // A step that is renamed onto another's name chooses before the one that had the name.
    .sort((a, b) => b.each.names.length - a.each.names.length || b.score - a.score);
  const pairs = new Map<StatefulOperation, StoredOperator>();
  for (const { each, next } of [...identical, ...candidates])
    if (!pairs.has(next) && ![...pairs.values()].includes(each)) pairs.set(next, each);
  return pairs;
}

/** What tells operators of one kind apart: their sources, what they store, and the SQL before them. */
function traitsOf(plan: Plan, node: StatefulOperation): Set<string>[] {
  const { sources, nodes } = upstreamOf(plan, node.name);
  const keys = node.inputs.flatMap((input) => input.keys);
  const stores = [
    ...[...keys, ...(node.kind === 'aggregate' ? node.measures : [])].flatMap((key) => [
      spellingOf(key),
      `AS ${key.label}`,
    ]),
    ...(node.kind === 'join' ? node.inputs.map(({ alias }) => alias) : []),
    node.summary.operation,
  ];
  // The planner numbers its relations, and any edit of the step shifts those numbers.
  const sql = nodes.map((each) =>
    isOperation(each) ? each.kind : each.sql.replace(/"[^"]*#\d+"/g, ''),
  );
  return [new Set(sources), new Set(stores), new Set(sql)];
}

/** The mean Jaccard index of the traits: from 0, for nothing in common, to 1. */
function similarity(a: readonly Set<string>[], b: readonly Set<string>[]): number {
  const indexes = a.map((own, index) => {
    const other = [...(b[index] ?? [])];
    return other.filter((each) => own.has(each)).length / (new Set([...own, ...other]).size || 1);
  });
  return indexes.reduce((sum, each) => sum + each) / indexes.length;
}

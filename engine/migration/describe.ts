// A Change in words, for `weir plan`.
import type { Plan } from '../plan/plan.ts';
import { sameName } from '../sql/columns.ts';
import type { Change } from './change.ts';
import type { SourceChange } from './sources.ts';
import type { StepChange } from './step.ts';

const OFFSETS: Record<SourceChange['outcome'], string> = {
  kept: 'offsets kept',
  new: 'new, and starts at startFrom',
  discarded: 'offsets discarded, and starts again at startFrom',
  dropped: 'removed, and its offsets dropped',
};

export function describeChange(plan: Plan, change: Change): string {
  const stateOf = (name: string): StepChange | undefined =>
    change.steps.find(({ node }) => sameName(node.step, name));
  const isDiscarded = (name: string): boolean =>
    change.discarded.some((each) => sameName(each, name));
  const restarted = (name: string): boolean =>
    stateOf(name) !== undefined && !stateOf(name)?.stored;
  const ids = change.applies.map(({ id }) => id).join(', ');
  return [
    ...change.sources.map(({ name, outcome }) => `source ${name}: ${OFFSETS[outcome]}`),
    ...plan.steps.flatMap(({ name }) => {
      const step = stateOf(name);
      if (!step) return `step ${name}: keeps no state`;
      return [
        `step ${name}: ${outcomeOf(step, isDiscarded(name))}`,
        ...step.notes.map((note) => `  - ${note}`),
      ];
    }),
    ...change.discarded
      .filter((name) => !restarted(name))
      .map((name) => `step ${name}: its stored state is dropped`),
    ...(ids ? [`migrations to apply: ${ids}`] : []),
  ].join('\n');
}

function outcomeOf({ node, stored, rewrite }: StepChange, isDiscarded: boolean): string {
  if (!stored)
    return isDiscarded ? 'its stored state is dropped, and it starts empty' : 'starts empty';
  const origin = sameName(stored.step, node.step) ? '' : `, from ${stored.step}`;
  if (!rewrite) return `state kept${origin}`;
  return `state ${rewrite.some(({ merge }) => merge) ? 'merged' : 'kept and rewritten'}${origin}`;
}

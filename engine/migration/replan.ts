// Plans a Plan's spec again, with this release's planner and with no I/O.
import { WeirError } from '../errors.ts';
import { type Compiled, compileWithTrees } from '../plan/compile.ts';
import type { Plan } from '../plan/plan.ts';

/** Undefined if this release refuses the spec. Its state must still open, for a spec that mends it. */
export async function replan({ spec, sources, tables }: Plan): Promise<Compiled | undefined> {
  const inputs = [...sources, ...tables];
  return compileWithTrees(spec, {
    inferColumns: async ({ name }) => inputs.find((each) => each.spec.name === name)?.columns ?? [],
    checkSource: () => undefined,
    checkSink: () => undefined,
  }).catch((error: unknown) => {
    if (error instanceof WeirError && error.kind === 'invalid') return undefined;
    throw error;
  });
}

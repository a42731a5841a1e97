// What a new Plan would do to the state that an old one has stored.
import { WeirError } from '../errors.ts';
import { isStateful, type Operation, type Plan } from '../plan/plan.ts';

export interface Change {
  /** The steps whose state carries over. */
  readonly kept: readonly string[];
}

export function planChange(stored: Plan | undefined, next: Plan): Change {
  const operations = next.nodes.filter(isStateful);
  const kept = (stored?.nodes.filter(isStateful) ?? []).map((old) => {
    const successor = operations.find(({ step }) => step === old.step);
    if (successor && layoutOf(successor) === layoutOf(old)) return old.step;
    throw new WeirError(
      'invalid',
      'ChangeRefused',
      `step ${old.step} was ${successor ? 'changed' : 'removed'}, and its stored state would not fit. Put it back, or use a new checkpoint`,
    );
  });
  return { kept };
}

function layoutOf(node: Operation): string {
  const ignored = ['name', 'relation', 'stage', 'watermark', 'summary', 'label'];
  return JSON.stringify(node, (key, value: unknown) => (ignored.includes(key) ? undefined : value));
}

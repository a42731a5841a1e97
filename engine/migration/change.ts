// What a new Plan would do to the state that an old one has stored.
import { version as duckdbVersion } from '@duckdb/node-api';
import type { Manifest } from '../checkpoint/manifest.ts';
import { WeirError } from '../errors.ts';
import { isStateful, type Operation, type Plan } from '../plan/plan.ts';

export interface Change {
  /** The steps whose state carries over. */
  readonly kept: readonly string[];
  /** Whether any stored state or offset is rewritten, renamed or dropped. */
  readonly changesState: boolean;
}

/** `head` is the manifest that holds `stored`. */
export async function planChange(
  stored: Plan | undefined,
  next: Plan,
  head?: Manifest,
): Promise<Change> {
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
  const hashedBy = head?.plan?.duckdbVersion ?? duckdbVersion();
  return { kept, changesState: hashedBy !== duckdbVersion() };
}

function layoutOf(node: Operation): string {
  const ignored = ['name', 'relation', 'stage', 'watermark', 'summary', 'label'];
  return JSON.stringify(node, (key, value: unknown) => (ignored.includes(key) ? undefined : value));
}

// Before a change touches state, asks each new or edited sink whether its destination can take rows by its key.
import { isDeepStrictEqual } from 'node:util';
import { keyByOf } from '../../../../crds/sink.ts';
import { openSink } from '../../../connectors/sinks.ts';
import { WeirError } from '../../../errors.ts';
import { changeRefused } from '../../../migration/refusal.ts';
import type { Plan } from '../../../plan/plan.ts';
import { connectorContext } from '../../environment.ts';
import { untilAborted } from '../../wakeup.ts';
import type { DriverContext } from '../context.ts';

/** Batches wait meanwhile. */
const LIMIT_MS = 5000;

/** A destination that does not answer is let through, since output can wait for it. */
export async function checkDestinations(
  { environment, signal }: DriverContext,
  stored: Plan,
  { spec: query, sinks }: Plan,
): Promise<void> {
  for (const { name, columns } of sinks) {
    const [old, spec] = [stored.spec, query].map((each) =>
      each.sinks.find((sink) => sink.name === name),
    );
    if (!spec || !keyByOf(spec) || isDeepStrictEqual(old, spec)) continue;
    const sink = await openSink(name, spec, connectorContext(environment, query));
    const limit = AbortSignal.any([signal, AbortSignal.timeout(LIMIT_MS)]);
    const cause = await untilAborted(Promise.resolve(sink.whyUnfit?.(columns)), limit)
      .catch((error: unknown) => {
        if (!limit.aborted && !(error instanceof WeirError)) throw error;
      })
      .finally(() => sink.close());
    if (cause) throw changeRefused(`sink ${name}: the change is refused, since ${cause}`);
  }
}

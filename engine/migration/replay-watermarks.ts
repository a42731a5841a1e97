// Where the watermarks of the new Plan's replay end. As a rule, that is at the live ones: a kept
// operator's copy has then emitted just what that one has, and a rebuilt one has closed the same
// windows, so that an append-only sink neither misses one nor gets it again.
import { isDeepStrictEqual } from 'node:util';
import { CLOCK, isStateful, type Plan, type StatefulOperation } from '../plan/plan.ts';
import { findNamed, sameName } from '../sql/columns.ts';
import type { OperatorChange } from './operator-change.ts';
import type { MigrationContext } from './operator-migration.ts';
import type { ReplayedSource } from './rebuild.ts';
import { type ReplayWatermarks, versionOf } from './replay.ts';
import { upstreamOf } from './upstream.ts';

interface Rebuilt {
  readonly affected: ReadonlySet<string>;
  readonly operators: readonly OperatorChange[];
  readonly sources: readonly ReplayedSource[];
}

export function replayWatermarks(
  { stored, plan, identities }: MigrationContext,
  replay: Plan,
  { affected, operators, sources }: Rebuilt,
): ReplayWatermarks {
  const origins = [
    ...replay.sources.map(({ spec }) => spec),
    ...replay.nodes.filter((node) => node.kind === 'transform'),
  ].flatMap(({ name, watermark }) => (watermark ? name : []));
  const restarting = replay.spec.sources.filter(({ name }) => !findNamed(sources, name));
  const held = origins.filter((origin) =>
    upstreamOf(replay, origin).sources.some((name) => findNamed(restarting, name)),
  );
  const redefined = origins.filter(
    (origin) =>
      affected.has(origin) &&
      versionOf(stored, identities.stored, origin) !== versionOf(plan, identities.plan, origin),
  );
  const follows = liveCounterparts(stored, replay, operators, [CLOCK, ...held, ...redefined]);
  return { follows, held, redefined };
}

/**
 * A copy follows the kept operator, and any other a stored one whose watermark has the same terms.
 * `apart` has the origins that may not end where the live ones are.
 */
function liveCounterparts(
  stored: Plan,
  replay: Plan,
  changes: readonly OperatorChange[],
  apart: readonly string[],
): Map<string, string> {
  const follows = new Map<string, string>();
  const operators = replay.nodes.filter(isStateful);
  const liveOrigin = (origin: string): string | undefined => {
    const node = operators.find(({ id }) => id === origin);
    if (!node) return apart.includes(origin) ? undefined : origin;
    // New code may hold its output's watermark further back than the old code did.
    return ['process', 'reassemble'].includes(node.kind) ? undefined : follows.get(origin);
  };
  const counterpartOf = (node: StatefulOperation): StatefulOperation | undefined => {
    const terms = node.watermark.map((term) => ({ ...term, origin: liveOrigin(term.origin) }));
    const alike = stored.nodes
      .filter(isStateful)
      .filter(({ watermark }) => isDeepStrictEqual(watermark, terms));
    return alike.find(({ id }) => sameName(id, node.id)) ?? alike[0];
  };
  for (const node of operators) {
    const kept = changes.find((change) => change.node.id === node.id)?.stored;
    const live = kept ?? counterpartOf(node);
    if (live) follows.set(node.id, live.id);
  }
  return follows;
}

// The places where a query's watermarks start: the sources and steps that declare `watermark`.
import type { WatermarkSpec } from '../../crds/source.ts';
import { upstreamOf } from '../migration/upstream.ts';
import { CLOCK, isStateful, type Plan } from '../plan/plan.ts';
import { findNamed } from '../sql/columns.ts';

export interface WatermarkGenerator {
  /** The relation whose event times it follows. Watermark terms and the commit record use this name. */
  readonly origin: string;
  /** The source or step, as users know it. */
  readonly declaredOn: string;
  readonly spec: WatermarkSpec;
  /** The stage in which the relation gets its rows. */
  readonly stage: number;
  /** The sources that those rows come from. */
  readonly sources: readonly string[];
}

export function generatorsOf(plan: Plan): WatermarkGenerator[] {
  const specs = plan.sources.map(({ spec }) => spec);
  const ofSources = specs.flatMap(({ name, watermark: spec }) =>
    spec ? [{ origin: name, declaredOn: name, spec, stage: 0, sources: [name] }] : [],
  );
  const ofSteps = plan.nodes.flatMap((node) => {
    if (node.kind !== 'transform' || !node.watermark) return [];
    const { name: origin, step: declaredOn, watermark: spec, stage } = node;
    const sources = upstreamOf(plan, origin).sources.flatMap(
      (name) => findNamed(specs, name)?.name ?? [],
    );
    return [{ origin, declaredOn, spec, stage, sources }];
  });
  return [...ofSources, ...ofSteps];
}

/** Whether it has windows by `now()` to close. The commit record then has a watermark named `CLOCK`. */
export function followsClock({ nodes }: Plan): boolean {
  return nodes
    .filter(isStateful)
    .some(({ watermark }) => watermark.some(({ origin }) => origin === CLOCK));
}

/** What the commit record has a watermark for, each with the sources that it follows. */
export function watermarkOrigins(plan: Plan): Pick<WatermarkGenerator, 'origin' | 'sources'>[] {
  const clock = { origin: CLOCK, sources: plan.sources.map(({ spec }) => spec.name) };
  return [...generatorsOf(plan), ...(followsClock(plan) ? [clock] : [])];
}

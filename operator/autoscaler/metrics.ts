import { Counter, Gauge, type Registry } from 'prom-client';
import type { AutoscalingStatus } from '../../crds/autoscaling.ts';
import type { Query } from '../query.ts';

export class ScalingMetrics {
  readonly #statuses = new Map<string, AutoscalingStatus>();
  readonly #decisions: Counter;

  constructor(registry: Registry) {
    this.#decisions = new Counter({
      name: 'weir_operator_scaling_decisions_total',
      help: "The autoscaler's changes of size or of reason, by the new reason.",
      labelNames: ['reason'],
      registers: [registry],
    });
    for (const reason of ['ScaledUp', 'ScaledDown']) this.#decisions.inc({ reason }, 0);
    const wanted: Gauge = new Gauge({
      name: 'weir_operator_wanted_executors',
      help: 'How many executors the autoscaler wants, and why.',
      labelNames: ['namespace', 'query', 'reason'],
      registers: [registry],
      collect: () => {
        wanted.reset();
        for (const [key, { executors, reason }] of this.#statuses) {
          wanted.labels(...key.split('/'), reason).set(executors);
        }
      },
    });
  }

  /** Undefined when the query is gone, or does not autoscale. */
  setStatus(key: string, status: AutoscalingStatus | undefined): void {
    if (status) this.#statuses.set(key, status);
    else this.#statuses.delete(key);
  }

  noteDecision(
    { status: { autoscaling: before } }: Query,
    after: AutoscalingStatus | undefined,
  ): void {
    if (!after || (after.reason === before?.reason && after.executors === before.executors)) return;
    this.#decisions.inc({ reason: after.reason });
  }
}

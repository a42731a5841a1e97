import type { Plan } from '../plan/plan.ts';
import type { Progress } from './progress.ts';

/** Hears what this process does while it drives. */
export interface Observer {
  onPlan?(plan: Plan): void;
  onBatch?(progress: Progress): void;
  onRefused?(sink: string, rows: number): void;
  onTermEnded?(): void;
}

export function allOf(observers: readonly (Observer | undefined)[]): Required<Observer> {
  return {
    onPlan: (plan) => observers.forEach((each) => each?.onPlan?.(plan)),
    onBatch: (progress) => observers.forEach((each) => each?.onBatch?.(progress)),
    onRefused: (sink, rows) => observers.forEach((each) => each?.onRefused?.(sink, rows)),
    onTermEnded: () => observers.forEach((each) => each?.onTermEnded?.()),
  };
}

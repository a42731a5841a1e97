// A preview in words.
import type { SinkMode } from '../../engine/plan/plan.ts';
import { formatRows } from '../output.ts';
import type { Comparison } from './compare.ts';

export interface SinkPreview {
  readonly name: string;
  readonly mode: SinkMode;
  /** Undefined if it is sent nothing. */
  readonly comparison: Comparison | undefined;
  readonly notes: readonly string[];
}

export function describeSink({ name, mode, comparison, notes }: SinkPreview): string {
  if (!comparison)
    return `sink ${name}: ${mode === 'append' ? 'gets nothing again' : 'no row would change'}\n`;
  const { counts, samples } = comparison;
  const figures = Object.entries(counts).map(([kind, n]) => `${n.toLocaleString('en')} ${kind}`);
  const summary = samples.length === 0 ? 'no row would change' : figures.join(', ');
  const tables = samples.map(({ columns, rows }) =>
    formatRows([['', ...columns], ...rows.map(({ kind, cells }) => [`  ${kind}`, ...cells])]),
  );
  return [`sink ${name}: ${summary}\n`, ...tables, ...notes.map((note) => `  - ${note}\n`)].join(
    '',
  );
}

export function counted(count: number, noun: string): string {
  return `${Math.round(count).toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

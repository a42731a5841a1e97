// The refusal of a rebuild whose input is no longer all there.
import type { WeirError } from '../errors.ts';
import type { ReplayedSource } from './rebuild.ts';
import { changeRefused } from './refusal.ts';

/** `message` names the source and what is gone. `sinceMs` is where the rest of its input begins. */
export function historyRefusal(
  { message, sinceMs }: { message: string; sinceMs: number | undefined },
  { name, isTable, lacking }: ReplayedSource,
): WeirError {
  const from = sinceMs === undefined ? undefined : `from: "${new Date(sinceMs).toISOString()}"`;
  const lines = [
    'the change is refused, since its rebuild needs input that is gone. The stored state is untouched.',
    `${message}.`,
    'If that input can be put back, do so and apply the change again.',
  ];
  if (lacking) {
    const set = lacking.map((column) => `${JSON.stringify(column)}: "NULL"`).join(', ');
    lines.push(
      `The source is read again because its table has not stored ${lacking.join(', ')}. ` +
        'This entry leaves that null in each row until its next update:',
      `  - {id: without-history, step: ${name}, set: {${set}}}`,
    );
  } else if (from && isTable) {
    lines.push(
      'This entry rebuilds its table from what is left, which loses each row that has not changed since:',
      `  - {id: from-what-is-left, source: ${name}, rebuild: true, ${from}}`,
    );
  } else if (from)
    lines.push(`To rebuild from what is left, and leave all before it out, give the entry ${from}`);
  return changeRefused(lines.join('\n'));
}

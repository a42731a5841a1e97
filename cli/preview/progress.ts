// What a preview is doing, as one line at the foot of a terminal. Elsewhere it shows nothing.
import { formatDuration } from '../../crds/duration.ts';
import type { Report } from '../../engine/checkpoint/control.ts';
import { counted } from './report.ts';

/** The empty text clears the line. */
export function showProgress(text: string): void {
  const { stderr } = process;
  if (stderr.isTTY) stderr.write(`\r\u001b[K${text.slice(0, (stderr.columns || 80) - 1)}`);
}

export function showChange({ rebuild }: Report): void {
  if (!rebuild) return showProgress('applying the change');
  const { percent, rowsRead, secondsLeft } = rebuild;
  const left = secondsLeft ? `, about ${formatDuration(secondsLeft * 1000)} left` : '';
  showProgress(`rebuilding: ${percent}%, ${counted(rowsRead, 'row')} replayed${left}`);
}

// The progress of a rebuild.
import { html } from './dom.js';
import { amount, duration, rows } from './format.js';

/** @import { Child } from './dom.js' */
/** @import { DriverView } from '../view.ts' */

/**
 * @param {DriverView} driving
 * @returns {Child[]}
 */
export function rebuildProgress({ rebuild, state }) {
  if (!rebuild) return [];
  const { of, percent, rowsRead, rowsLeft, secondsLeft } = rebuild;
  const isPaused = state !== 'running';
  const timeLeft = secondsLeft && !isPaused ? `, about ${duration(secondsLeft * 1000)} left` : '';
  const next = isPaused
    ? 'It goes on when the query runs again.'
    : 'Until the switch, the rest of this page is about the old version.';
  return [
    html('h2', {}, `Rebuilding ${of.join(', ')}`),
    html('progress', { max: 100, value: percent, 'aria-label': 'Progress of the rebuild' }),
    html(
      'p',
      {},
      html('strong', {}, `${percent}%${timeLeft}.`),
      ` ${rows(rowsRead)} replayed, and about ${amount(rowsLeft)} to go. ${next}`,
    ),
  ];
}

// Asks the executor how the query is, every second, and shows it.
import { mountCharts } from './charts.js';
import { byId, html, show } from './dom.js';
import { graph } from './graph.js';
import { batches, errors, executors } from './lists.js';
import { badge, figures, health, notice, notices } from './summary.js';

/** @import { View } from '../view.ts' */

const REFRESH_EVERY_MS = 1000;
const ANSWER_LIMIT_MS = 10_000;

const drawCharts = mountCharts(byId('charts'));

for (;;) {
  if (!document.hidden) await ask().then(render, renderSilence);
  await new Promise((resolve) => setTimeout(resolve, REFRESH_EVERY_MS));
}

/** @returns {Promise<View>} */
async function ask() {
  const response = await fetch('status.json', { signal: AbortSignal.timeout(ANSWER_LIMIT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

/** @param {View} view */
function render(view) {
  const { namespace, query, driving } = view;
  document.title = `${query} · Weir`;
  show('name', html('span', {}, `${namespace} / `), query);
  show('health', health(view));
  show('notices', ...notices(view));
  byId('driving').hidden = !driving;
  if (!driving) return;
  show('figures', ...figures(driving));
  drawCharts(driving.samples);
  show('graph', graph(driving.graph));
  show('batches', batches(driving));
  show('executors', executors(driving));
  show('errors', errors(driving));
}

function renderSilence() {
  show('health', badge('plain', 'No answer'));
  show(
    'notices',
    notice(
      'warn',
      'The executor does not answer.',
      'It may have ended. These are its last figures.',
    ),
  );
}

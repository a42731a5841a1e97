// Shows each view that the executor sends: one a second, and a last one as it exits.
import { mountCharts } from './charts.js';
import { byId, html, show } from './dom.js';
import { figures } from './figures.js';
import { mountGraph } from './graph.js';
import { badge, health, notice, notices } from './health.js';
import { batches, errors, executors, operators, timeSpent } from './lists.js';
import { rebuildProgress } from './rebuild.js';

/** @import { View } from '../view.ts' */

const SILENCE_LIMIT_MS = 10_000;

const drawCharts = mountCharts(byId('charts'));
const drawGraph = mountGraph(byId('graph'));

let hasEnded = false;
let silence = setTimeout(renderSilence, SILENCE_LIMIT_MS);

// It connects again by itself, so the page goes on with the next run on this port.
const feed = new EventSource('events');
feed.addEventListener('error', renderSilence);
feed.addEventListener('message', ({ data }) => {
  clearTimeout(silence);
  silence = setTimeout(renderSilence, SILENCE_LIMIT_MS);
  render(JSON.parse(data));
});

/** @param {View} view */
function render(view) {
  const { namespace, query, driving } = view;
  hasEnded = view.isLast === true;
  document.title = `${query} · Weir`;
  show('name', html('span', {}, `${namespace} / `), query);
  show('health', health(view));
  show('notices', ...notices(view));
  byId('driving').hidden = !driving;
  if (!driving) return;
  byId('rebuild').hidden = !driving.rebuild;
  show('rebuild', ...rebuildProgress(driving));
  show('steps', driving.rebuild ? 'Steps of the old version' : 'Steps');
  show('figures', ...figures(driving));
  drawCharts(driving.samples);
  drawGraph(driving.graph);
  show('operators', operators(driving));
  show('batches', batches(driving));
  show('spent', timeSpent(driving));
  show('executors', executors(driving));
  show('errors', errors(driving));
}

function renderSilence() {
  if (hasEnded) return;
  const cause = 'It may have been killed, or the port-forward closed. These are its last figures.';
  show('health', badge('plain', 'No answer'));
  show('notices', notice('warn', 'The executor does not answer.', cause));
}

// The top of the page: how the query is, what is wrong, and its main figures.
import { html } from './dom.js';
import { amount, bytes, duration, NONE, rate, rows } from './format.js';

/** @import { Driving, View } from '../view.ts' */
/** @typedef {'good' | 'warn' | 'bad' | 'plain'} Tone */

/** A batch that is due for this long is worth a word, even with no error. */
const LONG_PENDING_MS = 10_000;

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => html('span', { class: `badge ${tone}` }, text);

/** @type {(tone: Tone, title: string, ...text: (Node | string)[]) => HTMLElement} */
export const notice = (tone, title, ...text) =>
  html('p', { class: `notice ${tone}` }, html('strong', {}, title), ' ', ...text);

/** @param {View} view */
export function health({ driving }) {
  if (!driving) return badge('plain', 'Not the driver');
  const { state, problem, keepingUp } = driving;
  if (state === 'completed') return badge('plain', 'Completed');
  if (state === 'stopped') return badge('plain', 'Stopped');
  if (problem) return badge('bad', 'Failing');
  if (state === 'stopping') return badge('warn', 'Stopping');
  if (keepingUp === undefined) return badge('plain', 'Starting');
  return keepingUp ? badge('good', 'Keeping up') : badge('warn', 'Behind');
}

/** @param {View} view */
export function notices({ driving, driverPod, namespace, query }) {
  if (!driving && !driverPod)
    return [
      notice(
        'plain',
        'No driver is known.',
        'The query is starting, or its checkpoint cannot be reached.',
      ),
    ];
  if (!driving) {
    const command = html('code', {}, `weir status ${query} -n ${namespace} --open`);
    return [
      notice('plain', `Pod ${driverPod} drives this query.`, 'Only it has the figures: ', command),
    ];
  }
  const { problem, refusal, stopReason, pendingMs, advice } = driving;
  return [
    problem && notice('bad', `${problem.reason}:`, problem.message),
    refusal && notice('warn', 'The latest spec was refused:', refusal.message),
    stopReason !== undefined && notice('plain', 'Reason for the stop:', stopReason),
    !problem &&
      pendingMs > LONG_PENDING_MS &&
      notice('warn', 'No commit', `for ${duration(pendingMs)}, though a batch is due.`),
    ...advice.map((message) => notice('plain', 'Advice:', `${message}.`)),
  ];
}

/** @param {Driving} driving */
export function figures({ samples, graph, backlogRows, watermark, nowMs, stateBytes, stateRows }) {
  const busy = samples.findLast(({ processingMs }) => processingMs !== undefined);
  const share = busy?.intervalMs && Math.round((100 * (busy.processingMs ?? 0)) / busy.intervalMs);
  const waiting = graph.reduce(
    (sum, { role, heldRows = 0 }) => sum + (role === 'sink' ? heldRows : 0),
    0,
  );
  const lag = watermark?.time && `${duration(nowMs - Date.parse(watermark.time))} ago`;
  return [
    figure(
      'Batch time',
      duration(busy?.processingMs),
      busy?.intervalMs ? `${share}% of the ${duration(busy.intervalMs)} interval` : NONE,
    ),
    figure(
      'Input rows',
      rate(samples.at(-1)?.inputRate),
      `processed at ${rate(busy?.processingRate)}`,
    ),
    figure('Backlog', rows(backlogRows), `${amount(waiting)} waiting for sinks`),
    figure(
      'Watermark',
      lag ?? NONE,
      watermark ? `held by ${watermark.heldBy}` : 'none',
      watermark?.time,
    ),
    figure('State', bytes(stateBytes), rows(stateRows)),
  ];
}

/** @type {(label: string, value: string, note: string, title?: string) => HTMLElement} */
const figure = (label, value, note, title) =>
  html(
    'div',
    title ? { title } : {},
    html('dt', {}, label),
    html('dd', { class: 'value' }, value),
    html('dd', {}, note),
  );

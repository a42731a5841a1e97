// The top of the page: how the query is, and what is wrong.
import { html } from './dom.js';
import { dropped, duration, timeOfDay } from './format.js';

/** @import { Child } from './dom.js' */
/** @import { DriverView, DropView, View } from '../view.ts' */
/** @typedef {'good' | 'warn' | 'bad' | 'plain'} Tone */

/** A batch that is due for this long gets a notice, even with no error. */
const LONG_PENDING_MS = 10_000;
const MAX_DROP_NOTICES = 3;

/** @type {(tone: Tone, text: string) => HTMLElement} */
export const badge = (tone, text) => html('span', { class: `badge ${tone}` }, text);

/** @type {(tone: Tone, title: string, ...text: (Node | string)[]) => HTMLElement} */
export const notice = (tone, title, ...text) =>
  html('p', { class: `notice ${tone}` }, html('strong', {}, title), ' ', ...text);

/** @param {View} view */
export function health({ driving, failure, isLast }) {
  if (failure) return badge('bad', isLast ? 'Failed' : 'Failing');
  if (driving?.state === 'completed') return badge('plain', 'Completed');
  if (driving?.state === 'stopped') return badge('plain', 'Stopped');
  if (isLast) return badge('plain', 'Executor left');
  if (!driving) return badge('plain', 'Not the driver');
  const { state, problems, refusal, graph, missingInput, scanning, keepingUp, drops } = driving;
  if (problems.length > 0) return badge('bad', 'Failing');
  if (refusal && graph.length === 0) return badge('bad', 'Refused');
  if (state === 'stopping') return badge('warn', 'Stopping');
  if (missingInput) return badge('warn', 'Input missing');
  if (driving.rebuild) return badge('plain', 'Rebuilding');
  if (driving.nextRun) return badge('plain', 'Scheduled');
  if (scanning !== undefined) return badge('warn', 'Scanning a backlog');
  if (keepingUp === false) return badge('warn', 'Behind');
  if (drops.some(({ isRecent }) => isRecent)) return badge('warn', 'Dropping rows');
  return keepingUp ? badge('good', 'Keeping up') : badge('plain', 'Starting');
}

/**
 * @param {View} view
 * @returns {Child[]}
 */
export function notices(view) {
  const { driving, driverPod, failure, isLast } = view;
  if (isLast) return [ending(view), ...(driving ? dropNotices(driving) : [])];
  if (driving) return whileDriving(driving);
  if (failure) return [notice('bad', `${failure.reason}:`, failure.message)];
  return [
    driverPod
      ? notice(
          'plain',
          `Pod ${driverPod} drives this query.`,
          'Only it has the figures: ',
          openCommand(view),
        )
      : notice(
          'plain',
          'No driver is known.',
          'The query is starting, or its checkpoint cannot be reached.',
        ),
  ];
}

/** @param {View} view */
function ending(view) {
  const { driving, failure } = view;
  if (failure)
    return notice('bad', `The run ended with an error. ${failure.reason}:`, failure.message);
  if (driving?.state !== 'completed' && driving?.state !== 'stopped')
    return notice(
      'plain',
      'This executor has left.',
      'If the query goes on in another pod: ',
      openCommand(view),
    );
  const { state, stopReason, nowMs } = driving;
  const what = state === 'completed' ? 'read all its input' : `stopped (${stopReason})`;
  return notice(
    'plain',
    `The query ${what} at ${timeOfDay(nowMs)}.`,
    'These are its last figures.',
  );
}

/** @param {DriverView} driving */
function whileDriving(driving) {
  const { problems, refusal, missingInput = [], stopReason, scanning, scanMs, pendingMs } = driving;
  const scan = `Batches wait while it is read for its event times, so that the watermark passes no unread row. That has taken ${duration(scanMs)} since the last batch.`;
  return [
    ...problems.map(({ reason, message }) => notice('bad', `${reason}:`, message)),
    refusal && notice('warn', 'The latest spec was refused:', refusal.message),
    ...missingInput.map(({ source, message }) =>
      notice('warn', `Source ${source} has no input:`, `${message}.`),
    ),
    ...dropNotices(driving),
    driving.nextRun !== undefined && notice('plain', 'The next run is at', driving.nextRun),
    stopReason !== undefined && notice('plain', 'Reason for the stop:', stopReason),
    scanning !== undefined && notice('plain', `Scanning the backlog of ${scanning}.`, scan),
    problems.length === 0 &&
      pendingMs > LONG_PENDING_MS &&
      notice('warn', 'No commit', `for ${duration(pendingMs)}, though a batch is due.`),
    ...driving.advice.map((message) => notice('plain', 'Advice:', `${message}.`)),
  ];
}

/** @param {DriverView} driving */
function dropNotices({ drops }) {
  // Some late rows are usual, and must not push the others out.
  const recent = drops
    .filter(({ isRecent }) => isRecent)
    .sort((a, b) => Number(a.kind === 'late') - Number(b.kind === 'late'))
    .slice(0, MAX_DROP_NOTICES);
  return recent.map((drop) => notice('warn', `${dropped(drop)}.`, latestCause(drop)));
}

/** @param {DropView} drop */
function latestCause({ examples }) {
  const { position, error } = examples.at(-1) ?? {};
  return `The latest${position ? `, at ${position}` : ''}: ${error}`;
}

/** @param {View} view */
function openCommand({ namespace, query }) {
  return html('code', {}, `weir status ${query} -n ${namespace} --open`);
}

import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from '../../operator/queue.ts';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], now: 0 }));
afterEach(() => vi.useRealTimers());

function queueOf(work) {
  const runs = [];
  const timed = (key) => (runs.push([key, Date.now()]), work(key));
  const queue = new WorkQueue(timed, () => {});
  queue.start(2);
  return { queue, timesOf: (key) => runs.filter(([k]) => k === key).map(([, atMs]) => atMs) };
}

test('a key that is added again and again while it runs runs once more, afterwards', async () => {
  const { queue, timesOf } = queueOf(() => new Promise((resolve) => setTimeout(resolve, 100)));
  for (let i = 0; i < 5; i++) {
    queue.add('a');
    await vi.advanceTimersByTimeAsync(10);
  }
  await vi.advanceTimersByTimeAsync(1000);
  expect(timesOf('a')).toEqual([0, 100]);
});

test('a key that fails backs off up to a limit, and holds up no other', async () => {
  const { queue, timesOf } = queueOf(async (key) => {
    if (key === 'bad') throw new Error('bad');
    return key === 'hung' ? new Promise(() => {}) : 1000;
  });
  for (const key of ['hung', 'bad', 'good']) queue.add(key);
  await vi.advanceTimersByTimeAsync(200_000);
  const gaps = timesOf('bad').map((atMs, i, times) => atMs - (times[i - 1] ?? 0));
  expect(gaps[1]).toBeLessThanOrEqual(200);
  expect(gaps.at(-1)).toBeGreaterThan(20_000);
  expect(Math.max(...gaps)).toBeLessThanOrEqual(30_000);
  expect(timesOf('good')).toHaveLength(201);
});

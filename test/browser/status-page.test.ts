import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  apply,
  clicksSpec,
  editedClicks,
  monitor,
  startPod,
  startUntilSwitch,
} from '../engine/monitoring/monitored.ts';
import { at, fileSource, specOf, TestQuery } from '../support/query.ts';
import { startRedis } from '../support/redis.ts';
import { launchChromium } from './chromium.ts';
import { openPage, runWithPage } from './page.ts';

let browser, redis;
beforeAll(async () => {
  [browser, redis] = await Promise.all([launchChromium(), startRedis()]);
});
afterAll(() => Promise.all([browser?.close(), redis?.stop()]));

const open = (url) => openPage(browser, url);

async function runningClicks() {
  const query = new TestQuery(clicksSpec(), { redisUrl: redis.url });
  query.add('clicks', [{ page: 'a', ts: at(0) }]);
  await apply(query, '1');
  return { query, pod: await startPod(query, 'views-executor-1') };
}

test('weir run serves a page that follows the query, and says that it has stopped', async () => {
  const query = new TestQuery(clicksSpec());
  query.add('clicks', [{ page: 'a', ts: at(0) }, { page: 'b', ts: at(1) }, { ts: 'never' }]);
  const { child, done, url } = await runWithPage(query);
  const { page, complaints, text } = await open(url);

  await text('#batches tbody td').toMatch(/^0\|[\d:]+\|0 ms\|[\d.]+ m?s\|3\|1\|2\|0$/);
  await text('h1').toBe('default / page-views');
  await text('#health').toBe('Dropping rows');
  await text('#graph .name').toBe('clicks|views|out');
  await text('#graph .step').toContain('2 in state');
  await text('#graph .step .costs').toBe('incremental');
  await text('#operators td').toMatch(/^step views\|windowed aggregate\|incremental\|.*closes it$/);
  await text('#figures').toContain('held by source clicks');
  await text('#executors td').toMatch(/driver\|2\|/);
  expect(await page.locator('#graph path').count()).toBe(2);

  query.add('clicks', [{ page: 'c', ts: at(2) }]);
  await text('#batches td:first-child').toBe('1|0');
  await text('#graph .step').toContain('3 in state');
  await text('#charts .u-series:has-text("Batch") .u-value').toMatch(/^[\d.]+ m?s$/);
  expect(complaints).toEqual([]);

  child.kill('SIGINT');
  await done;
  await text('#health').toBe('Stopped');
  await text('#notices').toContain('The query stopped (Interrupted) at');
  await text('#batches td:first-child').toBe('1|0');
});

test('a page left open tells an error from a kill, run after run', async () => {
  const steps = [{ name: 'parsed', sql: 'SELECT text::INTEGER AS n FROM a' }];
  const query = new TestQuery(
    specOf([fileSource('a', 'text VARCHAR')], steps, 'append', { trigger: {} }),
  );
  query.add('a', [{ text: '1' }]);
  const first = await runWithPage(query);
  const { page, text } = await open(first.url);
  await text('#batches td:first-child').toBe('0');
  await text('#health').toBe('Keeping up');

  query.add('a', [{ text: 'one' }]);
  expect(await first.done).toMatchObject({ code: 1 });
  await page.waitForEvent('requestfailed');
  await text('#health').toBe('Failed');
  await text('#notices').toMatch(/ended with an error. RowFailed: step parsed: .*'one'/);
  await text('#errors').toContain('RowFailed');
  await text('#graph .bad .name').toBe('parsed');

  query.spec.steps[0].onError = 'skip';
  const second = await runWithPage(query, first.port);
  await text('#health').toBe('Dropping rows');
  second.child.kill('SIGKILL');
  await text('#health').toBe('No answer');
});

test('a pod that leaves says so, and one that cannot drive says why', async () => {
  const { query, pod } = await runningClicks();
  const { text } = await open(pod.url);
  await text('#batches td:first-child').toBe('0');
  await pod.leave();
  await pod.close();
  await text('#health').toBe('Executor left');
  await text('#notices').toContain('weir status page-views -n shop --open');

  const client = new Redis(redis.url);
  onTestFinished(async () => {
    await client.config('SET', 'maxmemory-policy', 'noeviction', 'maxmemory', '0');
    client.disconnect();
  });
  await client.config('SET', 'maxmemory-policy', 'allkeys-lru', 'maxmemory', '1gb');
  const next = await open((await startPod(query, 'views-executor-2')).url);
  await next.text('#health').toBe('Failing');
  await next.text('#notices').toContain('StoreMayEvict');
});

test('markup in a record shows as text in the error that quotes it', async () => {
  const markup = '<img src=x><b>bold</b>';
  const query = new TestQuery(
    specOf([fileSource('a', 'n INTEGER')], [], 'append', { trigger: {} }),
    { redisUrl: redis.url },
  );
  query.add('a', [{ n: markup }]);
  await apply(query, '1');
  const { page, complaints, text } = await open((await startPod(query, 'pod')).url);

  await text('#notices').toContain(markup);
  await text('#errors').toContain(markup);
  await text('#health').toBe('Failing');
  expect(await page.locator('main img, #notices img, b').count()).toBe(0);
  expect(complaints).toEqual([]);
  await expect(page.evaluate(() => (document.body.innerHTML = '<b></b>'))).rejects.toThrow(
    'TrustedHTML',
  );
});

test('an executor that does not drive names the pod that does, until it takes over', async () => {
  const { query, pod } = await runningClicks();
  await expect.poll(pod.series).toMatchObject({ batch_processing_seconds_count: 1 });
  const { page, text } = await open((await startPod(query, 'views-executor-2')).url);
  await text('#notices').toContain('Pod views-executor-1 drives this query.');
  expect(await page.locator('main').isVisible()).toBe(false);

  await pod.leave();
  await text('#graph .step').toContain('1 in state');
  await text('#notices').not.toContain('drives');
  expect(await page.locator('main').isVisible()).toBe(true);
});

test('text stands out and charts are redrawn in each theme, and a phone needs no sideways scroll', async () => {
  const { query, pod } = await runningClicks();
  query.add('clicks', [{ ts: 'never '.repeat(100) }]);
  const { page, text } = await open(pod.url);
  await text('#batches td:first-child').toBe('1|0');
  for (const [colorScheme, blue] of [
    ['dark', '98,164,255'],
    ['light', '26,98,214'],
  ]) {
    await page.emulateMedia({ colorScheme });
    await expect.poll(() => page.evaluate(coloursOfFirstChart)).toContain(blue);
    // What WCAG asks of text, at level AA.
    expect(await page.evaluate(lowestContrast)).toBeGreaterThanOrEqual(4.5);
  }
  await page.setViewportSize({ width: 380, height: 800 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
});

function coloursOfFirstChart() {
  const canvas = document.querySelector('canvas');
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  const colours = new Set();
  for (let index = 0; index < data.length; index += 4) {
    if (data[index + 3] === 255) colours.add(data.subarray(index, index + 3).join());
  }
  return [...colours];
}

function lowestContrast() {
  const pen = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const contrasts = [...document.body.querySelectorAll('*')]
    .filter(({ childNodes }) => [...childNodes].some((node) => node.data?.trim()))
    .filter((element) => element.checkVisibility())
    .map((element) => {
      const style = getComputedStyle(element);
      const ink = element instanceof SVGElement ? style.fill : style.color;
      const ratio = luminance([ink]) / luminance(behind(element));
      return Math.max(ratio, 1 / ratio);
    });
  return contrasts.length > 20 ? Math.min(...contrasts) : 0;
}

test("a rebuild's progress is shown above the old version, until the switch", async () => {
  const { observer, url } = await monitor();
  const { release } = startUntilSwitch(await editedClicks(), observer);
  const { page, complaints, text } = await open(`${url}/`);
  await text('#rebuild').toContain('Rebuilding views100%. 3 rows replayed');
  await text('#health').toBe('Rebuilding');
  await text('#steps').toBe('Steps of the old version');

  release();
  await text('#steps').toBe('Steps');
  expect(await page.locator('#rebuild').isVisible()).toBe(false);
  expect(complaints).toEqual([]);
});

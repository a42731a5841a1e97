// What the report, the metrics and the command line say of a rebuild.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { CheckpointClient } from '../../../cli/manage/checkpoint-client.ts';
import { StatusLine } from '../../../cli/status-line.ts';
import { readReport } from '../../../engine/checkpoint/control.ts';
import { allOf } from '../../../engine/monitoring/observer.ts';
import { REBUILD } from '../../operator/simulation.ts';
import { startRedis } from '../../support/redis.ts';
import { apply, editedClicks, monitor, startPod, startUntilSwitch } from './monitored.ts';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

function statusLine(isTTY: boolean) {
  const written = [];
  return { written, line: new StatusLine({ isTTY, write: (text) => written.push(text) }) };
}

test('a rebuild is shown until its switch has committed, and no longer', async () => {
  const query = await editedClicks({ redisUrl: redis.url });
  const { observer, series } = await monitor();
  const { line, written } = statusLine(true);
  const status = () => new CheckpointClient({ checkpoint: redis.url }).status(query.name);
  const { held, release } = startUntilSwitch(query, allOf([observer, line]));

  await held;
  expect(await series()).toMatchObject({
    rebuilding: 1,
    rebuild_replayed_rows: 3,
    rebuild_remaining_rows: 0,
    rebuild_remaining_seconds: 0,
  });
  expect(written.at(-1)).toBe('\r\u001b[Krebuilding views: 100%');
  await expect.poll(status).toMatchObject({ phase: 'Upgrading', rebuild: { percent: 100 } });

  release();
  await expect.poll(status).toMatchObject({ phase: 'Running', rebuild: undefined });
  expect(await series()).toMatchObject({ rebuilding: 0 });
  expect(await series()).not.toHaveProperty('rebuild_replayed_rows');
  expect(written.at(-1)).not.toContain('rebuilding');
});

test('a driver that takes over reports the rebuild without a break', async () => {
  const query = await editedClicks({ redisUrl: redis.url });
  const report = () => query.withCheckpoint(readReport);
  const first = query.start({ observer: { onRebuild: () => void first.stop() } });
  await first.done;
  expect((await report()).rebuild).toMatchObject({ of: ['views'] });

  await apply(query, 'resumed');
  const migrationsAtEnd = [];
  let status;
  const observer = {
    onDriverStarted: (read) => (status = read),
    onRebuild: (rebuild) => rebuild ?? migrationsAtEnd.push(status().report.storedPlan.migrations),
  };
  await startPod(query, 'pod', { observer });
  await expect.poll(report).toSatisfy((each) => each.revision === 'resumed' && !each.rebuild);
  expect(migrationsAtEnd).toMatchObject([[{ id: 'again' }]]);
});

test('without a terminal, weir run logs the progress twice a minute, and where it has stopped', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const { line, written } = statusLine(false);
  for (let percent = 0; percent < 70; percent++) {
    line.onRebuild({ ...REBUILD, percent, secondsLeft: 7210 });
    vi.advanceTimersByTime(1000);
  }
  line.finish({ state: 'stopped', rebuild: REBUILD });
  expect(written).toEqual([
    'weir: rebuilding totals: 30%, 2h left\n',
    'weir: rebuilding totals: 60%, 2h left\n',
    expect.stringMatching(/^weir: stopped/),
    'weir: the rebuild of totals is at 25%, and goes on at the next run\n',
  ]);
});

import { expect, test } from 'vitest';
import { autoscaling } from '../../../crds/autoscaling.ts';
import { adviseOn } from '../../../engine/monitoring/advice.ts';
import { Plant } from '../../operator/autoscaler/simulation/plant.ts';

const trigger = { processingTime: '10s' };

/** The advice after five minutes of a simulated query whose executors do 10,000 rows a second. */
function adviceFor(executors: number, rowsPerSecond: number, model = {}, bounds?: object) {
  const plant = new Plant(executors, 1, { noise: 0, trigger, ...model });
  while (plant.second < 300) plant.advance(rowsPerSecond);
  const settings = {
    trigger: plant.model.trigger,
    autoscaling: bounds && autoscaling.parse(bounds),
  };
  return adviseOn(plant.meter.load, settings).map(({ message }) => message);
}

test.for([
  [
    2,
    19_000,
    {},
    'Use 3 executors to be 70% busy: 19,000 rows/s arrive, and 19,400 rows/s get through with 2',
  ],
  [8, 10_000, {}, '2 of the 8 executors would do: at 10,000 rows/s, a batch takes 1.6s'],
  [
    4,
    12_000,
    { hotShare: 0.9 },
    'One of 4 executors does 90% of the work, which points to a hot key',
  ],
  [2, 6000, { sinkRowsPerSecond: 5000 }, 'A sink is slow: a batch takes'],
  [
    1,
    3000,
    { maxRowsPerTrigger: 17_000 },
    'batches take only 2s of 10s. Raise maxRowsPerTrigger or maxFilesPerTrigger up to 5.0 times',
  ],
  [1, 0, { backlogRows: 12e6 }, 'Use 4 executors to clear the backlog in 5m'],
])(
  '%d executors at %d rows/s with %j get one piece of advice',
  ([executors, rate, model, advice]) => {
    expect(adviceFor(executors, rate, model)).toEqual([expect.stringContaining(advice)]);
  },
);

test('the advised number of executors, or the advised interval, leaves nothing to advise', () => {
  const slow = { overheadSeconds: 5 };
  expect(adviceFor(1, 5900, slow)).toEqual([
    expect.stringContaining('Use 2 executors'),
    expect.stringContaining('Lengthen the interval from 10s to 17s'),
  ]);
  expect(adviceFor(2, 5900, slow)).toEqual([]);
  expect(adviceFor(1, 5900, { ...slow, trigger: { processingTime: '17s' } })).toEqual([]);
});

test('with autoscaling, only its bounds are advised on', () => {
  expect(adviceFor(2, 19_000, {}, { maxExecutors: 8 })).toEqual([]);
  expect(adviceFor(8, 10_000, {}, { maxExecutors: 8 })).toEqual([]);
  expect(adviceFor(2, 19_000, {}, { maxExecutors: 2 })[0]).toContain('Raise maxExecutors to 3');
  expect(adviceFor(8, 10_000, {}, { minExecutors: 8, maxExecutors: 8 })[0]).toContain(
    'minExecutors could be 2',
  );
});

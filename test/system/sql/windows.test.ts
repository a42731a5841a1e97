// Windows with offsets, and of months, against one query over all rows. That query takes each window's
// bounds from a list that JavaScript works out, so it shares no arithmetic with the engine.
import { expect, onTestFinished, test } from 'vitest';
import { Database } from '../../../engine/sql/database.ts';
import { at, fileSource, sorted, specOf, TestQuery } from '../../support/query.ts';
import { seeded } from '../../support/random.ts';
import { jsonLines } from '../../support/weir.ts';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const SCHEMA = 'id INTEGER, k INTEGER, ts TIMESTAMP';

/** For each zone, when its clocks change in 2025. */
const CHANGES = {
  UTC: ['2025-03-01T00:00Z', '2025-11-01T00:00Z'],
  'America/New_York': ['2025-03-09T07:00Z', '2025-11-02T06:00Z'],
  'America/Havana': ['2025-03-09T05:00Z', '2025-11-02T05:00Z'],
  'Australia/Lord_Howe': ['2025-04-05T15:00Z', '2025-10-04T15:30Z'],
};

/** The first instant at which a zone's clocks show a time, or where they would have, had they not skipped it. */
function instantsIn(timeZone) {
  const format = new Intl.DateTimeFormat('sv', {
    timeZone,
    dateStyle: 'short',
    timeStyle: 'medium',
  });
  const offsetAt = (ms) => Date.parse(`${format.format(ms)}Z`) - ms;
  return (local) => {
    const candidates = [-DAY, DAY].map((shift) => local - offsetAt(local + shift));
    return candidates.find((ms) => ms + offsetAt(ms) === local) ?? candidates[0];
  };
}

/** A window's call, and the start and end of its windows near some times. */
function randomWindow({ below, pick }, unit, timeZone) {
  const slide = pick({ MONTH: [1, 1, 3, 12], DAY: [1, 1, 2, 7], HOUR: [6, 9] }[unit]);
  const size = pick([slide, slide, slide + 1, 2 * slide]) + (unit === 'HOUR' ? 1 : 0);
  const months = unit === 'MONTH' ? below(9) - 4 : 0;
  // 01:30, 02:15 and 02:30 are times that one of the zones skips or repeats.
  const minutes = pick([0, 1, 8, -3]) * 1440 + pick([0, 30, 90, 105, 135, 150, -360]);
  const instantOf = unit === 'HOUR' ? (ms) => ms : instantsIn(timeZone);
  const length = { MONTH: 30.44 * DAY, DAY, HOUR }[unit];
  const bound = (index) =>
    instantOf(
      (unit === 'MONTH' ? Date.UTC(1970, index + months) : index * length) + minutes * MINUTE,
    );
  const boundsNear = (times) => {
    const slides = times.map((ms) => Math.floor((ms - minutes * MINUTE) / length / slide));
    const near = new Set(
      slides.flatMap((each) => Array.from({ length: 15 }, (_, n) => each - 8 + n)),
    );
    return [...near].map((each) => [bound(each * slide), bound(each * slide + size)]);
  };
  const lengths = [...new Set([slide, size])].map((count) => `INTERVAL ${count} ${unit}`);
  const call = (stream, time) =>
    `${slide === size ? 'tumble' : 'hop'}(${stream}, ${time}, ${lengths}, INTERVAL '${months} months ${minutes} minutes')`;
  return { call, boundsNear };
}

function stepsOver(inner, outer) {
  return {
    counts: `SELECT window_start, window_end, window_time, k, count(*) AS n FROM ${inner('t', 'ts')} GROUP BY ALL`,
    top: 'SELECT window_start, k FROM counts QUALIFY rank() OVER (PARTITION BY window_start ORDER BY n DESC) = 1',
    following: `SELECT a.window_start, a.k, b.n FROM counts a LEFT JOIN counts b
      ON a.k = b.k AND a.window_end = b.window_start`,
    nested: `SELECT window_start, window_end, count(*) AS n FROM ${outer('following', 'window_start')} GROUP BY ALL`,
  };
}

const comparable = (rows) =>
  sorted(
    JSON.parse(JSON.stringify(rows), (_key, value) =>
      typeof value === 'string' ? Date.parse(value) : value,
    ),
  );

const ZONES = Object.keys(CHANGES);
const SEEDS = Number(process.env.WINDOW_SEEDS ?? 4);

test.for(
  Array.from({ length: SEEDS }, (_, seed) => [ZONES[seed % 4], seed % 3 ? 'DAY' : 'MONTH', seed]),
)('in %s, windows of a %s give what one query gives (seed %d)', async ([timeZone, unit, seed]) => {
  const random = seeded(seed * 7919 + 1);
  const inner = randomWindow(random, unit, timeZone);
  const outer = randomWindow(random, random.pick(['HOUR', 'DAY', 'MONTH']), timeZone);
  const bounds = inner.boundsNear(CHANGES[timeZone].map(Date.parse)).flat();
  const times = [
    ...CHANGES[timeZone].flatMap((change) =>
      Array.from({ length: 17 }, (_, n) => Date.parse(change) + (n - 8) * 15 * MINUTE),
    ),
    ...Array.from({ length: 8 }, () => random.pick(bounds)).flatMap((ms) => [ms - 1, ms]),
  ]
    // A time ahead of the clock would not move the watermark.
    .filter((ms) => ms < Date.UTC(2026, 0))
    .sort((a, b) => a - b);
  const rows = times.map((ms, id) => ({ id, k: random.below(2), ts: new Date(ms).toISOString() }));

  const steps = Object.entries(stepsOver(inner.call, outer.call));
  const query = new TestQuery({
    ...specOf(
      [fileSource('t', SCHEMA, '0s')],
      steps.map(([name, sql]) => ({ name, sql })),
    ),
    sinks: steps.map(([name]) => ({ name, from: name, file: { path: `out/${name}` } })),
    stop: { flush: true },
    timeZone,
  });
  for (let first = 0; first < rows.length; first += 17)
    query.add('t', rows.slice(first, first + 17));
  await query.run();

  const database = await Database.open({ threads: 1 });
  onTestFinished(() => database.close());
  const connection = await database.connect();
  await connection.run(
    `CREATE TABLE t AS SELECT unnest(row) FROM unnest('${JSON.stringify(rows)}'::JSON::STRUCT(${SCHEMA}TZ)[]) AS t(row)`,
  );
  const listed = (pairs) => (stream, time) =>
    `(SELECT k, make_timestamptz(pair[1] * 1000) AS window_start, make_timestamptz(pair[2] * 1000) AS window_end,
          window_end - INTERVAL 1 MICROSECOND AS window_time
        FROM (SELECT k, epoch_ms(${time}) AS ms FROM ${stream}), unnest('${JSON.stringify(pairs)}'::BIGINT[][]) AS bounds(pair)
        WHERE pair[1] <= ms AND ms < pair[2])`;
  const innerBounds = inner.boundsNear(times);
  const outerBounds = outer.boundsNear(innerBounds.map(([start]) => start));
  for (const [name, sql] of Object.entries(stepsOver(listed(innerBounds), listed(outerBounds)))) {
    await connection.run(`CREATE TABLE "${name}" AS ${sql}`);
    const expected = await connection.rows(`SELECT to_json(whole) AS json FROM "${name}" AS whole`);
    expect(expected, name).not.toEqual([]);
    expect(
      comparable(query.filesIn(`out/${name}`).flatMap(jsonLines)),
      `${name}, ${inner.call('t', 'ts')}`,
    ).toEqual(comparable(expected.map(({ json }) => JSON.parse(String(json)))));
  }
});

const counted = (lengths) =>
  `SELECT window_start AS start, count(*) AS n FROM tumble(t, ts, ${lengths}) GROUP BY ALL`;
const queryOf = (lengths, more = {}) =>
  new TestQuery(specOf([fileSource('t', SCHEMA, '0s')], [counted(lengths)], 'append', more));
const on = (...days) => ({ t: days.map((day) => ({ ts: `2025-${day} 12:00:00` })) });

test('a month closes at its end in the time zone, and its rows are late from then on', async () => {
  const query = queryOf('INTERVAL 1 MONTH', { timeZone: 'Europe/Berlin' });
  expect(await query.feed({ t: [{ ts: '2025-03-31 23:59:59' }] })).toEqual([]);
  expect(
    await query.feed({ t: [{ ts: '2025-03-01 00:00:00' }, { ts: '2025-04-01 00:00:00' }] }),
  ).toEqual([{ start: '2025-02-28T23:00:00Z', n: 2 }]);
  expect(await query.feed(on('03-31', '05-01'))).toEqual([{ start: '2025-03-31T22:00:00Z', n: 1 }]);
});

test('another offset is a change, unless it gives the same windows', async () => {
  const query = queryOf('INTERVAL 7 DAY, INTERVAL 4 DAY');
  await query.feed(on('06-02'));
  query.spec.steps[0].sql = counted('INTERVAL 7 DAY, INTERVAL 3 DAY');
  await expect(query.run()).rejects.toThrow(
    'it had windows of 7d with an offset of 4d and now has windows of 7d with an offset of 3d',
  );
  query.spec.steps[0].sql = counted("INTERVAL 1 WEEK, INTERVAL '-3' DAY");
  expect(await query.feed(on('06-08', '06-09'))).toEqual([{ start: '2025-06-02T00:00:00Z', n: 2 }]);
});

test('hours grow into months, and months into quarters, but not into another time zone', async () => {
  const query = queryOf('INTERVAL 1 HOUR', { timeZone: 'Europe/Berlin' });
  await query.feed(on('02-10'));
  const grow = (id) => [{ id, step: 'step1', keep: ['window_start'] }];
  query.spec.steps[0].sql = counted('INTERVAL 1 MONTH');
  query.spec.migrations = grow('months');
  await query.feed(on('02-20'));
  query.spec.steps[0].sql = counted('INTERVAL 1 QUARTER, INTERVAL 1 MONTH');
  query.spec.migrations = grow('quarters');
  expect(await query.feed(on('04-30', '05-01'))).toEqual([{ start: '2025-01-31T23:00:00Z', n: 3 }]);
  query.spec.timeZone = 'UTC';
  await expect(query.run()).rejects.toThrow('are months in Europe/Berlin');
});

test.for([
  ["tumble(t, ts, INTERVAL '1 month 1 day')", 'whole months, or else days or less'],
  ['hop(t, ts, INTERVAL 1 DAY, INTERVAL 1 MONTH)', 'both months, or both days or less'],
  ['hop(t, ts, INTERVAL 1 YEAR, INTERVAL 1 MONTH)', 'the slide is longer'],
  ['tumble(t, ts, INTERVAL 7 DAY, INTERVAL 1 MONTH)', 'only windows of months'],
  ['tumble(t, ts, INTERVAL 7 DAY, k)', 'is a constant interval'],
  ['session(t, ts, INTERVAL 1 MONTH)', 'days or less'],
  ['session(t, ts, INTERVAL 1 DAY, INTERVAL 1 HOUR)', 'write session(table, time, gap)'],
])('%s is refused', async ([call, cause]) => {
  const spec = specOf(
    [fileSource('t', SCHEMA, '0s')],
    [`SELECT count(*) FROM ${call} GROUP BY window_start`],
  );
  await expect(new TestQuery(spec).plan()).rejects.toThrow(cause);
});

test('one SELECT joins three streams, counts by window and keeps the top of each window', async () => {
  const sources = ['views', 'clicks', 'sales'].map((name) =>
    fileSource(name, 'ad VARCHAR, ts TIMESTAMP', '0s'),
  );
  const sql = `
    WITH sold AS (
      SELECT v.ad, s.ts FROM views v, sales s, clicks c
      WHERE c.ad = v.ad AND c.ts BETWEEN v.ts AND v.ts + INTERVAL 5 SECOND
        AND s.ad = c.ad AND s.ts BETWEEN c.ts AND c.ts + INTERVAL 5 SECOND)
    SELECT window_start, ad, count(*) AS n FROM tumble(sold, ts, INTERVAL 1 MINUTE) GROUP BY 1, 2
    QUALIFY rank() OVER (PARTITION BY window_start ORDER BY n DESC) = 1`;
  const query = new TestQuery(specOf(sources, [sql]));
  const rows = (...pairs) => pairs.map(([ad, seconds]) => ({ ad, ts: at(seconds) }));
  const first = { views: rows(['a', 1], ['b', 1]), clicks: rows(['a', 2], ['b', 3]) };
  expect(await query.feed({ ...first, sales: rows(['a', 4], ['b', 4]) })).toEqual([]);
  const later = rows(['z', 100]);
  expect(
    await query.feed({ views: later, clicks: later, sales: rows(['b', 5], ['a', 20], ['y', 100]) }),
  ).toEqual([{ window_start: at(0), ad: 'b', n: 2 }]);
});

import { expect, test } from 'vitest';
import { at, sorted, TestQuery } from '../../support/query.ts';
import { changeOf, pasted, refusalOf, SCHEMA, specWith } from './changes.ts';

const WIDE = `${SCHEMA.replace('INTEGER', 'BIGINT')}, note VARCHAR`;
const row = (k, seconds, more = {}) => ({ k, ts: at(seconds), ...more });

/** Runs `earlier` under one spec, and gives what `later` brings out under the next. */
async function across(before, earlier, after, later, options = {}) {
  const query = new TestQuery(before, options);
  await query.feed(earlier);
  query.spec = after;
  return { query, rows: sorted(await query.feed(later)) };
}

test('a join finds its buffered rows with the sides swapped, the key widened and a column set', async () => {
  const on = 'l.n = r.n AND r.ts BETWEEN l.ts AND l.ts + INTERVAL 10 SECOND';
  const options = { mode: 'append', sources: ['a', 'b'] };
  const { rows } = await across(
    specWith({ s: `SELECT l.k FROM a l LEFT JOIN b r ON ${on}` }, options),
    {
      a: [row('met', 0, { n: -1 }), row('waits', 1, { n: -2 }), row('alone', 1, { n: -3 })],
      b: [row('x', 1, { n: -1 })],
    },
    specWith(
      { s: `SELECT l.k, l.note, r.k AS other FROM b r RIGHT JOIN a l ON ${on}` },
      {
        ...options,
        schema: WIDE,
        migrations: [{ id: 'x', step: 's', set: { 'l.note': 'upper(l.k)', 'r.note': 'NULL' } }],
      },
    ),
    { a: [row('new', 60, { n: 9 })], b: [row('y', 5, { n: -2 }), row('z', 60, { n: 8 })] },
  );
  expect(rows).toEqual([
    { k: 'alone', note: 'ALONE', other: null },
    { k: 'waits', note: 'WAITS', other: 'y' },
  ]);
});

test.for([
  'SELECT r.n AS seen, l.n AS bought FROM _views r JOIN _buys l ON l.k = r.k',
  'SELECT r.n AS seen, l.n AS bought FROM _buys l JOIN _views r ON l.k = r.k',
  'SELECT l.n AS seen, r.n AS bought FROM _buys r JOIN _views l ON l.k = r.k',
])('two steps of one source keep their own buffered rows under %s', async (changed) => {
  const join = (s) =>
    specWith(
      { _views: "FROM a WHERE g = 'view'", _buys: "FROM a WHERE g = 'buy'", s },
      { mode: 'append', delay: '1m' },
    );
  const { rows } = await across(
    join('SELECT l.n AS seen, r.n AS bought FROM _views l JOIN _buys r ON l.k = r.k'),
    { a: [row('p', 0, { g: 'view', n: 1 }), row('q', 0, { g: 'buy', n: 2 })] },
    join(changed),
    { a: [row('p', 1, { g: 'buy', n: 3 }), row('q', 1, { g: 'view', n: 4 })] },
  );
  expect(rows).toEqual(
    sorted([
      { seen: 1, bought: 3 },
      { seen: 4, bought: 2 },
    ]),
  );
});

test('with the pasted entry, buffered rows meet new ones on new keys, and live for the new bound', async () => {
  const join = (key, seconds, more = {}) =>
    specWith(
      {
        s: `SELECT l.n AS first, r.n AS second FROM a l JOIN b r ON l.${key} = r.${key} AND r.ts BETWEEN l.ts AND l.ts + INTERVAL ${seconds} SECOND`,
      },
      { mode: 'append', sources: ['a', 'b'], ...more },
    );
  const query = new TestQuery(join('k', 5));
  await query.feed({ a: [row('p', 0, { g: 'same', n: 1 })] });
  query.spec = join('g', 60);
  query.spec = join('g', 60, { migrations: pasted(await refusalOf(query.run())) });
  query.add('b', [row('q', 30, { g: 'other' })]);
  const rows = await query.feed({ a: [row('q', 30)], b: [row('q', 40, { g: 'same', n: 2 })] });
  expect(rows).toEqual([{ first: 1, second: 2 }]);
});

test('sessions merge when a key is dropped, and held rows are ranked in grown windows', async () => {
  const steps = (keys, seconds) => ({
    sessions: `SELECT window_start, window_end, count(*) AS c FROM session(a, ts, INTERVAL 10 SECOND) GROUP BY window_start, window_end${keys}`,
    top: `SELECT window_end, n FROM tumble(a, ts, INTERVAL ${seconds} SECOND) QUALIFY row_number() OVER (PARTITION BY window_start${keys} ORDER BY n DESC) = 1`,
    once: `SELECT DISTINCT ON (window_start${keys}) n AS fresh FROM tumble(a, ts, INTERVAL ${seconds} SECOND)`,
  });
  const options = { mode: 'append', delay: '1m' };
  const migrations = Object.keys(steps('', 30)).map((step) => ({
    id: step,
    step,
    keep: ['window_start'],
  }));
  const { rows } = await across(
    specWith(steps(', k', 10), options),
    { a: [row('p', 1, { n: 3 }), row('q', 11, { n: 7 }), row('p', 45, { n: 2 })] },
    specWith(steps('', 30), { ...options, migrations }),
    { a: [row('r', 29, { n: 5 }), row('r', 200, { n: 9 })] },
  );
  expect(rows).toEqual(
    sorted([
      { window_start: at(1), window_end: at(21), c: 2 },
      { window_start: at(29), window_end: at(39), c: 1 },
      { window_start: at(45), window_end: at(55), c: 1 },
      { window_end: at(30), n: 7 },
      { window_end: at(60), n: 2 },
      { fresh: 9 },
    ]),
  );
});

test('top-N holds only contenders, so a ranking that wants others takes an entry', async () => {
  const top = (over, limit, more = {}) =>
    specWith(
      {
        s: `SELECT n FROM tumble(a, ts, INTERVAL 10 SECOND) QUALIFY rank() OVER (PARTITION BY ${over}) ${limit}`,
      },
      { mode: 'append', ...more },
    );
  const BEST = 'window_start ORDER BY n DESC';
  const query = new TestQuery(top(BEST, '<= 2'));
  await query.feed({ a: [1, 5, 3, 3, 2].map((n) => row('p', 1, { n })) });
  const turn = { id: 'turn', step: 's', set: { n: '-n' } };
  const kept = top(BEST, '<= 2', { migrations: [turn, { id: 'keep', step: 's', keep: ['n'] }] });
  for (const spec of [top(BEST, '= 1'), top('window_end ORDER BY n DESC, k', '< 3'), kept])
    await expect(changeOf(query.spec, spec)).resolves.toBeDefined();
  for (const spec of [
    top(BEST, '> 2'),
    top('window_start ORDER BY n', '<= 2'),
    top('window_start ORDER BY ts DESC', '<= 2'),
    top(`k, ${BEST}`, '<= 2'),
    top(BEST, '<= 2', { migrations: [turn] }),
  ])
    expect(await refusalOf(changeOf(query.spec, spec))).toMatch(/only their first 2 by n/);

  query.spec = top(BEST, '<= 9');
  query.spec = top(BEST, '<= 9', { migrations: pasted(await refusalOf(query.run())) });
  const rows = await query.feed({ a: [row('p', 2, { n: 4 }), row('p', 60, { n: 0 })] });
  expect(rows.map(({ n }) => n).sort()).toEqual([3, 3, 4, 5]);
});

test("a cutoff's partition is split by a bound that does not follow from its own", async () => {
  const top = (over) =>
    specWith(
      {
        _visits:
          'SELECT window_start, window_end, k, count(*) AS n FROM session(a, ts, INTERVAL 5 SECOND) GROUP BY ALL',
        s: `SELECT k FROM _visits QUALIFY rank() OVER (PARTITION BY ${over} ORDER BY n DESC) = 1`,
      },
      { mode: 'append' },
    );
  const change = changeOf(top('window_end'), top('window_end, window_start'));
  expect(await refusalOf(change)).toMatch(/only their first 1 by n/);
});

test('hours grow into the days of a time zone, unless one lies across midnight', async () => {
  const grow = [{ id: 'grow', step: 's', keep: ['window_start'] }];
  const counts = (size, timeZone) =>
    specWith(
      {
        s: `SELECT window_start, count(*) AS c FROM tumble(a, ts, INTERVAL 1 ${size}) GROUP BY ALL`,
      },
      { mode: 'append', delay: '2d', timeZone, migrations: size === 'DAY' ? grow : [] },
    );
  const hours = (...each) => each.map((hour) => row('p', hour * 3600));
  const query = new TestQuery(counts('HOUR', 'UTC'));
  await query.feed({ a: hours(1, 18, 22.5, 23.5) });
  query.spec = counts('DAY', 'Asia/Kolkata');
  expect(await refusalOf(query.run())).toMatch(/step s: .*across midnight/);
  query.spec = counts('DAY', 'Europe/Berlin');
  expect(await query.feed({ a: hours(200) })).toEqual([
    { window_start: at(-3600), c: 3 },
    { window_start: at(23 * 3600), c: 1 },
  ]);
});

test('a stateTtl that is added, shortened, lengthened or removed applies to stored keys', async () => {
  const steps = (ttls) =>
    Object.fromEntries(
      Object.entries(ttls).map(([name, stateTtl]) => [
        name,
        { sql: `SELECT DISTINCT ON (k) k, '${name}' AS step FROM a`, stateTtl },
      ]),
    );
  const query = new TestQuery(
    specWith(
      steps({ added: undefined, late: undefined, shorter: '5m', longer: '20s', removed: '20s' }),
      { delay: '10s' },
    ),
  );
  await query.feed({ a: [row('p', 0)] });
  query.spec = specWith(
    steps({ added: '20s', late: '35s', shorter: '20s', longer: '5m', removed: undefined }),
    { delay: '10s' },
  );
  query.add('a', [row('q', 40)]);
  const rows = await query.feed({ a: [row('p', 40)] });
  expect(
    rows
      .filter(({ k }) => k === 'p')
      .map(({ step }) => step)
      .sort(),
  ).toEqual(['added', 'shorter']);
});

test('with the watermark removed, stateTtl starts again by the clock', async () => {
  let nowMs = Date.UTC(2026, 0, 1);
  const counts = (delay) =>
    specWith(
      { s: { sql: 'SELECT k, count(*) AS c FROM a GROUP BY k', stateTtl: '1m' } },
      { delay },
    );
  const { query, rows } = await across(
    counts('0s'),
    { a: [row('p', 0), row('q', 0)] },
    counts(null),
    { a: [row('p', 1)] },
    { nowMs: () => nowMs },
  );
  expect(rows).toEqual([{ k: 'p', c: 2 }]);
  nowMs += 61_000;
  expect(await query.feed({ a: [row('q', 2)] })).toEqual([{ k: 'q', c: 1 }]);
});

test('windows that were stored without a watermark close once there is one', async () => {
  const steps = {
    s: 'SELECT window_start, count(*) AS c FROM tumble(a, ts, INTERVAL 10 SECOND) GROUP BY ALL',
  };
  const { rows } = await across(
    specWith(steps, { delay: null }),
    { a: [row('p', 1), row('p', 2)] },
    specWith(steps, { mode: 'append' }),
    { a: [row('p', 15)] },
  );
  expect(rows).toEqual([{ window_start: at(0), c: 2 }]);
});

test('a process keeps its state, timers and waiting rows under a new key', async () => {
  const code = `
    export function onRow(row, ctx) { ctx.state = (ctx.state ?? 0) + 1; ctx.setTimer(new Date('${at(50)}')); }
    export function onTimer(time, ctx) { ctx.emit({...ctx.key, rows: ctx.state}); }`;
  const step = (keyBy) => ({
    s: {
      process: {
        from: 'a',
        keyBy,
        order: 'eventTime',
        schema: 'g VARCHAR, n BIGINT, rows INTEGER',
        code,
      },
    },
  });
  const options = { mode: 'append', delay: '10s' };
  const migrations = [
    { id: 'x', step: 's', set: { g: "'old'", state: 'state::INTEGER * 10', note: 'NULL' } },
  ];
  const { rows } = await across(
    specWith(step(['n']), options),
    { a: [row('p', 0, { n: -1, g: 'seen' }), row('p', 20, { n: -1, g: 'waiting' })] },
    specWith(step(['g', 'n']), { ...options, schema: WIDE, migrations }),
    { a: [row('p', 30, { n: -1, g: 'old' }), row('p', 99, { n: 5 })] },
  );
  expect(rows).toEqual([
    { g: 'old', n: -1, rows: 11 },
    { g: 'waiting', n: -1, rows: 1 },
  ]);
});

test('unfinished messages go on under a widened key and a new timeout, but keys may not meet', async () => {
  const spec = (schema, fields, migrations) =>
    specWith(
      {
        _m: {
          reassemble: { from: 'a', keyBy: ['n'], column: 'k', delimiter: ';;', ...fields },
          onError: 'skip',
        },
        s: 'SELECT * EXCLUDE (ts, g, n) FROM _m',
      },
      { mode: 'append', schema, migrations },
    );
  const query = new TestQuery(spec(SCHEMA));
  await query.feed({
    a: [row('one;;tw', 0, { n: -1 }), row('o;', 1, { n: -1 }), row('stale', 1, { n: 1 })],
  });
  query.spec = spec(SCHEMA, {}, [{ id: 'x', step: '_m', set: { n: 'abs(n)' } }]);
  expect(await refusalOf(query.run())).toMatch(/step _m: .*two keys would become one/);
  query.spec = spec(WIDE, { timeout: '10s' }, [{ id: 'y', step: '_m', reset: ['note'] }]);
  query.add('a', [row(';', 2, { n: -1, note: 'later' }), row('x', 30, { n: 7 })]);
  expect(await query.feed({ a: [row('fresh;;', 31, { n: 1 })] })).toMatchObject([
    { message: 'two;;', note: null, message_number: 2 },
    { message: 'fresh;;' },
  ]);
});

test('set changes stored totals, and each entry sees what the one before it made', async () => {
  const sql = `SELECT k, count(*) AS k_1, sum(n::DECIMAL(9, 2)) AS total, max(ts) AS latest FROM a GROUP BY k`;
  const { rows } = await across(
    specWith({ s: sql }),
    { a: [row('p', 1, { n: 3 })] },
    specWith(
      { s: sql.replace(' FROM', ', count(g) AS named, count(n) AS seeded FROM') },
      {
        migrations: [
          {
            id: 'x',
            step: 's',
            set: { k: "k || '!'", total: 'total / 4', latest: 'latest + INTERVAL 1 MINUTE' },
          },
          {
            id: 'y',
            step: 's',
            set: { total: 'total * 2 + length(k)', seeded: 'k_1' },
            reset: ['named'],
          },
        ],
      },
    ),
    { a: [row('p!', 2, { n: 10 })] },
  );
  expect(rows).toEqual([{ k: 'p!', k_1: 2, total: 13.5, latest: at(61), named: 0, seeded: 2 }]);
});

test('two steps swap names, and entries that were there at the first start never apply', async () => {
  const [sum, max] = ['sum', 'max'].map((name) => `SELECT ${name}(n) AS ${name} FROM a`);
  const first = { id: 'past', step: 's', discard: true };
  const migrations = [
    first,
    { id: 'x', step: 's', renamedFrom: 't' },
    { id: 'y', step: 't', renamedFrom: 's' },
  ];
  const { rows } = await across(
    specWith({ s: sum, t: max }, { migrations: [first] }),
    { a: [row('p', 0, { n: 5 })] },
    specWith({ s: max, t: sum }, { migrations }),
    { a: [row('p', 1, { n: 2 })] },
  );
  expect(rows).toEqual([{ max: 5 }, { sum: 7 }]);
});

test('with its source and its step discarded, a query works through the same input again, once', async () => {
  const steps = {
    s: 'SELECT window_start, count(*) AS c FROM tumble(a, ts, INTERVAL 10 SECOND) GROUP BY ALL',
  };
  const migrations = [
    { id: 'x', source: 'a', discard: true },
    { id: 'y', step: 's', discard: true },
  ];
  const { query, rows } = await across(
    specWith(steps, { mode: 'append' }),
    { a: [row('p', 1), row('p', 15)] },
    specWith(steps, { mode: 'append', migrations }),
    {},
  );
  expect(rows).toEqual([{ window_start: at(0), c: 1 }]);
  expect(await query.feed({ a: [row('p', 25)] })).toEqual([{ window_start: at(10), c: 1 }]);
});

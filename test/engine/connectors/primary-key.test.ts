import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { sumOf } from '../operators/changing.ts';
import { seeded } from '../../support/random.ts';
import { startRedis } from '../../support/redis.ts';
import { jsonLines } from '../../support/weir.ts';
import { fileSource, sorted, specOf, TestQuery } from '../../support/query.ts';

const insert = (row) => ({ ...row, _change: 'insert' });
const remove = (row) => ({ ...row, _change: 'delete' });

function table(schema: string, more = {}, steps: string[] = [], spec = {}) {
  const source = fileSource('t', schema, undefined, { primaryKey: ['id'], ...more });
  return new TestQuery(specOf([source], steps, 'changes', spec));
}

describe('a source with a primary key', () => {
  test("keeps each key's last record, and writes nothing for a row that ends as it began", async () => {
    const query = table('id INTEGER, v VARCHAR');
    const first = await query.feed({
      t: [{ id: 1, v: 'a' }, { id: 2, v: 'x' }, { id: 2 }, { id: 3, v: 'c' }],
    });
    expect(sorted(first)).toEqual(
      sorted(
        [
          { id: 1, v: 'a' },
          { id: 2, v: null },
          { id: 3, v: 'c' },
        ].map(insert),
      ),
    );
    const second = await query.feed({
      t: [{ id: 1, v: 'b' }, { id: 1, v: 'a' }, { id: 2 }, { id: 3, v: 'd' }],
    });
    expect(second).toEqual([remove({ id: 3, v: 'c' }), insert({ id: 3, v: 'd' })]);
  });

  test('gives its whole table to a sink in complete mode, from any format', async () => {
    const sinks = [{ name: 'out', outputMode: 'complete', console: {} }];
    const query = table('id INTEGER, v VARCHAR', { format: 'csv' }, [], { sinks });
    query.add('t', 'id,v\n1,a\n2,b\n3,c\n', 'csv');
    query.add('t', 'id,v\n2,b\n3,d\n', 'csv');
    const { rows } = await query.run();
    expect(
      rows
        .slice(3)
        .map(({ v }) => v)
        .sort(),
    ).toEqual(['a', 'b', 'd']);
  });

  test('takes 0.0 and -0.0 for two values, through joins, groups and restarts', async () => {
    const steps = [
      'SELECT t.x, highest FROM t JOIN (SELECT k, max(k) AS highest FROM t GROUP BY k) USING (k)',
      'SELECT x::VARCHAR AS x FROM step1',
    ];
    const query = table('id INTEGER, k INTEGER, x DOUBLE', {}, steps);
    const feed = (...xs) =>
      query.feed({ t: xs.map((x, id) => `{"id": ${id}, "k": 1, "x": ${x}}\n`).join('') });
    await feed('0.0', '0.0');
    expect(await feed('0.0', '-0.0')).toEqual([remove({ x: '0.0' }), insert({ x: '-0.0' })]);
    expect(await feed('-0.0', '0.0')).toEqual([]);
    expect(await feed('1')).toEqual([remove({ x: '-0.0' }), insert({ x: '1.0' })]);
  });

  test('follows plain envelopes, by the key of before alone', async () => {
    const query = table('id INTEGER, d DECIMAL(9, 2), day DATE', { envelope: 'debezium' }, [
      'SELECT count(*) AS n, sum(d) AS total FROM t',
    ]);
    const row = (id, d) => ({ id, d, day: '2025-01-01' });
    const created = [1, 2, 3].map((id) => ({ before: null, after: row(id, 1.5), op: 'r' }));
    expect(await query.feed({ t: created })).toEqual([insert({ n: 3, total: 4.5 })]);
    const changed = [
      { before: null, after: row(1, 10), op: 'u' },
      { before: { id: 2, d: 'AA==', day: 0 }, after: null, op: 'd' },
      null,
      { before: { id: 9 }, after: null, op: 'd' },
    ];
    expect(await query.feed({ t: changed })).toEqual([
      remove({ n: 3, total: 4.5 }),
      insert({ n: 2, total: 11.5 }),
    ]);
  });
});

test.each([
  [{ primaryKey: ['nope'] }, 'primaryKey: there is no column named nope'],
  [{ primaryKey: ['id', 'ID'] }, 'listed twice'],
  [{ primaryKey: undefined, envelope: 'debezium' }, 'envelope: needs primaryKey'],
  [{ envelope: 'debezium', format: 'csv' }, 'read as JSON, not csv'],
])('the settings %j are refused', (settings, message) =>
  expect(table('id INTEGER', settings).plan()).rejects.toThrow(message),
);

const DEAD_LETTERS = { deadLetters: { file: { path: 'dead' } } };
const deadLettersOf = (query) => query.filesIn('dead').flatMap(jsonLines);

test('a record with no key is bad', async () => {
  const query = table('id INTEGER, v VARCHAR', {}, [], DEAD_LETTERS);
  expect(await query.feed({ t: [{ v: 'a' }, null, { id: 1 }] })).toEqual([
    insert({ id: 1, v: null }),
  ]);
  expect(deadLettersOf(query).map(({ error }) => error)).toEqual([
    'id: the primary key is missing',
    expect.stringContaining('a tombstone with no key'),
  ]);
});

describe("Debezium's envelope", () => {
  const debezium = (schema, more = {}) =>
    table(schema, { envelope: 'debezium', ...more }, [], DEAD_LETTERS);
  const UNAVAILABLE = '__debezium_unavailable_value';
  const event = (op, row, lsn?, more = {}) => ({
    before: op === 'd' ? row : null,
    after: op === 'd' ? null : row,
    op,
    source: { lsn, ...more },
  });

  test('values are decoded by the schema, and without one an encoded value is bad', async () => {
    const cases = [
      [
        'DECIMAL(38, 2)',
        'org.apache.kafka.connect.data.Decimal',
        '+y4=',
        -12.34,
        'decimal.handling.mode',
      ],
      [
        'DOUBLE',
        'io.debezium.data.VariableScaleDecimal',
        { scale: 3, value: 'BQ==' },
        0.005,
        'decimal.handling.mode',
      ],
      ['DATE', 'org.apache.kafka.connect.data.Date', -1, '1969-12-31', 'time.precision.mode'],
      [
        'TIMESTAMP',
        'io.debezium.time.NanoTimestamp',
        -1,
        '1969-12-31T23:59:59.999999Z',
        'time.precision.mode',
      ],
      ['TIME', 'io.debezium.time.Time', 12, '00:00:00.012', 'time.precision.mode'],
      [
        'INTERVAL',
        'io.debezium.time.MicroDuration',
        5_000_000,
        '00:00:05',
        'interval.handling.mode',
      ],
    ];
    const query = debezium(`id INTEGER, ${cases.map(([type], at) => `c${at} ${type}`)}`);
    const fields = cases.map(([, name], at) => ({
      field: `c${at}`,
      name,
      parameters: { scale: '2' },
    }));
    const valuesAt = (index) =>
      Object.fromEntries(cases.map((each, at) => [`c${at}`, each[index]]));
    const described = (id) => ({
      schema: { fields: [{ field: 'after', fields }] },
      payload: event('c', { id, ...valuesAt(2) }),
    });
    const bare = cases.map(([, , value], at) => event('c', { id: 9, [`c${at}`]: value }));
    const asText = {
      id: 3,
      c0: '-12.34',
      c1: '0.005',
      c2: '1969-12-31Z',
      c3: '1969-12-31T23:59:59.999999Z',
      c4: '00:00:00.012Z',
      c5: 'P0Y0M0DT0H0M5S',
    };

    const rows = await query.feed({
      t: [described(1), described(2), ...bare, { schema: null, payload: null }, event('c', asText)],
    });
    expect(sorted(rows)).toEqual([1, 2, 3].map((id) => insert({ id, ...valuesAt(3) })));
    expect(deadLettersOf(query).map(({ error }) => error)).toEqual(
      cases.map((each) => expect.stringContaining(each[4])),
    );
  });

  test.for(['DECIMAL(14, 2)', 'FLOAT', 'DOUBLE'])(
    'without a schema, a %s takes a string of digits, but no other base64',
    async (type) => {
      const query = debezium(`id INTEGER, amount ${type}`);
      const amounts = ['1500', '12.5', '-123', '1e10', '+123', 'BNI='];
      const rows = await query.feed({ t: amounts.map((amount, id) => event('c', { id, amount })) });
      expect(new Set(rows.map(({ amount }) => amount))).toEqual(new Set([1500, 12.5, -123]));
      expect(deadLettersOf(query)).toMatchObject(
        amounts.slice(3).map(() => ({ error: expect.stringMatching(/schemas.enable=true/) })),
      );
    },
  );

  test('a delete needs no event time, an update of the key moves the row, and other records are bad', async () => {
    const query = debezium('id INTEGER, ts TIMESTAMP', { watermark: { column: 'ts' } });
    const ts = '2025-01-01T00:00:00Z';
    query.add('t', [event('c', { id: 1, ts }), event('c', { id: 2, ts }), event('d', { id: 1 })]);
    query.add('t', [{ op: 'u', before: { id: 2 }, after: { id: 3, ts } }]);
    query.add('t', [
      event('d', { id: 7 }),
      event('c', { id: 4 }),
      { id: 5, ts },
      event('x', { id: 6, ts }),
      event('u', null),
      event('d', {}),
      { op: 'm' },
    ]);
    expect((await query.run()).rows).toEqual([
      insert({ id: 2, ts }),
      remove({ id: 2, ts }),
      insert({ id: 3, ts }),
    ]);
    expect(deadLettersOf(query).map(({ error }) => error)).toEqual([
      'ts: the event time is missing',
      expect.stringContaining('not a Debezium event'),
      'op: "x" is none of c, r, u, d and t',
      'after: an event with op u needs the row here',
      'id: the primary key is missing',
    ]);
  });

  test('a value that is left out is taken from the stored row, and with none the record is bad', async () => {
    const query = debezium('id INTEGER, n INTEGER, v VARCHAR');
    query.add('t', [
      event('c', { id: 1, n: 1, v: 'large' }),
      event('u', { id: 1, n: 2, v: UNAVAILABLE }),
    ]);
    query.add('t', [event('u', { id: 1, n: 3, v: UNAVAILABLE })]);
    query.add('t', [event('d', { id: 1 }), event('c', { id: 1, n: 4, v: UNAVAILABLE })]);
    const [second, third] = [2, 3].map((n) => ({ id: 1, n, v: 'large' }));
    expect((await query.run()).rows).toEqual([
      insert(second),
      remove(second),
      insert(third),
      remove(third),
    ]);
    expect(deadLettersOf(query)).toMatchObject([
      {
        origin: 't',
        reason: 'malformed',
        position: 'key {"id":1}',
        error: expect.stringMatching(/^v: .*REPLICA IDENTITY FULL/),
      },
    ]);
  });

  test('a large batch is checked against stored rows, deleted keys and itself', async () => {
    const query = table('id INTEGER, n INTEGER', { envelope: 'debezium' }, [
      'SELECT count(*) AS c, sum(n)::INTEGER AS n FROM t',
    ]);
    const created = (first, lsn) =>
      Array.from({ length: 10_000 }, (_, at) => event('c', { id: first + at, n: 1 }, lsn));
    query.add('t', created(0, 10));
    query.add('t', [event('d', { id: 0 }, 20), event('u', { id: 1, n: 100 }, 5)]);
    query.add('t', [...created(10_000, 30), event('c', { id: 0, n: 100 }, 10)]);
    query.add('t', [...created(20_000, 40), event('u', { id: 1, n: 2 }, 40)]);
    query.add('t', [...created(30_000, 50), event('u', { id: 30_000, n: 2 }, 51)]);
    const { rows } = await query.run();
    expect(rows.filter(({ _change }) => _change === 'insert').map(({ c, n }) => [c, n])).toEqual([
      [10_000, 10_000],
      [9_999, 9_999],
      [19_999, 19_999],
      [29_999, 30_000],
      [39_999, 40_001],
    ]);
  });

  test('a lower lsn is no replay after a snapshot, or in a database that was restored', async () => {
    const query = debezium('id INTEGER, n INTEGER');
    query.add('t', [
      event('r', { id: 1, n: 0 }, 50),
      event('c', { id: 2, n: 0 }, 900, { ts_ms: 1 }),
    ]);
    query.add('t', [
      event('u', { id: 1, n: 1 }, 40),
      event('u', { id: 2, n: 1 }, 7, { ts_ms: 2 }),
      event('u', { id: 2, n: 2 }, 8, { ts_ms: 2 }),
    ]);
    expect(sumOf((await query.run()).rows)).toEqual(['{"id":1,"n":1}', '{"id":2,"n":2}']);
  });

  test.each([
    { executors: 3, hasPositions: true },
    { executors: 1, hasPositions: false },
  ])(
    'every batch leaves the table as the database had it, with %j',
    async ({ executors, hasPositions }) => {
      const redis = executors > 1 ? await startRedis() : undefined;
      onTestFinished(() => redis?.stop());
      const source = fileSource('t', 'id INTEGER, n INTEGER, v VARCHAR', undefined, {
        primaryKey: ['id'],
        envelope: 'debezium',
      });
      const sinks = [{ name: 'out', outputMode: 'changes', file: { path: 'out' } }];
      const query = new TestQuery(specOf([source], [], 'changes', { sinks }), {
        redisUrl: redis?.url,
      });

      const random = seeded(executors);
      const [rows, log, states] = [new Map(), [], ['']];
      const next = () => {
        const [id, lsn] = [random.below(8), hasPositions ? log.length + 1 : undefined];
        const old = rows.get(id);
        if (random.below(25) === 0) return (rows.clear(), event('t', null, lsn));
        if (old && random.below(3) === 0) return (rows.delete(id), event('d', { id }, lsn));
        const keepsValue = old && random.below(4) === 0;
        const row = {
          id,
          n: random.below(2),
          v: keepsValue ? old.v : random.pick(['a', 'b', null]),
        };
        rows.set(id, row);
        return event(old ? 'u' : 'c', keepsValue ? { ...row, v: UNAVAILABLE } : row, lsn);
      };
      for (let batch = 0, sent = 0; batch < 10; batch++) {
        const events = Array.from({ length: 1 + random.below(24) }, () => {
          if (hasPositions && random.below(12) === 0) sent = Math.max(0, sent - random.below(15));
          if (sent === log.length) log.push(next());
          return log[sent++];
        });
        query.add('t', events);
        const state = [...rows.values()]
          .map((row) => JSON.stringify(row))
          .sort()
          .join();
        if (state !== states.at(-1)) states.push(state);
      }
      await query.run({ executors });

      // Each executor writes its own file of a batch.
      const batchOfFile = readdirSync(join(query.folder, 'out'))
        .sort()
        .flatMap((name) => /batch(\d+)/.exec(name)?.[1] ?? []);
      const files = query.filesIn('out').map(jsonLines);
      const tables = [...new Set(batchOfFile)].map((batch) =>
        sumOf(files.slice(0, batchOfFile.lastIndexOf(batch) + 1).flat()).join(),
      );
      expect(tables).toEqual(states.slice(1));
    },
  );
});

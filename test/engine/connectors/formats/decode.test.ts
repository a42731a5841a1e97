import { describe, expect, test } from 'vitest';
import {
  connectionIn,
  count,
  idsOf,
  jsonLines,
  put,
  readFile,
  Run,
  testFolder,
} from '../source-harness.ts';

const BAD = Symbol('bad');

async function expectValues(type, cases, settings = {}) {
  const content = cases.map(([json]) => `{"v":${json}}\n`).join('');
  const { rows } = await readFile(content, { schema: `v ${type}, _offset INTEGER`, ...settings });
  const valueOn = (line) => rows.find(({ _offset }) => _offset === line) ?? { v: BAD };
  expect(cases.map(([json], index) => [json, valueOn(index + 1).v])).toEqual(cases);
}

const bad = (...values) => values.map((json) => [json, BAD]);

describe('a value fits its type exactly, or makes a bad record', () => {
  test('integers', () =>
    expectValues('BIGINT', [
      ['"42"', '42'],
      ['42.0', '42'],
      ['1.5e3', '1500'],
      ['" 007 "', '7'],
      ['null', null],
      ['9007199254740993', '9007199254740993'],
      ['9007199254740993.0', '9007199254740993'],
      ...bad('1.7', '1.0000000000000000001', '9223372036854775808', 'true', '"0x10"', '""', '[1]'),
    ]));

  test('decimals', () =>
    expectValues('DECIMAL(38, 20)', [
      ['1.12345678901234567891', '1.12345678901234567891'],
      ['"25e-1"', '2.50000000000000000000'],
      ...bad('1.123456789012345678912', '1e18'),
    ]));

  test('bytes, in base64', () =>
    expectValues('BLOB', [
      ['"AP8="', '\\x00\\xFF'],
      ['""', ''],
      ...bad('"AP8"', '"é"', '"\\\\x00"', '[1]'),
    ]));

  test('floats', () =>
    expectValues('DOUBLE', [
      ['0.1', 0.1],
      ['"-Infinity"', -Infinity],
      ['NaN', NaN],
      ...bad('1e999', 'false', '"1,5"'),
    ]));

  test('text', () =>
    expectValues('VARCHAR', [
      ['42', '42'],
      ['1.10', '1.10'],
      ['1e2', '1e2'],
      ['"a\\u0000\\ud83d\\ude00"', 'a\0😀'],
      ['{"a": [1.10]}', '{"a":[1.10]}'],
      ...bad('"\\ud83d"'),
    ]));

  test('times', () =>
    expectValues('TIMESTAMP', [
      ...[
        '2001/01/31 00:47',
        '2001-01-31T06:17:00+05:30',
        '2001-01-31 01:47 +0100',
        '31 Jan 2001 12:47 AM',
        'Wed, 31 Jan 2001 00:47:00 GMT',
        'January 31, 2001 00:47',
        '20010131T004700Z',
        '2001-01-31 09:47:00 Asia/Tokyo',
      ].map((text) => [`"${text}"`, '2001-01-31T00:47:00Z']),
      ...bad(
        '"01/02/2026"',
        '"01/02/26"',
        '"2026-02-30"',
        '"31.01.2001 0:47"',
        '"1/31/2001 12:47 AM"',
        '1740787210',
        '"2026-01-01 10:00 CST"',
      ),
    ]));

  test('counts of seconds', () =>
    expectValues(
      'TIMESTAMP',
      [['"1.5"', '1970-01-01T00:00:01.5Z'], ...bad('1740787210123', '"x"')],
      {
        timestampFormat: 'epochSeconds',
      },
    ));

  test('dates', () =>
    expectValues('DATE', [['"2026-01-31T00:00:00"', '2026-01-31'], ...bad('"2026-01-31 10:00"')]));

  test('lists, structs and maps', () =>
    expectValues('STRUCT(a INTEGER[], m MAP(INTEGER, STRUCT(b INTEGER)))[]', [
      [
        '[{"a":[1,"2",null],"m":{"1":{"b":2}}},null]',
        "[{'a': [1, 2, NULL], 'm': {1={'b': 2}}}, NULL]",
      ],
      ['[{"A":[1],"m":{"1":{" B ":2}}}]', "[{'a': [1], 'm': {1={'b': 2}}}]"],
      ['[]', '[]'],
      ...bad(
        '[{"a":[1.5]}]',
        '[{"a":1}]',
        '[1]',
        '{}',
        '[{"m":{"x":null}}]',
        '[{"m":{"1":null,"01":null}}]',
        '[{"m":{"1":3}}]',
      ),
    ]));
});

test('a bad record has its file, line, text and cause, in any batch', async () => {
  const content = `${jsonLines(count(5))}\nnull\n{"id":6}\n{"id":7,"ts":"01/02/2026"}\n`;
  const { bad } = await readFile(content, {
    schema: 'id INTEGER, ts TIMESTAMP',
    maxRowsPerTrigger: 2,
  });
  expect(bad).toEqual([
    { position: 'data, line 7', record: 'null', error: 'not a JSON object' },
    {
      position: 'data, line 9',
      record: '{"id":7,"ts":"01/02/2026"}',
      error: expect.stringMatching(/^ts: 01\/02\/2026 .* set timestampFormat .*"%d\/%m\/%Y"/),
    },
  ]);
});

test('a record without its event time is bad', async () => {
  const settings = { schema: 'ts TIMESTAMP', watermark: { column: 'TS' } };
  expect((await readFile('{"ts":null}', settings)).bad).toMatchObject([
    { error: 'ts: the event time is missing' },
  ]);
});

test.each([
  ['json', '[{"id":1},\n{"id":2,"s":"open},\n{"id":3}]'],
  ['json', '{\n"id":1\n}\n{\n"id":2,\n{\n"id":3\n}'],
  ['csv', 'id,s\n1,a\n2,"open\n3,"c"\n'],
  ['csv', 'id,s\n1,a\n2\n3,c\n'],
])('a broken %s record swallows no other', async (format, content) => {
  const { rows, bad } = await readFile(content, { format, schema: 'id INTEGER' });
  expect([idsOf({ rows }), bad.length]).toEqual([[1, 3], 1]);
});

test.each([
  ['lines', (big) => `{"id":1}\n${big}\n{"id":3}\nlast\n`, 'data, line 4'],
  ['an array', (big) => `[{"id":1},${big},{"id":3},\nlast]`, 'data, line 2'],
])(
  'in %s, a record past the limit of size is bad, and its neighbours are read',
  async (_, write, last) => {
    const { rows, bad } = await readFile(write(`{"s":"${'x'.repeat(17 * 2 ** 20)}"}`), {
      schema: 'id INTEGER',
    });
    expect(idsOf({ rows })).toEqual([1, 3]);
    expect(bad).toMatchObject([{ error: 'larger than the limit of 16 MiB' }, { position: last }]);
  },
);

test('NaN and trailing commas are read beside broken JSON, whose error says where it breaks', async () => {
  const content = ['{"v":[NaN,-inf,],}', '{"v":NaN,"w":1 2}', '{"v":[,]}', '{"v":1NaN}'].join('\n');
  const { rows, bad } = await readFile(content, { schema: 'v DOUBLE[]' });
  expect([rows.length, bad.length]).toEqual([1, 3]);
  expect(bad[0].error).toMatch(/^not valid JSON: .* at position 15/);
});

test('a string of millions of escapes is read beside a bad record', async () => {
  const content = `{"s":"${'\\"\\\\'.repeat(3_000_000)}","id":1}\nbad\n`;
  const { rows, bad } = await readFile(content, { schema: 'id INTEGER' });
  expect([rows, bad.length]).toEqual([[{ id: 1 }], 1]);
});

test('a value nested past the limit is bad', async () => {
  const nested = (depth) => `{"v":${'['.repeat(depth)}${']'.repeat(depth)}}\n`;
  const { rows, bad } = await readFile(nested(1000) + nested(100_000), { schema: 'v JSON' });
  expect([rows.length, bad]).toMatchObject([1, [{ error: expect.stringMatching(/1000 levels/) }]]);
});

describe('a file as people save it gives the rows of a clean one', () => {
  const clean = 'shop_name,amount,day\nCafé €,1234.5,2026-01-31\nb,2,2026-02-13\n';
  const utf16 = Buffer.from(`\ufeff${clean}`, 'utf16le');
  test.each([
    ['a byte order mark', `\ufeff${clean}`],
    ['UTF-16', utf16, 'utf-16le'],
    ['big-endian UTF-16', Buffer.from(utf16).swap16(), 'utf-16'],
    ['big-endian UTF-16 without a mark', Buffer.from(utf16.subarray(2)).swap16(), 'utf-16be'],
    ['Windows-1252', Buffer.from(clean.replace('€', '\x80'), 'latin1'), 'windows-1252'],
    ['CR LF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['tabs', clean.replaceAll(',', '\t')],
    ['spaces after commas', clean.replaceAll(',', ', ')],
    ['decimal commas', clean.replaceAll(',', ';').replace('1234.5', '1.234,50')],
    ['a title and blank rows', `Amount by shop,,\n\n${clean.replace('\nb', '\n,,\n\nb')}`],
    ['other names', clean.replace('shop_name,amount', ' Shop Name ,AMOUNT')],
    ['other dates', clean.replace('2026-01-31', '2026/1/31').replace('2026-02-13', '13 Feb 2026')],
  ])('%s', async (_, content, encoding = undefined) => {
    const schema = 'day DATE, shop_name VARCHAR, amount DECIMAL(9, 2)';
    expect(await readFile(content, { format: 'csv', schema, encoding })).toMatchObject({
      rows: [
        { shop_name: 'Café €', amount: '1234.50', day: '2026-01-31' },
        { shop_name: 'b', amount: '2.00', day: '2026-02-13' },
      ],
      bad: [],
    });
  });
});

test.each([
  ['n;s\n1.234;a\n', /set csv.decimalSeparator/, { csv: { decimalSeparator: ',' } }, 1234],
  ['n,s\n"1,234",a\n', /set csv.decimalSeparator/, { csv: { decimalSeparator: '.' } }, 1234],
  ['5;a\n', /csv.header: false/, { csv: { header: false } }, 5],
  [
    Buffer.from('n,s,é\n5,\xff,\n'.replace('é', '\xc3\xa9'), 'latin1'),
    /set encoding/,
    { encoding: 'latin1' },
    5,
  ],
])('ambiguous input %j names the setting that decides it', async (content, message, mend, n) => {
  const settings = { format: 'csv', schema: 'n DOUBLE, s VARCHAR' };
  expect((await readFile(content, settings)).bad).toMatchObject([
    { error: expect.stringMatching(message) },
  ]);
  expect((await readFile(content, { ...settings, ...mend })).rows).toMatchObject([{ n }]);
});

test('a file of clean CSV takes one statement', async () => {
  const [format, content] = ['csv', 'id,s\n1,\n'];
  const folder = testFolder();
  const run = await Run.start(
    { file: { path: '.' }, format, schema: 'id INTEGER, s VARCHAR' },
    { folder },
  );
  put(folder, 'a', content);
  const connection = await connectionIn();
  await connection.run('CREATE OR REPLACE TABLE good (id INTEGER, s VARCHAR)');
  const statements = [];
  const counting = {
    database: connection.database,
    run: (sql) => (statements.push(sql), connection.run(sql)),
  };
  const [range] = (await run.plan()).ranges;
  const counts = await run.reader.read(range, {
    connection: counting,
    rows: 'good',
    badRecords: 'bad',
  });
  expect([counts.rows, statements.length]).toEqual([1, 1]);
});

// What a file sink writes, as a file source finds it.
import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';

const SCHEMA = `b BLOB, bs BLOB[], n HUGEINT, d DECIMAL(38, 10), f DOUBLE, s VARCHAR, ts TIMESTAMP,
  day DATE, t TIME, u UUID, o STRUCT(ok BOOLEAN, at_ TIMESTAMP), m MAP(VARCHAR, INTEGER)`;
const ROW = {
  b: 'AP9cIg==',
  bs: ['/w==', null, ''],
  n: '-99999999999999999999999999',
  d: '1234567890123456789.0123456789',
  f: '-Infinity',
  s: ' a,"é"\r\n;😀',
  ts: '2026-01-01T00:00:10.000001Z',
  day: '1969-12-31',
  t: '23:59:59.5',
  u: '123e4567-e89b-12d3-a456-426614174000',
  o: { ok: false, at_: '2026-07-01T00:00:00Z' },
  m: { 'a b': 1 },
};

test('every format gives back the values that were written in it', async () => {
  const formats = ['json', 'csv', 'parquet'];
  const sinks = formats.map((format) => ({
    name: format,
    format,
    file: { path: `in/as_${format}` },
  }));
  const query = new TestQuery(specOf([fileSource('x', SCHEMA)], []));
  query.spec.sinks.push(...sinks);
  query.add('x', [ROW]);
  const { lines, rows } = await query.run();
  expect(rows).toMatchObject([{ b: ROW.b, bs: ROW.bs, s: ROW.s, ts: ROW.ts }]);

  const sources = formats.map((format) =>
    fileSource(`as_${format}`, SCHEMA, undefined, { format }),
  );
  const union = sources.map(({ name }) => `FROM ${name}`).join(' UNION ALL ');
  query.spec = specOf([...query.spec.sources, ...sources], [union]);
  expect((await query.run()).lines).toEqual(formats.map(() => lines[0]));
});

const reading = (path, destination) =>
  new TestQuery({
    ...specOf([{ name: 'x', file: { path }, schema: 'n INTEGER, p INTEGER' }], []),
    sinks: [{ name: 'out', ...destination }],
  });

test.for([
  ['data', { path: './data/' }],
  ['.', { path: 'out' }],
  ['data/*.json', { path: 'data' }],
  ['data/p=*', { path: 'data', partitionBy: ['p'] }],
  ['**/*.json', { path: 'a/b' }],
])('a source at %s may not read a sink at %j', async ([path, file]) => {
  await expect(reading(path, { file }).plan()).rejects.toMatchObject({
    kind: 'invalid',
    message: expect.stringMatching(/sinks\[0\]\.file\.path: source x would read/),
  });
});

test.for([
  ['data', 'data-out'],
  ['data', 'data/_out'],
  ['data/in', 'data'],
  ['data/*.jsonl', 'data'],
])('a source at %s does not see a sink at %s', async ([path, out]) => {
  expect((await reading(path, { file: { path: out } }).plan()).sinks).toHaveLength(1);
});

test('a source may not read the dead letters', async () => {
  const query = reading('.', { console: {} });
  query.spec.deadLetters = { file: { path: 'dead' } };
  await expect(query.plan()).rejects.toThrow(/deadLetters\.file\.path: source x would read/);
});

test.for([
  ['sources[0]', { sources: [{ name: 'x', redis: { streams: ['x'] }, schema: 'n INTEGER' }] }],
  ['sinks[0]', { sinks: [{ name: 'out', redis: { stream: 'out' } }] }],
  ['deadLetters', { deadLetters: { redis: { stream: 'dead' } } }],
])('with the checkpoint in a folder, %s needs the url of its Redis', async ([place, more]) => {
  const query = new TestQuery(specOf([fileSource('x', 'n INTEGER')], [], 'append', more));
  await expect(query.run()).rejects.toThrow(`spec.${place}.redis.url is needed`);
  expect(existsSync(query.location)).toBe(false);
});

test.for([
  ['UNION(n INTEGER, s VARCHAR)', /v: a UNION, VARIANT or TUPLE cannot be read from json/],
  ['VARIANT[]', /v: a UNION, VARIANT or TUPLE cannot be read from json/],
  [`INTEGER${'[]'.repeat(9)}`, /v is nested past the limit/],
  [`${'STRUCT(a '.repeat(33)}INTEGER${')'.repeat(33)}`, /v is nested past the limit/],
])('a type that could not be read back is refused: %#', async ([type, message]) => {
  await expect(new TestQuery(specOf([fileSource('x', `v ${type}`)], [])).plan()).rejects.toThrow(
    message,
  );
});

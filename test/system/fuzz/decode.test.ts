import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readFile } from '../../engine/connectors/source-harness.ts';

const seeded = { seed: 7, numRuns: Number(process.env.FUZZ_RUNS ?? 25) };
const textOf = (parts, maxLength) =>
  fc.array(fc.constantFrom(...parts), { maxLength }).map((chosen) => chosen.join(''));

const note = textOf(
  ['a', 'é', '😀', ' ', '"', ',', ';', '\n', '\r\n', '\\', '{', '}', '[', ']'],
  6,
);
const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
const WRITERS = [
  ['json', (rows) => rows.map((row) => JSON.stringify(row)).join('\r\n')],
  ['json', (rows) => JSON.stringify(rows)],
  ['json', (rows) => rows.map((row) => JSON.stringify(row, null, 2)).join('\n')],
  ['csv', (rows) => ['id;s', ...rows.map(({ id, s }) => `${id};${quoted(s)}`)].join('\n')],
];
const PACKERS = [
  [(text) => text],
  [gzipSync],
  [(text) => Buffer.from(`\ufeff${text}`, 'utf16le'), 'utf-16'],
];

test('any cut into batches gives the rows that were written', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(note, { maxLength: 8 }),
      fc.constantFrom(...WRITERS),
      fc.constantFrom(...PACKERS),
      fc.option(fc.integer({ min: 1, max: 5 }), { nil: undefined, freq: 2 }),
      fc.integer({ min: 1, max: 150 }),
      async (notes, [format, write], [pack, encoding], maxRowsPerTrigger, bytes) => {
        const rows = notes.map((s, id) => ({ id, s: `${s}.` }));
        const settings = { format, encoding, schema: 'id INTEGER, s VARCHAR', maxRowsPerTrigger };
        const read = await readFile(pack(write(rows)), settings, { limits: { bytes } });
        expect([read.rows, read.bad]).toEqual([rows, []]);
        const largest = Math.max(...read.batches.map((batch) => batch.rows.length));
        expect(largest).toBeLessThanOrEqual(maxRowsPerTrigger ?? Infinity);
      },
    ),
    seeded,
  ));

const member = fc
  .tuple(
    fc.constantFrom('"id"', '"ID"', '"s"', '" s"', '"\\u0073"', '"x"'),
    fc.constantFrom(
      '1',
      '"2"',
      '1.50',
      '1e2',
      'null',
      'true',
      'NaN',
      '"a\\n"',
      '[1,]',
      '{"id":3}',
      '01',
      '"',
    ),
  )
  .map((pair) => pair.join(':'));
const object = fc.array(member, { maxLength: 3 }).map((members) => `{${members}}`);
const junk = textOf(['{', '}', '[', ']', ',', '"', ' ', '\n', '\r', '\f', 'null', '1'], 3);
const json = fc.array(fc.oneof({ arbitrary: object, weight: 5 }, junk), { maxLength: 4 });
const csv = textOf(
  ['1', '2', 'a', ',', ',', '\n', '\n', '"', '""', ' ', '\r\n', '\r', '\t', '1,a\n', '1,a\n', '\\'],
  9,
);

test.each([
  ['JSON Lines', 'json', 'id INTEGER, s VARCHAR', json.map((records) => records.join('\n'))],
  ['a JSON array', 'json', 'id INTEGER, s VARCHAR', json.map((records) => `[\n${records}]`)],
  ['CSV', 'csv', 'id VARCHAR, s VARCHAR', csv.map((body) => `id,s\n${body}`)],
  ['CSV of one column', 'csv', 's VARCHAR', csv.map((body) => `s\n${body}`)],
  [
    'CSV with settings',
    'csv',
    'id INTEGER, s VARCHAR',
    csv.map((body) => `id,s\n${body}`),
    { nullValue: 'a', escape: '\\' },
  ],
  ['text', 'text', 'value VARCHAR', csv],
])(
  'reading in bulk or by record, and any cut, agree on damaged %s',
  (_, format, schema, contents, settings = undefined) =>
    fc.assert(
      fc.asyncProperty(contents, async (content) => {
        // With line numbers, records are read one by one.
        const slow = await readFile(content, {
          format,
          csv: settings,
          schema: `${schema}, _offset INTEGER`,
        });
        const expected = [slow.rows.map(({ _offset, ...row }) => row), slow.bad];
        for (const maxRowsPerTrigger of [undefined, 1]) {
          const { rows, bad } = await readFile(content, {
            format,
            csv: settings,
            schema,
            maxRowsPerTrigger,
          });
          expect([rows, bad]).toEqual(expected);
        }
      }),
      seeded,
    ),
);

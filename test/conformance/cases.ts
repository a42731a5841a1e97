// Runs recorded cases. The README beside this file describes them.
import { readdirSync, readFileSync } from 'node:fs';
import { compareLosslessNumber, isLosslessNumber, parse, stringify } from 'lossless-json';
import { expect } from 'vitest';
import { CHEAP, type QueryOptions, TestQuery } from '../support/query.ts';

const ROOT = new URL('cases/', import.meta.url);
const EXTENSIONS = { json: 'json', csv: 'csv', text: 'txt' };
const INSTANT = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d*?)0*)?Z$/;

export function casesIn(...groups: string[]) {
  return groups.flatMap((group) =>
    readdirSync(new URL(group, ROOT)).map((file) => {
      const recorded = parse(readFileSync(new URL(`${group}/${file}`, ROOT), 'utf8'));
      return { name: `${group}/${file.replace('.json', '')}`, ...recorded };
    }),
  );
}

/** Each batch is a run of its own, on 1 to `most` executors in turn. */
export async function runWithRestarts(recorded, most = 1, options: QueryOptions = {}) {
  const query = queryFor(recorded, options);
  for (const [number, batch] of recorded.batches.entries()) {
    addInput(query, batch);
    const running = query.start({ executors: ((number + most - 1) % most) + 1 });
    if (batch.expect) {
      await running.done;
      expectRows(running.lines, batch.expect, `batch ${number}`);
      continue;
    }
    const error = await running.done.catch((thrown) => thrown);
    expect(error.kind).toBe(batch.exit.value === '2' ? 'invalid' : 'permanent');
    for (const word of batch.mentions)
      expect(error.message.toLowerCase()).toContain(word.toLowerCase());
    if (error.kind === 'invalid') expect(running.lines).toEqual([]);
  }
}

/** One run forms the same batches only if nothing changes or fails, and no source pauses. */
export function fitsOneRun({ batches }) {
  const sourcesOf = (batch) => Object.keys(batch.input);
  return (
    batches.length > 1 &&
    batches.every((batch) => batch.expect && !batch.spec && sourcesOf(batch).length > 0) &&
    batches
      .slice(1)
      .every((batch, index) => sourcesOf(batch).every((name) => name in batches[index].input))
  );
}

/** The first half of the batches in one run on three executors, and the rest in another on two. */
export async function runInHalves(recorded, options: QueryOptions) {
  const query = queryFor(recorded, options);
  const middle = Math.ceil(recorded.batches.length / 2);
  for (const [batches, executors] of [
    [recorded.batches.slice(0, middle), 3],
    [recorded.batches.slice(middle), 2],
  ]) {
    for (const batch of batches) addInput(query, batch);
    const { lines } = await query.run({ executors });
    expectRows(
      lines,
      batches.flatMap((batch) => batch.expect),
      `on ${executors} executors`,
    );
  }
}

const plain = (spec) => ({ ...JSON.parse(stringify(spec)), ...CHEAP });

function queryFor({ spec, files = {} }, options) {
  const query = new TestQuery(plain(spec), options);
  for (const [name, text] of Object.entries(files)) query.write(name, text);
  return query;
}

function addInput(query, { spec, input }) {
  if (spec) query.spec = plain(spec);
  for (const [name, data] of Object.entries(input)) {
    const { format = 'json' } = query.spec.sources.find((source) => source.name === name);
    const text =
      typeof data === 'string' ? data : data.map((row) => `${stringify(row)}\n`).join('');
    query.add(name, text, EXTENSIONS[format]);
  }
}

function expectRows(lines, expected, label) {
  const unexpected = lines.map((line) => parse(line));
  const missing = expected.filter((want) => {
    const index = unexpected.findIndex((got) => same(want, got));
    return index < 0 || !unexpected.splice(index, 1);
  });
  const show = (rows) => rows.map((row) => stringify(row));
  expect({ missing: show(missing), unexpected: show(unexpected) }, label).toEqual({
    missing: [],
    unexpected: [],
  });
}

function same(want, got) {
  if (isLosslessNumber(want)) {
    if (!isLosslessNumber(got)) return false;
    if (!/e/i.test(want.value)) return compareLosslessNumber(want, got) === 0;
    return Math.abs(Number(want.value) - Number(got.value)) <= 1e-9 * Math.abs(Number(want.value));
  }
  if (typeof want === 'string' && typeof got === 'string')
    return want.replace(INSTANT, '$1.$2') === got.replace(INSTANT, '$1.$2');
  if (typeof want !== 'object' || want === null || got === null) return want === got;
  const keys = Object.keys(want);
  return keys.length === Object.keys(got).length && keys.every((key) => same(want[key], got[key]));
}

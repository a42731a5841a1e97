// Steps that hold several stateful operators.
import { expect, test } from 'vitest';
import { parseSpec } from '../../../crds/parse.ts';
import { describeChange } from '../../../engine/migration/describe.ts';
import { TestQuery } from '../../support/query.ts';
import { changeOf, listsIn, pasted, planOf, refusalOf, specWith } from './changes.ts';

const UNIQUE = 'SELECT DISTINCT k, n FROM a';
const totalsOver = (from, keys = 'k') =>
  `SELECT ${keys}, sum(n) AS total FROM ${from} GROUP BY ALL`;
const spec = (steps, ...migrations) =>
  specWith(steps, {
    sources: ['a', 'b'],
    migrations: migrations.map((entry, index) => ({ id: `entry${index}`, ...entry })),
  });
const ALONE = { s: totalsOver('a') };
const NESTED = { s: totalsOver(`(${UNIQUE})`) };
const APART = { _unique: UNIQUE, s: totalsOver('_unique') };
const counted = (source, where = 'true') =>
  `(SELECT window_start, count(*) AS c FROM tumble(${source}, ts, INTERVAL 1 MINUTE) WHERE ${where} GROUP BY ALL)`;
const joined = (from) => ({
  s: { sql: `SELECT x.c, y.c AS d FROM ${from} USING (window_start)`, mode: 'append' },
});

const rowsOf = (...values) => values.map((n) => ({ k: 'p', n, ts: '2025-03-01T00:00:00Z' }));

// The first run sees 1 and 2, and the second 2, 3 and 3.
// prettier-ignore
test.for([
  ['a DISTINCT that is added before an aggregate', ALONE, spec(NESTED), 8],
  ['a DISTINCT that is discarded', NESTED, spec(ALONE, { step: 's#1', discard: true }), 11],
  ['an aggregate that is discarded after a DISTINCT', NESTED, spec(NESTED, { step: 's#2', discard: true }), 3],
  ['a whole step that is discarded', NESTED, spec(NESTED, { step: 's', discard: true }), 5],
  ['two steps that become one', APART, spec(NESTED, { step: 's', renamedFrom: '_unique' }), 6],
  ['a step that is split in two', NESTED, spec(APART, { step: 's', rebuild: true }), 6],
  ['a set of a column that one operator has', NESTED, spec(NESTED, { step: 's', set: { total: 'total * 10' } }), 33],
])('after %s, the totals go on from the state that is left', async ([, before, after, total]) => {
  const query = new TestQuery(spec(before));
  await query.feed({ a: rowsOf(1, 2) });
  query.spec = after;
  expect((await query.feed({ a: rowsOf(2, 3, 3) })).at(-1)).toEqual({ k: 'p', total });
});

// prettier-ignore
test.for([
  ['an operator that is removed', NESTED, spec(ALONE), /step s#1 \(deduplicate\): the step no longer has this operator/, [{ step: 's#1', discard: true }]],
  ['two steps that become one', APART, spec(NESTED), /step _unique: it is gone.*Rename it if it is now s/, [{ step: 's', renamedFrom: '_unique' }]],
  ['a step that is split in two', NESTED, spec(APART), /step s#1 .*no longer has this operator[^]*rebuild: true/, [{ step: 's#1', discard: true }]],
  ['a step that is renamed', NESTED, spec({ t: NESTED.s }), /step s#2 \(aggregate\): it is gone/, [{ step: 't', renamedFrom: 's' }]],
  ['a new key that the other operator has already', NESTED, spec({ s: totalsOver(`(${UNIQUE})`, 'k, n') }), /step s#2 \(aggregate\): n is a new key/, [{ step: 's#2', set: { n: 'NULL' } }]],
  ['an entry for a column that no operator has', NESTED, spec(NESTED, { step: 's', set: { z: '1' } }), /cannot set z: in this step, it can set k, n, total/, []],
  ['an entry for an operator that is not there', NESTED, spec(NESTED, { step: 's#3', discard: true }), /no such operator/, []],
  ['a rename of one operator', NESTED, spec(NESTED, { step: 's#1', renamedFrom: 's' }), /only a whole step/, []],
])('%s is refused, with entries that work when pasted', async ([, before, after, cause, entries]) => {
  const refusal = await refusalOf(changeOf(spec(before), after));
  expect(refusal).toMatch(cause);
  const { migrations } = parseSpec({ ...after, migrations: pasted(refusal) }).value;
  expect(migrations.map(({ id: _id, ...fields }) => fields)).toEqual(entries);
  for (const list of listsIn(refusal)) await changeOf(spec(before), { ...after, migrations: list });
});

async function described(before, after) {
  return describeChange(await planOf(spec(after)), await changeOf(spec(before), spec(after)));
}

test('weir plan says what becomes of each operator', async () => {
  expect(await described(ALONE, NESTED)).toContain(
    'step s#1 (deduplicate): starts empty\nstep s#2 (aggregate): state kept, from s',
  );
});

test.for([
  ['sources', counted('a'), counted('b')],
  ['filters', counted('a', 'n > 0'), counted('a', 'n < 0')],
])(
  'aggregates that differ only in their %s keep their own state when they are swapped',
  async ([, x, y]) => {
    const text = await described(joined(`${x} x JOIN ${y} y`), joined(`${y} y JOIN ${x} x`));
    expect(text).toMatch(
      /^step s#1 .*: state kept, from s#2 .*\nstep s#2 .*: state kept, from s#1 /m,
    );
  },
);

test('a join keeps its buffered rows when a third stream is joined, and an entry finds its join by alias', async () => {
  const joins = (sql, ...migrations) =>
    specWith({ s: sql }, { mode: 'append', delay: null, sources: ['a', 'b', 'c'], migrations });
  const TWO = 'SELECT x.n AS x, y.n AS y FROM a x JOIN b y ON x.k = y.k';
  const THREE = `${TWO.replace(' FROM', ', z.n AS z FROM')} JOIN c z ON z.k = x.k`;
  const query = new TestQuery(joins(TWO));
  await query.feed({ a: rowsOf(1) });
  query.spec = joins(THREE);
  expect(await query.feed({ b: rowsOf(2), c: rowsOf(3) })).toEqual([{ x: 1, y: 2, z: 3 }]);
  query.spec = joins(THREE, { id: 'double', step: 's', set: { 'z.n': 'n * 2' } });
  expect(await query.feed({ a: rowsOf(4) })).toEqual([{ x: 4, y: 2, z: 6 }]);
  query.spec = joins(THREE, { id: 'forget', step: 's', reset: ['y'] });
  expect(await query.feed({ a: rowsOf(5), c: rowsOf(7) })).toHaveLength(2);
});

// What `weir plan` says of state that an accepted edit leaves with two definitions in it.
import { expect, test } from 'vitest';
import { withMixedDefinitions } from '../../../engine/migration/mixed-definitions.ts';
import { fileSource } from '../../support/query.ts';
import { changeOf, planOf, SCHEMA, specWith } from './changes.ts';

const TOTALS = 'SELECT k, sum(n) AS total FROM a GROUP BY k';
const one = (sql, options = {}) => specWith({ s: sql }, options);
const where = (condition) => one(TOTALS.replace('GROUP', `WHERE ${condition} GROUP`));
const after = (earlier, sql = TOTALS, options = {}) =>
  specWith({ _clean: earlier, s: sql.replace('FROM a', 'FROM _clean') }, options);
const lookup = (name, path, alias = 't') =>
  one(
    `SELECT ${alias}.town, count(*) AS c FROM a JOIN ${name} ${alias} ON a.k = ${alias}.k GROUP BY ALL`,
    {
      tables: [{ name, file: { path }, schema: 'k VARCHAR, town VARCHAR' }],
    },
  );
const source = (more) => one(TOTALS, { sources: [fileSource('a', SCHEMA, '0s', more)] });
const joined = (side, more = '') =>
  one(`SELECT l.n FROM ${side} l JOIN b r ON l.k = r.k ${more}`, {
    mode: 'append',
    sources: ['a', 'b'],
  });
const CENTS = 'SELECT k, n * 100 AS n FROM a';

async function notesOn(before, next) {
  const change = await changeOf(before, next);
  const { operators } = await withMixedDefinitions(
    await planOf(before),
    await planOf(next),
    change,
  );
  return operators.flatMap(({ notes }) => notes).filter((note) => note.includes('two definitions'));
}

// prettier-ignore
test.for([
  ['a filter', where('n > 0'), where('n >= 0'), 'a filter changes, so its stored totals will mix two definitions. A rebuild corrects that'],
  ['a filter of an earlier step', after('FROM a WHERE n > 0', 'SELECT DISTINCT k FROM a'), after('FROM a', 'SELECT DISTINCT k FROM a'), 'a filter changes in step _clean, so its seen keys'],
  ['a column of an earlier step', after('SELECT k, n FROM a'), after(CENTS), 'total is made of other values, so'],
  ['a DISTINCT in an earlier step', after('SELECT k, n FROM a'), after('SELECT DISTINCT k, n FROM a'), 'step _clean changes, so'],
  ['a lookup', lookup('towns', 'old.json'), lookup('towns', 'new.json'), 'a lookup changes, so'],
  ["a source's format", source({}), source({ timestampFormat: 'epochMillis' }), 'source a reads or decodes other records, so'],
  ["a condition on a join's side", joined('a', 'AND l.n > 0'), joined('a'), 'a filter changes, so its stored rows'],
  ["a column of a join's side", joined('(SELECT k, n FROM a)'), joined(`(${CENTS})`), 'n is made of other values, so its stored rows'],
])('an edit of %s is pointed out', async ([, before, next, note]) => {
  expect(await notesOn(before, next)).toEqual([expect.stringContaining(note)]);
});

// prettier-ignore
test.for([
  ['layout, aliases and the order of conditions', where("n > 0 AND g = 'x'"), one("select x.K as key, SUM(x.n) as s from a x -- mended\nwhere 'x' = g and (x.n > 0) group by 1")],
  ['a filter that moves into an earlier step', where('n > 0'), after('FROM a WHERE n > 0')],
  ['a column of an earlier step that nothing uses', after('SELECT k, n FROM a'), after('SELECT n + 1 AS m, k, n FROM a')],
  ['a condition on the result', one(TOTALS), one(`${TOTALS} HAVING total > 1`, { mode: 'complete' })],
  ['a renamed step and table', lookup('towns', 'old.json'), specWith({ t: lookup('cities', 'old.json', 'c').steps[0].sql }, { tables: lookup('cities', 'old.json').tables, migrations: [{ id: 'x', step: 't', renamedFrom: 's' }] })],
  ["a source's limits", source({}), source({ maxRowsPerTrigger: 5 })],
  ['totals that a set converts', after('SELECT k, n FROM a'), after(CENTS, TOTALS, { migrations: [{ id: 'x', step: 's', set: { total: 'total * 100' } }] })],
])('nothing is said of %s', async ([, before, next]) => {
  expect(await notesOn(before, next)).toEqual([]);
});

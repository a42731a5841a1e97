import { expect, test } from 'vitest';
import { storageOf } from '../../../engine/checkpoint/commit-record.ts';
import { isOperation } from '../../../engine/plan/plan.ts';
import { totalCounts } from '../../../engine/state/rows.ts';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';

const TABLES = ['a', 'b'].map((name) =>
  fileSource(name, 'id INTEGER, k VARCHAR, n INTEGER, f DOUBLE', undefined, { primaryKey: ['id'] }),
);
const queryOf = (sql) => new TestQuery(specOf(TABLES, [{ name: 'q', sql }], 'changes'));

test.for([
  ['SELECT a.id FROM a FULL JOIN b ON a.k = b.k AND a.n < b.n', ['incrementalJoin']],
  ['SELECT id FROM a WHERE NOT EXISTS (FROM b WHERE b.k = a.k)', ['incrementalJoin']],
  ['SELECT a.id FROM a LEFT JOIN b ON a.n < b.n', ['recompute']],
  [
    'SELECT (SELECT avg(n) FROM b WHERE b.k = a.k) AS x FROM a',
    ['linearAggregate', 'incrementalJoin'],
  ],
  ['SELECT (SELECT avg(f) FROM b WHERE b.k = a.k) AS x FROM a', ['recompute']],
  ['SELECT (SELECT sum(k::INTEGER) FROM b WHERE b.n = a.n) AS x FROM a', ['recompute']],
  ['SELECT (SELECT count(*) FROM b WHERE b.f = a.n) AS x FROM a', ['recompute']],
])('%s runs on %j', async ([sql, kinds]) => {
  const { nodes } = await queryOf(sql).plan();
  const own = nodes.filter(isOperation).filter(({ id }) => /^q(#\d+)?$/.test(id));
  expect(own.map(({ kind }) => kind)).toEqual(kinds);
});

test('a join stores only the rows that some branch of an OR can use', async () => {
  const query = queryOf(
    "SELECT a.id FROM a JOIN b USING (id) WHERE a.k = 'x' AND b.n = 1 OR a.k = 'y' AND b.n = 2",
  );
  const rows = ['x', 'y', 'z'].map((k, id) => ({ id, k, n: id * 2 }));
  expect(await query.feed({ a: rows, b: rows })).toEqual([{ id: 1, _change: 'insert' }]);
  const { state, steps } = await query.lastCommit();
  const { storage } = steps.find(({ name }) => name === 'q');
  const { added } = totalCounts(state.layers, (table) => storageOf(table) === storage);
  expect(added).toBe(3);
});

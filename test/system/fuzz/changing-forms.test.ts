// Forms of SQL that the random queries do not draw, over tables that change at random.
import { test } from 'vitest';
import { expectToFollow, randomRounds } from '../../engine/operators/changing.ts';

const QUERIES = {
  joins: [
    'SELECT a.k, s.n FROM a, s, b WHERE s.id = b.id AND a.n < b.n AND b.f > 0',
    'SELECT s.n, b.k FROM s RIGHT JOIN b ON s.id = b.id',
    'SELECT a.id, b.n FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.id >= b.id',
    'SELECT label, a.id FROM names LEFT JOIN a USING (k)',
    'SELECT count(*) AS pairs FROM a, b',
    'SELECT count(*) AS c FROM a FULL JOIN b ON a.k = b.k AND a.n > 0 AND b.n < a.id',
    'SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.n < b.n',
    "SELECT a.id, b.id AS other FROM a, b WHERE a.id = b.id AND (a.k = 'x' AND b.n IN (0, 1) OR a.n BETWEEN 1 AND 3 AND b.k = 'y')",
    "SELECT a.id, b.id AS other FROM a, b WHERE a.k = 'x' AND b.n = 1 OR b.k = 'y'",
    'SELECT a.f, b.f AS g FROM a RIGHT JOIN b ON a.n IS NOT DISTINCT FROM b.n AND b.f > 0 AND a.f < 2',
    'SELECT 1 AS one FROM a ANTI JOIN b ON a.n = b.n AND a.f > 0',
    "SELECT list_transform([1, n], lambda x: if(x > id, {'k': k, 'x': x}, NULL)) AS l, unnest(if(n > 0, [n, id], [])) AS u FROM a",
    'SELECT a.id, top FROM a, LATERAL (SELECT n AS top FROM b WHERE b.k = a.k ORDER BY n DESC LIMIT 2)',
  ],
  aggregates: [
    'SELECT max(n) AS high, list(id ORDER BY id) AS ids FROM b',
    'SELECT k, n, grouping(k, n) AS level, sum(d) AS d FROM a GROUP BY ROLLUP (k, n)',
    'SELECT k, histogram(n) AS h, max(n, 2) AS top, geomean(d) AS g, list(DISTINCT n ORDER BY n) AS ns FROM s GROUP BY k',
    'SELECT count(*) AS c, sum(n) AS n FROM s WHERE id > 6',
    'SELECT DISTINCT k, n > 0 AS positive FROM a',
  ],
  subqueries: [
    'SELECT id FROM a WHERE EXISTS (FROM b WHERE b.k = a.k AND b.id <> a.id AND b.n > 0)',
    'SELECT a.id FROM a JOIN s USING (id) WHERE a.k IN (SELECT k FROM b GROUP BY k HAVING count(*) > 1)',
    'SELECT id, (SELECT count(n) + coalesce(sum(d), a.id) FROM b WHERE a.k = b.k AND b.n = a.n AND f > 0) AS x FROM s AS a',
    'SELECT id FROM a WHERE n < (SELECT 2 * avg(n) FROM a AS other WHERE other.k = a.k)',
    'SELECT id, (SELECT count(*) FROM b WHERE b.d = a.f) AS c FROM a',
    'SELECT id FROM a WHERE n > ALL (SELECT n FROM b WHERE id > 5)',
    'SELECT id FROM a WHERE n >= (SELECT avg(n) FROM b) OR k IS NULL',
    'SELECT k, sum(n) AS n FROM a GROUP BY k HAVING sum(n) > (SELECT count(*) FROM s WHERE s.k = a.k)',
    'SELECT id, ARRAY(SELECT b.id FROM b WHERE b.k = a.k ORDER BY b.id DESC) AS ids FROM a',
    'SELECT id, (WITH t AS (SELECT n FROM b WHERE b.k = a.k) SELECT max(n) FROM t) AS top FROM a',
    'SELECT k FROM a GROUP BY k HAVING EXISTS (FROM b WHERE b.n < max(a.n))',
    'SELECT k FROM a GROUP BY k HAVING count(*) > (SELECT count(*) FROM names WHERE length(label) < max(n))',
    'SELECT (SELECT max(a.n) FROM b LIMIT 1) AS top FROM a',
    'WITH t AS (SELECT k, sum(n) AS n FROM a GROUP BY k) SELECT k FROM t WHERE n = (SELECT max(n) FROM t)',
  ],
  'sets and rankings': [
    'SELECT k FROM a UNION SELECT k FROM s',
    'SELECT k, n FROM a INTERSECT SELECT k, n FROM b',
    'SELECT k FROM s EXCEPT ALL SELECT k FROM b',
    'WITH r AS (SELECT k, n, rank() OVER (PARTITION BY k ORDER BY n) AS place FROM s) FROM r WHERE place <= 2',
    'SELECT DISTINCT ON (k) k, id FROM b ORDER BY n, id',
    'SELECT k, count(*) AS c FROM a GROUP BY k ORDER BY c',
    'WITH RECURSIVE r(id) AS (SELECT id FROM a UNION SELECT n FROM b JOIN r USING (id)) FROM r',
    "SELECT * SIMILAR TO '[kn]' FROM a",
  ],
  'columns picked by COLUMNS()': [
    "SELECT COLUMNS('^[kn]$') FROM a",
    "SELECT COLUMNS(['n', 'id']) * 2 AS 'twice_\\0' FROM s WHERE COLUMNS('^[kn]$') IS NOT NULL AND id > 1",
    "SELECT k, max(COLUMNS(lambda c: c IN ('id', 'n'))) FROM a GROUP BY ALL",
    'SELECT n, id FROM (SELECT COLUMNS(* EXCLUDE (k))::VARCHAR FROM a)',
    "SELECT concat(*COLUMNS('^k$')) AS one, COLUMNS('^(id|n)$') + COLUMNS('^(id|n)$') FROM a",
    "SELECT COLUMNS('^[kn]$') FROM (SELECT k, id FROM a) LEFT JOIN (SELECT k, n FROM b) USING (k)",
  ],
};

test.for(Object.entries(QUERIES))(
  '%s follow their tables through inserts, updates and deletes',
  ([, queries]) => expectToFollow(queries, randomRounds(30, 3)),
);

test('a whole result is written though none of its columns is used', () =>
  expectToFollow(['SELECT 1 AS one FROM (SELECT k FROM a LIMIT 2)'], randomRounds(4, 2), {
    modesOf: () => ['complete'],
  }));

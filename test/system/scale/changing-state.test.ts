// State that does not fit in memory. Each of the table, the join and the recompute stores all the text.
import { expect, test } from 'vitest';
import { sumOf } from '../../engine/operators/changing.ts';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';

/** DuckDB gets 96 MiB of this, and the three copies of the text come to 320 MB. */
const TIGHT = { resources: { limits: { cpu: 1, memory: '256Mi' } } };
const [ROWS, ROW_BYTES, FILES, SHOPS] = [80_000, 1330, 10, 2000];

const sources = [
  fileSource('orders', 'id INTEGER, shop INTEGER, note VARCHAR', undefined, { primaryKey: ['id'] }),
  fileSource('shops', 'id INTEGER, region INTEGER', undefined, { primaryKey: ['id'] }),
];
const spec = (pick) =>
  specOf(
    sources,
    [
      'SELECT orders.*, region FROM orders JOIN shops ON shop = shops.id',
      `SELECT region, shop, ${pick}(note) AS note FROM step1 GROUP BY ALL`,
      'SELECT region, count(*) AS shops, sum(left(note, 6)::INTEGER) AS total FROM step2 GROUP BY ALL',
    ],
    'changes',
    TIGHT,
  );

test('a table, a join and a recompute larger than memory stay right through changes, a restart and a backfill', async () => {
  const query = new TestQuery(spec('max'));
  const orders = new Map();
  const regions = Array.from({ length: SHOPS }, (_, id) => id % 5);
  const order = (id, version) => {
    const [shop, number] = [
      Math.floor((id * SHOPS) / ROWS + version) % SHOPS,
      100_000 + ((id * 7919 + version) % 899_981),
    ];
    orders.set(id, { shop, number });
    return { id, shop, note: `${number}`.padEnd(ROW_BYTES, `${id} `) };
  };
  const expected = (pick) => {
    const picked = new Map();
    for (const { shop, number } of orders.values())
      picked.set(shop, pick(number, picked.get(shop) ?? number));
    const totals = [0, 1, 2, 3, 4].map((region) => ({ region, shops: 0, total: 0 }));
    for (const [shop, number] of picked) {
      totals[regions[shop]].shops++;
      totals[regions[shop]].total += number;
    }
    return totals.map((row) => JSON.stringify(row));
  };
  const some = (count, idOf, version) =>
    Array.from({ length: count }, (_, n) => order(idOf(n), version));

  query.add(
    'shops',
    regions.map((region, id) => ({ id, region })),
  );
  for (let file = 0; file < FILES; file++)
    query.add(
      'orders',
      some(ROWS / FILES, (n) => file * (ROWS / FILES) + n, 0),
    );
  const log = await query.feed({ orders: some(500, (n) => n * 151, 1) });
  expect(sumOf(log)).toEqual(expected(Math.max));

  // The first batch after the restart has both the backfill and changes, and the second only changes.
  query.spec = spec('min');
  regions[7] = 4;
  query.add('shops', [{ id: 7, region: 4 }]);
  for (const version of [2, 3])
    query.add(
      'orders',
      some(50, (n) => n * 1499, version),
    );
  log.push(...(await query.feed({})));
  expect(sumOf(log)).toEqual(expected(Math.min));
});

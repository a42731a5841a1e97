// What the webhook admits. What a checkpoint holds is taken from the real engine's report.
import { describe, expect, test } from 'vitest';
import { admissionReview } from '../../admission/protocol.ts';
import { review } from '../../admission/review.ts';
import { validate } from '../../admission/validate.ts';
import { settingsDigest } from '../../operator/resources/template.ts';
import { fileSource, specOf, TestQuery } from '../support/query.ts';

const CONFIG = {
  pods: { image: 'weir:2' },
  defaultStore: 'default',
  stores: [
    { name: 'default', namespaces: ['*'] },
    { name: 'ours', namespaces: ['shop'] },
    { name: 'theirs', namespaces: ['bank'] },
  ],
};
const VALID = { kind: 'valid' };
const refused = (text: string) => ({ kind: 'refused', message: expect.stringContaining(text) });
const unchecked = (text: string) => ({ kind: 'unchecked', message: expect.stringContaining(text) });

const selecting = (columns: string, more = {}, name = 'totals') =>
  specOf(
    [fileSource('input', 'k BIGINT, n BIGINT')],
    [{ name, sql: `SELECT ${columns} FROM input GROUP BY ALL` }],
    'update',
    more,
  );
const COUNTS = selecting('k, count(*) AS seen');
const REKEYED = selecting('k, n, count(*) AS seen');
const BROKEN = selecting('nope, count(*) AS seen');

function requestFor(spec: object, old?: { spec: object; status?: object }, more = {}) {
  const metadata = { name: 'totals', namespace: 'shop', generation: 1 };
  const status = old && { observedGeneration: 1, ...old.status };
  const object = { metadata: { ...metadata, ...more }, spec, status };
  const oldObject = old ? { metadata, spec: old.spec, status } : null;
  return admissionReview.parse({ request: { uid: '1', object, oldObject } }).request;
}

function reviewOf(...args: Parameters<typeof requestFor>) {
  const { object, oldObject } = requestFor(...args);
  return review(CONFIG, object, oldObject ?? undefined, validate);
}

/** The query after these specs have run in turn. */
async function having(...specs: object[]) {
  const query = new TestQuery(specs[0]);
  let storedPlan;
  for (const spec of specs) {
    query.spec = spec;
    ({ storedPlan } = (await query.run()).report);
  }
  return { spec: specs.at(-1), status: { storedPlan } };
}

describe('a new query', () => {
  test.each([
    [selecting('k,, n'), 'step totals (spec.steps[0].sql): '],
    [BROKEN, 'nope'],
    [{ ...BROKEN, suspend: true }, 'nope'],
    [{ ...COUNTS, timeZone: 'Mars/Olympus' }, 'spec.timeZone: Mars/Olympus is not a time zone'],
    [{ ...COUNTS, resources: { limits: { memory: 'lots' } } }, 'spec.resources.limits.memory: '],
    [{ ...COUNTS, checkpoint: { store: 'theirs' } }, 'named theirs (it has: default, ours)'],
    [{ ...COUNTS, sources: [{ name: 'input', file: { path: 'in' } }] }, 'Add a schema'],
  ])('is refused for its problem (%#)', async (spec, text) => {
    expect(await reviewOf(spec)).toEqual(refused(text));
  });

  test('is admitted when it is valid', async () => {
    expect(await reviewOf({ ...COUNTS, checkpoint: { store: 'ours' } })).toEqual(VALID);
  });

  test('is left to its driver when columns would have to be read', async () => {
    const sources = [{ name: 'input', format: 'parquet', file: { path: '/nowhere' } }];
    const tables = [
      { name: 'names', postgres: { url: 'postgres://db.invalid/x', sql: 'TABLE t' } },
    ];
    expect(await reviewOf({ ...BROKEN, sources })).toEqual(unchecked('source input'));
    expect(await reviewOf({ ...BROKEN, tables })).toEqual(unchecked('it has no schema'));
  });
});

describe('an edit', () => {
  test('that does not fit the state is refused, and the migration in the message lets it through', async () => {
    const old = await having(COUNTS);
    const renamed = selecting('k, count(*) AS seen', {}, 'sums');
    const entry = '{id: rename-sums, step: sums, renamedFrom: totals}';
    expect(await reviewOf(renamed, old)).toEqual(refused(entry));
    const suspended = { ...old, spec: { ...COUNTS, suspend: true } };
    expect(await reviewOf(renamed, suspended)).toEqual(refused(entry));
    const migrations = [{ id: 'rename-sums', step: 'sums', renamedFrom: 'totals' }];
    expect(await reviewOf({ ...renamed, migrations }, old)).toEqual(VALID);
  });

  test('is not compared with a spec that the checkpoint does not hold', async () => {
    const { status } = await having(COUNTS);
    expect(await reviewOf(COUNTS, { spec: REKEYED, status })).toEqual(VALID);
    expect(await reviewOf(COUNTS, { spec: BROKEN, status })).toEqual(VALID);
    expect(await reviewOf(REKEYED, { spec: COUNTS })).toEqual(VALID);
    const behind = { ...status, observedGeneration: 0 };
    expect(await reviewOf(REKEYED, { spec: COUNTS, status: behind })).toEqual(VALID);
    const restoring = { ...REKEYED, restoreFrom: { snapshot: 'earlier' } };
    expect(await reviewOf(restoring, { spec: COUNTS, status })).toEqual(VALID);
    expect(await reviewOf(BROKEN, { spec: REKEYED, status })).toEqual(refused('nope'));
  });

  test('with a rebuild is admitted, and so are the old spec and a further edit while that runs', async () => {
    const old = await having(COUNTS);
    const migrations = [{ id: 'by-n', step: 'totals', rebuild: true }];
    const mended = { ...REKEYED, migrations };
    expect(await reviewOf(mended, old)).toEqual(VALID);
    const rebuilding = { ...old, spec: mended };
    expect(await reviewOf(COUNTS, rebuilding)).toEqual(VALID);
    const further = selecting('n, sum(k) AS total', { migrations });
    expect(await reviewOf(further, rebuilding)).toEqual(VALID);
  });

  test('knows a migration that was applied, and has since left the spec', async () => {
    const migrations = [{ id: 'discard-totals', step: 'totals', discard: true }];
    const gone = [{ id: 'rename', step: 'totals', renamedFrom: 'long_gone' }];
    const old = await having({ ...COUNTS, migrations: [...migrations, ...gone] }, COUNTS);
    expect(await reviewOf({ ...COUNTS, migrations: gone }, old)).toEqual(VALID);
    expect(await reviewOf({ ...REKEYED, migrations }, old)).toEqual(refused('migrations:'));
  });

  test.each([
    { suspend: true, stop: { mode: 'drain' } },
    { executors: 3 },
    { resources: { limits: { memory: '4Gi' } } },
    { restoreFrom: { snapshot: 'earlier' } },
    { checkpoint: { store: 'gone', onDelete: 'delete' } },
  ])('that leaves a faulty pipeline alone is admitted: %j', async (fields) => {
    const spec = { ...BROKEN, checkpoint: { store: 'gone' } };
    expect(await reviewOf({ ...spec, ...fields }, { spec })).toEqual(VALID);
  });

  test('is admitted once the query is being deleted', async () => {
    const deleted = { deletionTimestamp: '2026-01-31T09:00:00Z' };
    expect(await reviewOf(BROKEN, { spec: COUNTS }, deleted)).toEqual(VALID);
  });

  test('cannot move a query to another checkpoint, and can undo that', async () => {
    const status = { checkpoint: { store: 'default', name: 'shop/totals', id: '1' } };
    const moved = { ...COUNTS, checkpoint: { store: 'ours' } };
    expect(await reviewOf(moved, { spec: COUNTS, status })).toEqual(
      refused('keeps its checkpoint'),
    );
    expect(await reviewOf(COUNTS, { spec: moved, status })).toEqual(VALID);
  });
});

test('a query on another image is warned, until a restart brings it to this one', async () => {
  expect(await reviewOf({ ...BROKEN, image: 'weir:3' })).toEqual(unchecked('nope'));
  expect(await reviewOf({ ...BROKEN, image: 'weir:2' })).toEqual(refused('nope'));
  const podSettings = settingsDigest(requestFor(COUNTS).object);
  const old = { spec: COUNTS, status: { image: 'weir:1', podSettings } };
  expect(await reviewOf(BROKEN, old)).toEqual(unchecked('it runs the image weir:1'));
  const restart = { annotations: { 'weir.dev/restart': '1' } };
  expect(await reviewOf(BROKEN, old, restart)).toEqual(refused('nope'));
});

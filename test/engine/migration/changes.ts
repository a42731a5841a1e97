// Specs that change, and what is said of the change.
import { parse } from 'yaml';
import { planChange } from '../../../engine/migration/change.ts';
import { CommitLog } from '../../../engine/checkpoint/commit-log.ts';
import { Database } from '../../../engine/sql/database.ts';
import { withNetChanges, writeLayer } from '../../../engine/state/layers.ts';
import { fileSource, specOf, TestQuery } from '../../support/query.ts';

export const SCHEMA = 'k VARCHAR, g VARCHAR, n INTEGER, ts TIMESTAMP';

/** A spec over the sources `a` and `b`. Each step has a sink, unless a later one reads it. */
export function specWith(steps: Record<string, string | object>, options = {}) {
  const { mode = 'update', schema = SCHEMA, delay = '0s', sources = ['a'], ...more } = options;
  const list = Object.entries(steps).map(([name, step]) =>
    typeof step === 'string' ? { name, sql: step } : { name, ...step },
  );
  const sinks = list
    .filter(({ name }) => !name.startsWith('_'))
    .map(({ name, mode: own }) => ({ name, from: name, console: {}, outputMode: own ?? mode }));
  return specOf(
    sources.map((source) =>
      typeof source === 'string' ? fileSource(source, schema, delay ?? undefined) : source,
    ),
    list.map(({ mode: _mode, ...step }) => step),
    mode,
    { sinks, ...more },
  );
}

const plans = new Map();

export function planOf(spec) {
  const key = JSON.stringify(spec);
  if (!plans.has(key)) plans.set(key, new TestQuery(spec).plan());
  return plans.get(key);
}

export async function changeOf(before, after) {
  return planChange(await planOf(before), await planOf(after));
}

export function refusalOf(attempt: Promise<unknown>) {
  return attempt.then(
    () => Promise.reject(new Error('the change was accepted')),
    (error) => (error.reason === 'ChangeRefused' ? error.message : Promise.reject(error)),
  );
}

/** The lists of entries that a refusal prints, read as the Kubernetes tools read YAML. */
export function listsIn(refusal: string) {
  const lists = refusal.match(/^migrations:.*(\n {2}- .*)*/gm);
  return lists.map((list) => parse(list, { version: '1.1' }).migrations);
}

/** The list that replays nothing. */
export function pasted(refusal: string) {
  return listsIn(refusal).at(-1);
}

/** Leaves the checkpoint as a DuckDB with another hash function would have. */
export function hashOtherwise(query) {
  return query.withCheckpoint(async (checkpoint) => {
    const [database, { signal }] = [await Database.open(), new AbortController()];
    const store = { connection: await database.connect(), checkpoint, signal };
    const lease = await checkpoint.acquireLease('other', 60_000);
    const commitLog = await CommitLog.open(checkpoint, lease, signal);
    const { state, plan } = commitLog.head;
    const segments = await withNetChanges(store, 'other', state.layers, Boolean, (tables) =>
      writeLayer(
        store,
        commitLog.newId(),
        [...tables].map(([name, all]) => ({
          name,
          select: `SELECT * REPLACE (hash("#hash") AS "#hash") FROM ${all}`,
        })),
      ),
    );
    await commitLog.commit((head) => ({
      ...head,
      plan: { ...plan, duckdbVersion: 'v0.0.1' },
      state: { ...state, layers: [{ firstRowId: 1, endRowId: state.nextRowId, segments }] },
    }));
    await Promise.all([checkpoint.releaseLease(lease), database.close()]);
  });
}

// Specs that change, and what is said of the change.
import { parse } from 'yaml';
import { planChange } from '../../../engine/migration/change.ts';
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

/** The entries that a refusal prints, read as the Kubernetes tools read YAML. */
export function pasted(refusal: string) {
  return parse(refusal.slice(refusal.search(/^migrations:/m)), { version: '1.1' }).migrations;
}

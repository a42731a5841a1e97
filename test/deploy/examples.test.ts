import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { loadManifest } from '../../cli/manifest.ts';
import { runTest } from '../../cli/test.ts';
import { sorted, TestQuery } from '../support/query.ts';
import { jsonLines } from '../support/weir.ts';

const ROOT = resolve(import.meta.dirname, '../../deploy/examples');
const examples = readdirSync(ROOT, { recursive: true })
  .filter((path) => path.endsWith('/expected.jsonl'))
  .map((path) => path.split('/')[0]);

test('the README lists every example', () => {
  const readme = readFileSync(join(ROOT, 'README.md'), 'utf8');
  expect(examples.length).toBeGreaterThanOrEqual(10);
  for (const name of examples) expect(readme).toContain(`(${name}/query.yaml)`);
});

test.for(examples)('%s gives its expected rows, tested and run as it is', async (name) => {
  const inside = (file) => join(ROOT, name, file);
  const { query, folder } = await loadManifest(inside('query.yaml'));
  const verdict = await runTest(inside('query.yaml'), {
    input: query.spec.sources.map((source) => `${source.name}=${inside(`${source.name}.jsonl`)}`),
    expect: [`out=${inside('expected.jsonl')}`],
    flush: true,
  });
  expect(verdict).toEqual({ passed: true, report: expect.stringMatching(/^out: [1-9]/) });

  const { rows } = await new TestQuery(query.spec).run({ folder });
  expect(sorted(rows)).toEqual(sorted(jsonLines(readFileSync(inside('expected.jsonl'), 'utf8'))));
});

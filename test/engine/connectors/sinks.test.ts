import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { sink } from '../../../crds/sink.ts';
import { checkSink, openSink } from '../../../engine/connectors/sinks.ts';
import { INSTANT } from '../../../engine/sql/columns.ts';
import { sinkContext } from './pieces.ts';

test('the manual has an example of every sink, which is valid and opens with no I/O', async () => {
  const manual = readFileSync(new URL('../../../docs/sinks.md', import.meta.url), 'utf8');
  const examples = [...manual.matchAll(/```yaml\n(.*?)```/gs)].flatMap(
    ([, yaml]) => parse(yaml).sinks,
  );
  const columns = [
    { name: 'window_start', type: INSTANT },
    { name: 'page', type: 'VARCHAR' },
    { name: 'views', type: 'HUGEINT' },
  ];
  for (const spec of examples.map((example) => sink.parse(example))) {
    checkSink(spec, columns);
    await (await openSink(spec.name, spec, sinkContext())).close();
  }
  expect(examples.flatMap(Object.keys)).toEqual(
    expect.arrayContaining(['file', 'redis', 'postgres', 'kafka', 'http', 'console']),
  );
});

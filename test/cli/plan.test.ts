import { expect, test } from 'vitest';
import { specWith } from '../engine/migration/changes.ts';
import { TestQuery } from '../support/query.ts';
import { manifestOf, weir } from '../support/weir.ts';

const counts = (seconds) =>
  `SELECT window_start, count(*) AS c FROM tumble(a, ts, INTERVAL ${seconds} SECOND) GROUP BY ALL`;
const TOTALS = 'SELECT k, sum(n) AS total FROM a GROUP BY k';

test('with --from, it shows for each step what is kept, merged, started empty or dropped', async () => {
  const before = specWith({ same: TOTALS, wider: TOTALS, counts: counts(10), gone: TOTALS });
  const after = specWith(
    {
      same: TOTALS.replace('GROUP', 'WHERE n > 0 GROUP'),
      wider: TOTALS.replace('total', 'total, max(n) AS high'),
      counts: counts(60),
      fresh: TOTALS,
      plain: 'FROM a',
    },
    {
      migrations: [
        { id: 'retire', step: 'gone', discard: true },
        { id: 'high', step: 'wider', reset: ['high'] },
        { id: 'minutes', step: 'counts', keep: ['window_start'] },
      ],
    },
  );
  const query = new TestQuery(before);
  query.write('old.yaml', JSON.stringify(manifestOf(before)));
  query.write('new.yaml', JSON.stringify(manifestOf(after)));
  const { code, stdout } = await weir(['plan', 'new.yaml', '--from', 'old.yaml'], {
    cwd: query.folder,
  });
  expect(code).toBe(0);
  expect(stdout.split('\n')).toEqual([
    'Against old.yaml:',
    '',
    'source a: offsets kept',
    'step same: state kept',
    '  - a filter changes, so its stored totals will mix two definitions. A rebuild corrects that',
    'step wider: state kept and rewritten',
    '  - high is new, and counts from now on',
    'step counts: state merged',
    '  - open windows of 10s merge into windows of 1m',
    '  - the windows that are open now lack the parts already written',
    'step fresh: starts empty',
    'step plain: keeps no state',
    'step gone: its stored state is dropped',
    'migrations to apply: retire, high, minutes',
    '',
  ]);
});

test('against a checkpoint, a refused change exits with 2, prints the entry, and touches nothing', async () => {
  const query = new TestQuery(specWith({ s: TOTALS }, { delay: null }));
  await query.feed({ a: [{ k: 'p', n: 1 }] });
  const head = await query.lastCommit();
  const spec = specWith(
    { s: 'SELECT k, g, sum(n) AS total FROM a GROUP BY ALL' },
    { checkpoint: { name: query.name } },
  );
  const file = query.write('new.yaml', JSON.stringify(manifestOf(spec)));
  const { code, stderr } = await weir(['plan', file, '--checkpoint', query.location]);
  expect(code).toBe(2);
  expect(stderr).toMatch(/^step s: g is a new key/m);
  expect(stderr).toContain('migrations:\n  - {id: change-s, step: s, set: {g: "NULL"}}\n');
  expect(await query.lastCommit()).toEqual(head);
});

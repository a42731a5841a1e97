import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { promtool } from '../support/prometheus.ts';

const CASES = 'deploy/prometheus/alerts.test.yaml';

test('alerts fire when they should, and only then', async () => {
  expect(await promtool(['test', 'rules', CASES])).toEqual({
    code: 0,
    output: expect.stringContaining('SUCCESS'),
  });
});

test('every alert has a case in which it fires, and an entry in the manual', () => {
  const { groups } = parse(readFileSync('deploy/prometheus/alerts.yaml', 'utf8'));
  const alerts = new Set(groups.flatMap(({ rules }) => rules.map(({ alert }) => alert)));
  const firing = parse(readFileSync(CASES, 'utf8'))
    .tests.flatMap(({ alert_rule_test }) => alert_rule_test)
    .filter(({ exp_alerts }) => exp_alerts);
  expect(new Set(firing.map(({ alertname }) => alertname))).toEqual(alerts);
  expect(new Set(readFileSync('docs/monitoring.md', 'utf8').match(/(?<=`)Weir\w+/g))).toEqual(
    alerts,
  );
});

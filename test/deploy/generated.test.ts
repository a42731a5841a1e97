// `npm run dashboards` writes these files anew.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fleetDashboard } from '../../deploy/grafana/fleet.ts';
import { queryDashboard } from '../../deploy/grafana/query.ts';

test.for([
  ['query', queryDashboard],
  ['fleet', fleetDashboard],
])('the JSON of the %s dashboard is current', async ([name, dashboard]) => {
  for (const folder of ['deploy/grafana', 'helm/weir/monitoring'])
    await expect(`${JSON.stringify(dashboard, null, 2)}\n`).toMatchFileSnapshot(
      `../../${folder}/${name}.json`,
    );
});

test("the chart's alert rules are current", async () => {
  const rules = readFileSync('deploy/prometheus/alerts.yaml', 'utf8');
  await expect(rules).toMatchFileSnapshot('../../helm/weir/monitoring/alerts.yaml');
});

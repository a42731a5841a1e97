// What both dashboards are built from.
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder, PromQueryFormat } from '@grafana/grafana-foundation-sdk/prometheus';
import * as stat from '@grafana/grafana-foundation-sdk/stat';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';

export const QUERY_UID = 'weir-query';

const datasource = { type: 'prometheus', uid: '${datasource}' };

type Panel = stat.PanelBuilder | table.PanelBuilder | timeseries.PanelBuilder;

/** PromQL, by the legend or the column's heading that it goes under. */
type Queries = Readonly<Record<string, string>>;

interface Board {
  readonly uid: string;
  readonly title: string;
  readonly variables: readonly dashboard.QueryVariableBuilder[];
  readonly rows: Readonly<Record<string, readonly Panel[]>>;
}

export function board({ uid, title, variables, rows }: Board): dashboard.Dashboard {
  const siblings = new dashboard.DashboardLinkBuilder('Weir')
    .type(dashboard.DashboardLinkType.Dashboards)
    .tags(['weir'])
    .keepTime(true);
  const builder = new dashboard.DashboardBuilder(title)
    .uid(uid)
    .tags(['weir'])
    .time({ from: 'now-1h', to: 'now' })
    .refresh('30s')
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(siblings)
    .variables([
      new dashboard.DatasourceVariableBuilder('datasource').type('prometheus'),
      ...variables,
    ]);
  let id = 0;
  for (const [heading, panels] of Object.entries(rows)) {
    builder.withRow(new dashboard.RowBuilder(heading).id(++id));
    for (const panel of panels) builder.withPanel(panel.id(++id).datasource(datasource));
  }
  return builder.build();
}

/** Offers the values that a label has among these series. */
export function variable(label: string, series: string): dashboard.QueryVariableBuilder {
  return new dashboard.QueryVariableBuilder(label)
    .datasource(datasource)
    .query(`label_values(${series}, ${label})`)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc);
}

/** One number, as it is now. It turns red at `alarmAt`. */
export function figure(
  title: string,
  unit: string,
  promql: string,
  alarmAt?: number,
): stat.PanelBuilder {
  const steps = [
    { value: null, color: 'text' },
    ...(alarmAt === undefined ? [] : [{ value: alarmAt, color: 'red' }]),
  ];
  return new stat.PanelBuilder()
    .title(title)
    .unit(unit)
    .span(4)
    .height(4)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']))
    .thresholds(
      new dashboard.ThresholdsConfigBuilder().mode(dashboard.ThresholdsMode.Absolute).steps(steps),
    )
    .withTarget(target(promql, 0).instant());
}

export function chart(
  title: string,
  unit: string,
  description: string,
  lines: Queries,
): timeseries.PanelBuilder {
  return new timeseries.PanelBuilder()
    .title(title)
    .description(description)
    .unit(unit)
    .span(8)
    .height(8)
    .axisSoftMin(0)
    .fillOpacity(8)
    .showPoints(common.VisibilityMode.Never)
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi))
    .targets(
      Object.entries(lines).map(([legend, promql], index) =>
        target(promql, index).range().legendFormat(legend),
      ),
    );
}

export interface Column {
  readonly heading: string;
  readonly unit: string;
  readonly promql: string;
}

/** A row for each query, whose name leads to its own dashboard. */
export function queryTable(title: string, columns: readonly Column[]): table.PanelBuilder {
  const url = `/d/${QUERY_UID}?var-namespace=\${__data.fields.namespace}&var-query=\${__data.fields.query}&\${datasource:queryparam}&\${__url_time_range}`;
  const panel = new table.PanelBuilder()
    .title(title)
    .span(24)
    .height(9)
    .withTransformation({ id: 'merge', options: {} })
    .withTransformation({ id: 'organize', options: { excludeByName: { Time: true } } })
    .overrideByName('query', [{ id: 'links', value: [{ title: 'Open', url }] }]);
  columns.forEach(({ heading, unit, promql }, index) =>
    panel
      .withTarget(target(promql, index).instant().format(PromQueryFormat.Table))
      .overrideByName(`Value #${refIdOf(index)}`, [
        { id: 'displayName', value: heading },
        { id: 'unit', value: unit },
      ]),
  );
  return panel;
}

/** PromQL for the metrics that `matchers` picks. Sums over pods, so the driver can be anywhere. */
export function within(
  matchers: string,
): Record<'now' | 'rate' | 'increase', (metric: string, ...by: string[]) => string> {
  const series = (metric: string): string => `weir_${metric}{${matchers}}`;
  const grouped = (operator: string, by: string[], inner: string): string =>
    by.length > 0 ? `${operator} by (${by.join(', ')}) (${inner})` : `${operator}(${inner})`;
  return {
    now: (metric, ...by) => grouped('sum', by, series(metric)),
    rate: (metric, ...by) => grouped('sum', by, `rate(${series(metric)}[$__rate_interval])`),
    increase: (metric, ...by) =>
      grouped('sum', by, `increase(${series(metric)}[$__rate_interval])`),
  };
}

function target(promql: string, index: number): DataqueryBuilder {
  return new DataqueryBuilder().refId(refIdOf(index)).datasource(datasource).expr(promql);
}

function refIdOf(index: number): string {
  return String.fromCharCode('A'.charCodeAt(0) + index);
}

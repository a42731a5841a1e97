import { board, chart, figure, queryTable, variable, within } from './parts.ts';

const CHOSEN = 'namespace=~"$namespace"';
const EACH = ['namespace', 'query'];
const { now, rate } = within(CHOSEN);
const operator = within('');

const gauge = (metric: string): string => `max by (namespace, query) (weir_${metric}{${CHOSEN}})`;
const highest = (promql: string): Record<string, string> => ({
  '{{namespace}}/{{query}}': `topk(10, ${promql})`,
});
const busy = rate('batch_processing_seconds_sum', ...EACH);
const input = rate('input_rows_total', ...EACH);
const backlog = now('backlog_rows', ...EACH);

export const fleetDashboard = board({
  uid: 'weir-fleet',
  title: 'Weir / Fleet',
  variables: [variable('namespace', 'weir_driver').multi(true).includeAll(true).allValue('.+')],
  rows: {
    Now: [
      figure('Queries', 'none', `count(${gauge('driver')})`),
      figure('Failing', 'none', `sum(${gauge('failing')})`, 1),
      figure('Behind', 'none', `sum(1 - ${gauge('keeping_up')})`, 1),
      figure('Executors', 'none', `sum(${gauge('executors')})`),
      figure('Input', 'rowsps', rate('input_rows_total')),
      figure('Checkpoints', 'bytes', `sum(${gauge('checkpoint_bytes')})`),
      queryTable('Queries', [
        { heading: 'Keeping up', unit: 'bool_yes_no', promql: gauge('keeping_up') },
        { heading: 'Failing', unit: 'bool_yes_no', promql: gauge('failing') },
        { heading: 'Executors', unit: 'none', promql: gauge('executors') },
        { heading: 'Busy', unit: 'percentunit', promql: busy },
        { heading: 'Input', unit: 'rowsps', promql: input },
        { heading: 'Backlog', unit: 'short', promql: backlog },
        { heading: 'Watermark lag', unit: 's', promql: gauge('watermark_lag_seconds') },
        { heading: 'State', unit: 'bytes', promql: gauge('state_bytes') },
      ]),
    ],
    'The ten highest': [
      chart('Busy', 'percentunit', 'The share of the time in which a batch runs.', highest(busy)),
      chart('Input', 'rowsps', 'Rows read.', highest(input)),
      chart('Backlog', 'short', 'Rows not read yet.', highest(backlog)),
      chart(
        'Watermark lag',
        's',
        'How far the watermark is behind the clock.',
        highest(gauge('watermark_lag_seconds')),
      ),
      chart(
        'Checkpoint',
        'bytes',
        'What the query keeps in its store, snapshots apart.',
        highest(gauge('checkpoint_bytes')),
      ),
      chart('Errors', 'ops', 'Tries that failed.', highest(rate('errors_total', ...EACH))),
    ],
    Operator: [
      chart('Queries by phase', 'none', 'In all namespaces.', {
        '{{phase}}': operator.now('operator_queries', 'phase'),
      }),
      chart('Scaling decisions', 'none', 'Changes of size, or of the reason to keep one.', {
        '{{reason}}': operator.increase('operator_scaling_decisions_total', 'reason'),
      }),
      chart('Stores', 'bool_yes_no', 'Whether the operator reaches each store.', {
        '{{store}}': 'min by (store) (weir_operator_store_up)',
      }),
      chart('Reconciles', 'ops', 'By result.', {
        '{{result}}': operator.rate('operator_reconciles_total', 'result'),
      }),
      chart('Reconcile time', 's', 'The 95th percentile.', {
        reconcile: `histogram_quantile(0.95, ${operator.rate('operator_reconcile_seconds_bucket', 'le')})`,
      }),
      chart('Queue', 'none', 'Queries that wait for a reconcile.', {
        waiting: operator.now('operator_queue_depth'),
      }),
    ],
  },
});

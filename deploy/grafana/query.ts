import { board, chart, figure, QUERY_UID, variable, within } from './parts.ts';

const QUERY = 'namespace="$namespace", query="$query"';
const { now, rate, increase } = within(QUERY);

/** While the driver moves, Prometheus can have the old one's gauges beside the new one's. */
const gauge = (metric: string): string => `max(weir_${metric}{${QUERY}})`;
/** Zero while there is no rebuild. */
const ofRebuild = (metric: string): string =>
  `${gauge(`rebuild_${metric}`)} or 0 * ${gauge('rebuilding')}`;
const batches = rate('batch_processing_seconds_count');
const busy = rate('batch_processing_seconds_sum');

export const queryDashboard = board({
  uid: QUERY_UID,
  title: 'Weir / Query',
  variables: [
    variable('namespace', 'weir_driver'),
    variable('query', 'weir_driver{namespace="$namespace"}'),
  ],
  rows: {
    Now: [
      figure('Keeping up', 'bool_yes_no', gauge('keeping_up')),
      figure('Failing', 'bool_yes_no', gauge('failing'), 1),
      figure('Busy', 'percentunit', busy, 0.95),
      figure('Input', 'rowsps', rate('input_rows_total')),
      figure('Backlog', 'short', now('backlog_rows')),
      figure('Executors', 'none', gauge('executors')),
    ],
    Speed: [
      chart('Processing time', 's', 'A query keeps up while batches take less than the interval.', {
        mean: `${busy} / ${batches}`,
        '95th percentile': `histogram_quantile(0.95, ${rate('batch_processing_seconds_bucket', 'le')})`,
        interval: gauge('trigger_interval_seconds'),
      }),
      chart(
        'Rows',
        'rowsps',
        'Processing is the rate while a batch runs: about the most that the query can take.',
        {
          arriving: gauge('load_arrival_rows_per_second'),
          'input {{source}}': rate('input_rows_total', 'source'),
          'output {{sink}}': rate('output_rows_total', 'sink'),
          processing: `${rate('input_rows_total')} / ${busy}`,
        },
      ),
      chart('Backlog', 'short', 'Rows not read yet.', {
        '{{source}}': now('backlog_rows', 'source'),
      }),
      chart('Delay', 's', 'Pending grows for as long as a batch that is due does not commit.', {
        'start after the trigger': gauge('scheduling_delay_seconds'),
        pending: gauge('batch_pending_seconds'),
      }),
      chart(
        'Watermark lag',
        's',
        'Windows close this long after their end. Empty without a watermark.',
        { lag: gauge('watermark_lag_seconds') },
      ),
      chart('Executors', 'none', 'Demand is how many the input would keep busy all the time.', {
        working: gauge('executors'),
        demand: gauge('load_demand_executors'),
        'wanted: {{reason}}': now('operator_wanted_executors', 'reason'),
      }),
    ],
    'Where the time goes': [
      chart('Phases of a batch', 's', 'More executors shorten execute, but not the overhead.', {
        '{{phase}}': `${rate('batch_phase_seconds_total', 'phase')} / scalar(${batches})`,
        overhead: `${rate('batch_overhead_seconds_sum')} / ${batches}`,
      }),
      chart('Steps', 's', 'Time in each batch, added up over executors.', {
        '{{step}}': `${rate('step_seconds_total', 'step')} / scalar(${batches})`,
      }),
      chart(
        'Skew',
        'none',
        'The busiest executor over the mean. Near the number of executors, one key is hot.',
        { skew: gauge('executor_skew_ratio') },
      ),
      chart('Delivery', 'percentunit', 'A sink that is always busy holds batches up.', {
        '{{sink}}': rate('delivery_seconds_total', 'sink'),
      }),
      chart('Waiting output', 'short', 'Rows committed and not yet delivered.', {
        '{{sink}}': now('waiting_output_rows', 'sink'),
      }),
      chart('Bytes moved', 'Bps', 'Spill means that executors are short of memory.', {
        shuffle: rate('shuffle_bytes_total'),
        spill: rate('spill_bytes_total'),
        'state written': rate('committed_bytes_total'),
      }),
    ],
    State: [
      chart('Stored', 'bytes', 'The checkpoint is the state, the plan, and waiting output.', {
        state: gauge('state_bytes'),
        checkpoint: gauge('checkpoint_bytes'),
      }),
      chart('Rows in state', 'short', 'State that only grows needs a watermark or a stateTtl.', {
        '{{step}}': now('state_rows', 'step'),
      }),
      chart('Memory', 'bytes', 'Resident memory of each executor.', {
        '{{instance}}': now('process_memory_bytes', 'instance'),
      }),
    ],
    Rebuild: [
      chart('Replay', 'short', 'The new version takes over once no rows remain.', {
        replayed: ofRebuild('replayed_rows'),
        remaining: ofRebuild('remaining_rows'),
      }),
      chart('Time left', 's', 'An estimate, from the speed of the replay so far.', {
        'time left': ofRebuild('remaining_seconds'),
      }),
    ],
    Trouble: [
      chart('Rows set aside', 'rowsps', 'They are in the dead letters, if the query has any.', {
        'bad in {{source}}': rate('bad_records_total', 'source'),
        'late for {{step}}': rate('late_rows_total', 'step'),
        'failed in {{step}}': rate('failed_rows_total', 'step'),
        'refused by {{sink}}': rate('refused_rows_total', 'sink'),
      }),
      chart('Errors and restarts', 'none', "The messages are in the query's status and logs.", {
        '{{kind}} errors': increase('errors_total', 'kind'),
        'gaps in the input': increase('data_losses_total'),
        'driver starts': increase('driver_starts_total'),
        restarts: `sum(changes(weir_process_start_time_seconds{${QUERY}}[$__rate_interval]))`,
      }),
      chart('CPU', 'none', 'Cores used by each executor.', {
        '{{instance}}': rate('process_cpu_seconds_total', 'instance'),
      }),
    ],
  },
});

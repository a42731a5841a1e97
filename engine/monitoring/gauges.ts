// Gauges, which are read afresh at each scrape. Only the driver has the query's, so a sum over its
// pods is right wherever the driver is, and a step that is removed leaves no series behind.
import { Gauge, type Registry } from 'prom-client';
import { load, LOAD_AGE_METRIC, LOAD_FIGURES, LOAD_METRICS } from '../../crds/load.ts';
import { type Progress, total } from './progress.ts';
import type { LiveStatus, StatusTracker } from './status-tracker.ts';

/** One value, or one for each value of the gauge's label. Undefined gives no series. */
type Reading = number | Iterable<[string, number]> | undefined;

export function registerGauges(registry: Registry, tracker: StatusTracker): void {
  const gauge = (name: string, help: string, read: () => Reading, label?: string): void => {
    const made: Gauge = new Gauge({
      name,
      help,
      labelNames: label ? [label] : [],
      registers: [registry],
      collect() {
        made.reset();
        // A reset leaves a gauge without labels at zero, which would pass for a reading.
        made.remove({});
        const reading = read();
        if (typeof reading === 'number') made.set(reading);
        else for (const [key, value] of reading ?? []) made.labels(key).set(value);
      },
    });
  };

  gauge('weir_driver', 'Whether this executor drives.', () => Number(tracker.status !== undefined));
  gauge('weir_process_start_time_seconds', 'When this executor started.', () =>
    Math.round(performance.timeOrigin / 1000),
  );
  gauge('weir_process_memory_bytes', "This executor's resident memory.", process.memoryUsage.rss);

  for (const [name, { help, label, read }] of Object.entries(QUERY_GAUGES)) {
    const readIfDriving = (): Reading => {
      const { status } = tracker;
      return status && read(status);
    };
    gauge(`weir_${name}`, help, readIfDriving, label);
  }

  // The autoscaler reads these.
  for (const figure of LOAD_FIGURES) {
    const help = load.shape[figure].description ?? figure;
    gauge(LOAD_METRICS[figure], help, () => tracker.lastLoad?.load[figure]);
  }
  gauge(
    LOAD_AGE_METRIC,
    'How long ago the load was measured.',
    () => tracker.lastLoad && (performance.now() - tracker.lastLoad.atMs) / 1000,
  );
}

const QUERY_GAUGES: Record<
  string,
  { help: string; label?: string; read: (status: LiveStatus) => Reading }
> = {
  trigger_interval_seconds: {
    help: "The trigger's interval, or the time between batches.",
    read: ({ intervalMs }) => intervalMs && intervalMs / 1000,
  },
  scheduling_delay_seconds: {
    help: 'How late the latest batch is for its trigger.',
    read: ({ delayMs }) => delayMs / 1000,
  },
  batch_pending_seconds: {
    help: 'How long the batch that is due has gone without a commit.',
    read: ({ pendingMs }) => pendingMs / 1000,
  },
  keeping_up: {
    help: 'Whether the query keeps up with its input.',
    read: ({ report }) => (report.keepingUp === undefined ? undefined : Number(report.keepingUp)),
  },
  failing: {
    help: 'Whether an error keeps batches or deliveries from going on.',
    read: ({ report }) => Number(report.problem !== undefined),
  },
  change_refused: {
    help: 'Whether the latest spec was refused.',
    read: ({ report }) => Number(report.refusal !== undefined),
  },
  rebuilding: {
    help: 'Whether the latest spec waits for a rebuild.',
    read: ({ report }) => Number(report.rebuild !== undefined),
  },
  rebuild_replayed_rows: {
    help: 'Rows that the rebuild has replayed.',
    read: ({ report }) => report.rebuild?.rowsRead,
  },
  rebuild_remaining_rows: {
    help: 'An estimate of the rows that the rebuild has yet to replay.',
    read: ({ report }) => report.rebuild?.rowsLeft,
  },
  rebuild_remaining_seconds: {
    help: 'An estimate of the time that the rebuild has left.',
    read: ({ report }) => report.rebuild?.secondsLeft,
  },
  executors: {
    help: 'Executors that take part in batches.',
    read: ({ executors }) => executors.length,
  },
  executor_skew_ratio: {
    help: "The busiest executor's time in the last batch, over the mean.",
    read: ({ lastBatch }) => lastBatch && skewOf(lastBatch),
  },
  watermark_lag_seconds: {
    help: 'How far the watermark is behind the clock.',
    read: ({ report: { watermark } }) =>
      watermark?.time === undefined ? undefined : (Date.now() - Date.parse(watermark.time)) / 1000,
  },
  state_bytes: { help: 'The size of the stored state.', read: ({ stateBytes }) => stateBytes },
  checkpoint_bytes: {
    help: 'The size of all that the latest commit names.',
    read: ({ checkpointBytes }) => checkpointBytes,
  },
  backlog_rows: {
    help: 'An estimate of the rows not read yet.',
    label: 'source',
    read: ({ backlogRows }) => backlogRows,
  },
  state_rows: { help: "Rows in a step's state.", label: 'step', read: (each) => each.stateRows },
  waiting_output_rows: {
    help: 'Rows committed and not yet delivered.',
    label: 'sink',
    read: ({ waiting }) => [...waiting].map(([sink, { rows }]) => [sink, rows]),
  },
  waiting_output_bytes: {
    help: 'Stored bytes committed and not yet delivered.',
    label: 'sink',
    read: ({ waiting }) => [...waiting].map(([sink, { bytes }]) => [sink, bytes]),
  },
};

function skewOf({ executors }: Progress): number {
  const meanMs = total(executors, ({ elapsedMs }) => elapsedMs) / executors.length;
  return meanMs > 0 ? Math.max(...executors.map(({ elapsedMs }) => elapsedMs)) / meanMs : 1;
}

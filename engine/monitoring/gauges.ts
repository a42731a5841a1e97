// Gauges are read afresh at each scrape, and only the driver has any. So a sum over a query's pods
// is right wherever the driver is, and a step that is removed leaves no series behind.
import { Gauge, type Registry } from 'prom-client';
import type { Figures } from './present.ts';
import { type Progress, total } from './progress.ts';

type Reading = number | undefined;

export function registerGauges(registry: Registry, current: () => Figures | undefined): void {
  const define = (
    name: string,
    help: string,
    labelNames: string[],
    fill: (gauge: Gauge, figures: Figures) => void,
  ): void => {
    const gauge: Gauge = new Gauge({
      name: `weir_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect: () => {
        gauge.reset();
        // A reset leaves a gauge without labels at zero, which would pass for a reading.
        gauge.remove({});
        const figures = current();
        if (figures) fill(gauge, figures);
      },
    });
  };
  const single = (name: string, help: string, read: (figures: Figures) => Reading): void =>
    define(name, help, [], (gauge, figures) => {
      const value = read(figures);
      if (value !== undefined) gauge.set(value);
    });
  const by = (
    label: string,
    name: string,
    help: string,
    read: (figures: Figures) => Iterable<[string, number]>,
  ): void =>
    define(name, help, [label], (gauge, figures) => {
      for (const [key, value] of read(figures)) gauge.set({ [label]: key }, value);
    });

  single(
    'trigger_interval_seconds',
    "The trigger's interval, or the time between batches.",
    ({ intervalMs }) => (intervalMs === undefined ? undefined : intervalMs / 1000),
  );
  single(
    'scheduling_delay_seconds',
    'How late the latest batch is for its trigger.',
    ({ delayMs }) => delayMs / 1000,
  );
  single(
    'batch_pending_seconds',
    'How long the batch that is due has gone without a commit.',
    ({ pendingMs }) => pendingMs / 1000,
  );
  single('keeping_up', 'Whether the query keeps up with its input.', ({ report }) =>
    report.keepingUp === undefined ? undefined : Number(report.keepingUp),
  );
  single('failing', 'Whether an error keeps batches or deliveries from going on.', ({ report }) =>
    Number(report.problem !== undefined),
  );
  single('change_refused', 'Whether the latest spec was refused.', ({ report }) =>
    Number(report.refusal !== undefined),
  );
  single('executors', 'Executors that take part in batches.', ({ executors }) => executors.length);
  single(
    'executor_skew_ratio',
    "The busiest executor's time in the last batch, over the mean.",
    ({ lastBatch }) => lastBatch && skewOf(lastBatch),
  );
  single(
    'watermark_lag_seconds',
    'How far the watermark is behind the clock.',
    watermarkLagSeconds,
  );
  single('state_bytes', 'The size of the stored state.', ({ stateBytes }) => stateBytes);
  single(
    'checkpoint_bytes',
    'The size of all that the latest commit names.',
    ({ checkpointBytes }) => checkpointBytes,
  );
  by(
    'source',
    'backlog_rows',
    'An estimate of the rows not read yet.',
    ({ backlogRows }) => backlogRows,
  );
  by('step', 'state_rows', "Rows in a step's state.", ({ stateRows }) => stateRows);
  by('sink', 'waiting_output_rows', 'Rows committed and not yet delivered.', ({ waiting }) =>
    [...waiting].map(([sink, { rows }]) => [sink, rows]),
  );
  by(
    'sink',
    'waiting_output_bytes',
    'Stored bytes committed and not yet delivered.',
    ({ waiting }) => [...waiting].map(([sink, { bytes }]) => [sink, bytes]),
  );
}

function skewOf({ executors }: Progress): number {
  const meanMs = total(executors, ({ elapsedMs }) => elapsedMs) / executors.length;
  return meanMs > 0 ? Math.max(...executors.map(({ elapsedMs }) => elapsedMs)) / meanMs : 1;
}

function watermarkLagSeconds({ report: { watermark } }: Figures): Reading {
  return watermark?.time === undefined
    ? undefined
    : (Date.now() - Date.parse(watermark.time)) / 1000;
}

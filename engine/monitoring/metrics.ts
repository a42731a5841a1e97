// A query's metrics. Only the driver has figures, so its gauges go when it stops driving, and a sum
// over the query's pods is right wherever the driver is.
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Observer } from './observer.ts';
import type { Progress } from './progress.ts';

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300];

export function queryMetrics(labels: { namespace: string; query: string }): {
  registry: Registry;
  observer: Observer;
} {
  const registry = new Registry();
  registry.setDefaultLabels(labels);
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name: `weir_${name}_total`, help, labelNames, registers });
  const histogram = (name: string, help: string): Histogram =>
    new Histogram({ name: `weir_${name}_seconds`, help, buckets: SECONDS, registers });
  const gauges: Gauge[] = [];
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge => {
    const made = new Gauge({ name: `weir_${name}`, help, labelNames, registers });
    gauges.push(made);
    return made;
  };

  const processing = histogram('batch_processing', 'From planning a batch to its durable commit.');
  const overhead = histogram('batch_overhead', 'The part of a batch in which no executor works.');
  const inputRows = counter('input_rows', 'Rows read.', 'source');
  const badRecords = counter('bad_records', 'Records that did not fit the schema.', 'source');
  const passedOver = counter(
    'passed_over_records',
    'Records with nothing to read, such as tombstones.',
    'source',
  );
  const losses = counter('data_losses', 'Gaps in the input that were skipped.', 'source');
  const lateRows = counter('late_rows', 'Rows that came after the watermark.', 'step');
  const failedRows = counter('failed_rows', 'Rows on which a step failed.', 'step');
  const outputRows = counter('output_rows', 'Rows committed for a sink.', 'sink');
  const refusedRows = counter('refused_rows', 'Rows that a sink would not take.', 'sink');
  const shuffleBytes = counter('shuffle_bytes', 'Compressed bytes sent between executors.');
  const spillBytes = counter('spill_bytes', 'Bytes that executors spilled to disk.');
  const interval = gauge(
    'trigger_interval_seconds',
    "The trigger's interval, or the time between batches.",
  );
  const delay = gauge(
    'scheduling_delay_seconds',
    'How long after its trigger the last batch started.',
  );
  const backlog = gauge('backlog_rows', 'An estimate of the rows not read yet.', 'source');
  const stateBytes = gauge('state_bytes', 'The size of the stored state.');
  const dropGauges = (): void => gauges.forEach((each) => (each.reset(), each.remove({})));
  dropGauges();

  const onBatch = (progress: Progress): void => {
    const busiestMs = Math.max(...progress.executors.map(({ elapsedMs }) => elapsedMs));
    processing.observe(progress.processingMs / 1000);
    overhead.observe(Math.max(0, progress.processingMs - busiestMs) / 1000);
    for (const { name: source, ...figures } of progress.sources) {
      inputRows.inc({ source }, figures.rows);
      badRecords.inc({ source }, figures.badRecords);
      passedOver.inc({ source }, figures.passedOver);
      losses.inc({ source }, figures.losses);
      backlog.set({ source }, figures.backlogRows);
    }
    if (progress.steps.length === 0) lateRows.inc(0);
    for (const { name: step, ...figures } of progress.steps) {
      lateRows.inc({ step }, figures.lateRows);
      failedRows.inc({ step }, figures.failedRows);
    }
    for (const { name: sink, rows } of progress.sinks) {
      outputRows.inc({ sink }, rows);
      refusedRows.inc({ sink }, 0);
    }
    shuffleBytes.inc(progress.shuffleBytes);
    spillBytes.inc(progress.spillBytes);
    interval.set(progress.intervalMs / 1000);
    delay.set(progress.delayMs / 1000);
    stateBytes.set(progress.stateBytes);
  };
  return {
    registry,
    observer: {
      onBatch,
      onRefused: (sink, rows) => refusedRows.inc({ sink }, rows),
      onTermEnded: dropGauges,
    },
  };
}

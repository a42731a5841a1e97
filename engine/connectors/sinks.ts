// Opens and checks sinks of every kind. A system's client is loaded only when a sink needs it.
import { resolve } from 'node:path';
import type { DestinationSpec } from '../../crds/sink.ts';
import type { Column } from '../sql/columns.ts';
import { ConsoleSink } from './console/sink.ts';
import type { ConnectorContext } from './context.ts';
import { FileSink } from './file/sink/sink.ts';
import { checkFileSink, type FileLayout } from './file/sink/stage.ts';
import { delimiterNamed } from './formats/csv-fields.ts';
import { checkRecordFormat, type Format } from './formats/encode.ts';
import { checkHttpSink } from './http/check.ts';
import { namedColumns } from './piece.ts';
import { checkPostgresSink } from './postgres/check.ts';
import { checkRedisSink } from './redis/sink/rows.ts';
import type { Sink } from './sink.ts';

/** Does not connect: a sink does that when it is first used. */
export async function openSink(
  name: string,
  spec: DestinationSpec,
  context: ConnectorContext,
): Promise<Sink> {
  if (context.sinkFor) return context.sinkFor(name);
  if (spec.file) return new FileSink(name, resolve(context.folder, spec.file.path), layoutOf(spec));
  if (spec.redis) {
    const { RedisSink } = await import('./redis/sink/sink.ts');
    return new RedisSink(name, spec.redis, formatOf(spec), context);
  }
  if (spec.postgres) {
    const { PostgresSink } = await import('./postgres/sink.ts');
    return new PostgresSink(name, spec.postgres, context);
  }
  if (spec.kafka) {
    const { KafkaSink } = await import('./kafka/sink/sink.ts');
    const settings = { ...spec.kafka, onDataLoss: spec.onDataLoss };
    return new KafkaSink(name, settings, formatOf(spec), context);
  }
  if (spec.http) {
    const { HttpSink } = await import('./http/sink.ts');
    return new HttpSink(name, spec.http, context);
  }
  return new ConsoleSink(name, formatOf(spec), context);
}

/** Throws `invalidSpec`, with no I/O, when the sink could never write these columns. */
export function checkSink(spec: DestinationSpec, columns: readonly Column[]): void {
  if (spec.file) checkFileSink(layoutOf(spec), columns);
  else if (spec.redis) checkRedisSink(spec.redis, spec, columns);
  else if (spec.postgres) checkPostgresSink(spec.postgres, spec, columns);
  else if (spec.http) checkHttpSink(spec.http, spec);
  else checkRecordFormat(spec, columns);
  namedColumns('kafka.keyBy', spec.kafka?.keyBy ?? [], columns);
}

function formatOf({ format, csv }: DestinationSpec): Format {
  return {
    format,
    csv: csv?.delimiter ? { ...csv, delimiter: delimiterNamed(csv.delimiter) } : csv,
  };
}

function layoutOf(spec: DestinationSpec): FileLayout {
  return { ...formatOf(spec), partitionBy: spec.file?.partitionBy ?? [] };
}

// The way in to every sink. A system's client is loaded only when a sink needs it.
import { resolve } from 'node:path';
import type { DestinationSpec } from '../../crds/sink.ts';
import { invalidSpec } from '../errors.ts';
import type { Column } from '../sql/columns.ts';
import { ConsoleSink } from './console/sink.ts';
import type { ConnectorContext } from './context.ts';
import { checkLayout, type Layout } from './file/sink-stage.ts';
import { FileSink } from './file/sink.ts';
import { checkRecordFormat } from './formats/encode.ts';
import type { Sink } from './sink.ts';

/** Needs no destination to be up: a sink connects when it is first used. */
export async function openSink(
  name: string,
  spec: DestinationSpec,
  context: ConnectorContext,
): Promise<Sink> {
  if (spec.file) return new FileSink(name, resolve(context.folder, spec.file.path), layoutOf(spec));
  if (spec.console) return new ConsoleSink(name, spec, context);
  throw invalidSpec('this kind of sink is not built yet');
}

/** Throws `invalidSpec`, with no I/O, when the sink could never write these columns. */
export function checkSink(spec: DestinationSpec, columns: readonly Column[]): void {
  if (spec.file) checkLayout(layoutOf(spec), columns);
  else checkRecordFormat(spec, columns);
}

function layoutOf({ file, format, csv }: DestinationSpec): Layout {
  return { format, csv, partitionBy: file?.partitionBy ?? [] };
}

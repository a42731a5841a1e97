// Reads a backlog ahead of its batches for its event times alone, so that the driver can keep the
// watermark behind every unread row. It emits nothing, and changes no state.
import { upstreamOf } from '../../migration/upstream.ts';
import type { TaskContext } from '../../state/layers.ts';
import type { ScannedRange, ScanTask } from '../tasks.ts';
import { lowestTimes } from './event-times.ts';
import { fillTransform } from './transform.ts';
import type { InstalledPlan } from './installed-plan.ts';

/** A range's times are reported by chunks of rows, and the watermark advances a chunk at a time. */
const MIN_CHUNKS = 8;
const MAX_CHUNKS = 1024;

export async function scan(
  { connection, signal }: TaskContext,
  { plan, inputs, rowCounts, generators: all }: InstalledPlan,
  { source, ranges, batchRows = Infinity }: ScanTask,
): Promise<ScannedRange[]> {
  const generators = all.filter(({ stage, sources }) => stage === 0 && sources.includes(source));
  const needed = new Set(generators.flatMap(({ origin }) => upstreamOf(plan, origin).nodes));
  const transforms = plan.nodes
    .filter((node) => node.kind === 'transform')
    .filter((node) => needed.has(node));

  const scanned: ScannedRange[] = [];
  for (const range of ranges) {
    const { rows, badRecords, passedOver } = await inputs.readForScan(source, range, signal);
    for (const node of transforms) {
      rowCounts.beforeWrite(node.name);
      // A failing row is skipped here. The batch that reads it applies the step's `onError`.
      await fillTransform(connection, node, { policy: 'skip', hidden: [], signal });
    }
    const finestRows = Math.min(rows / MIN_CHUNKS, batchRows / 2);
    const chunkRows = Math.ceil(Math.max(finestRows, rows / MAX_CHUNKS, 1));
    const chunks: ScannedRange['chunks'][number][] = [];
    for (const generator of generators) {
      for (const { endPosition, lowestUs } of await lowestTimes(connection, generator, chunkRows)) {
        // Records that gave no row have no position, so they are all taken to come first.
        const end = badRecords + passedOver + Math.min(endPosition, rows);
        chunks.push({ origin: generator.origin, end, lowestUs });
      }
    }
    scanned.push({ partition: range.partition, records: rows + badRecords + passedOver, chunks });
  }
  return scanned;
}

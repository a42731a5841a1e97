// The entry point of a thread that decodes blocks of JSON.
import { parentPort } from 'node:worker_threads';
import { BlockDecoder, type BlockJob } from './block-decoder.ts';

export interface WorkerJob extends BlockJob {
  /** A `BlockFormat` as JSON. */
  readonly format: string;
}

const MAX_DECODERS = 16;
const decoders = new Map<string, BlockDecoder>();

parentPort?.on('message', (job: WorkerJob) => {
  let decoder = decoders.get(job.format);
  if (!decoder) {
    if (decoders.size >= MAX_DECODERS) decoders.clear();
    decoder = new BlockDecoder(JSON.parse(job.format));
    decoders.set(job.format, decoder);
  }
  const decoded = decoder.decode(job);
  parentPort?.postMessage(
    decoded,
    decoded.chunks.map(({ buffer }) => buffer),
  );
});

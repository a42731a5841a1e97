// What a connector knows of the query around it.
import type { SecretRef } from '../../crds/fields.ts';
import type { Durability } from '../../crds/streaming-query.ts';
import type { Log } from '../log.ts';
import type { Sink } from './sink.ts';
import type { Source } from './source.ts';

export interface ConnectorContext {
  /** What relative paths start from. */
  readonly folder: string;
  readonly timeZone: string;
  /** The address of `redis` blocks that have none. Undefined if the checkpoint is in a folder. */
  readonly checkpointUrl: string | undefined;
  /** On Kubernetes, the namespace whose key prefix and memory share such blocks use. */
  readonly storeNamespace?: string | undefined;
  /** `checkpoint.durability`, which a Redis sink waits for too. Default: it does not wait. */
  readonly durability?: Durability;
  /** Lists a Redis sink's new marker for deletion with the checkpoint. Throws if that is gone. */
  readonly listMarker?: (key: string) => Promise<void>;
  /** The present value. A connector asks again whenever it connects, as secrets change. */
  readonly readSecret: (ref: SecretRef) => Promise<string>;
  /** Writes to standard output, and resolves once the text has left the process. */
  readonly print: (text: string | Uint8Array) => Promise<void>;
  /** Whether standard output is a terminal. */
  readonly terminal: boolean;
  /** Whether files are samples, whose records hold `_key` and other metadata as fields. */
  readonly sampled?: boolean;
  /** For a preview: wraps each source that the driver plans batches from. */
  readonly wrapSource?: (source: Source) => Source;
  /** For a preview: takes the place of every sink, so that no destination is reached. */
  readonly sinkFor?: (name: string) => Sink;
  readonly nowMs: () => number;
  readonly log: Log;
}

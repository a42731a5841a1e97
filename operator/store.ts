// The operator's way to one checkpoint store. While the store is down, one call at a time tries it
// and the rest fail at once, so its queries do not tie up the workers that all queries share.
import { scryptSync } from 'node:crypto';
import { isStoreUrl, openStore } from '../engine/checkpoint/open.ts';
import type { Checkpoint, CheckpointStore } from '../engine/checkpoint/store.ts';
import { WeirError } from '../engine/errors.ts';
import type { StoreConfig } from './config.ts';

const DEADLINE_MS = 5000;
const RETRY_MS = 1000;

export class Store {
  readonly config: StoreConfig;
  /** It ends up in a Secret's name, so it is slow to guess a password from. */
  readonly digest: string;
  #opened: Promise<CheckpointStore> | undefined;
  #outage: { readonly error: WeirError; retryAtMs: number } | undefined;
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(config: StoreConfig) {
    this.config = config;
    this.digest = scryptSync(config.url, 'weir', 16).toString('hex');
  }

  get isUp(): boolean {
    return this.#outage === undefined;
  }

  allows(namespace: string): boolean {
    return this.config.namespaces.some((allowed) => allowed === '*' || allowed === namespace);
  }

  async use<T>(work: (store: CheckpointStore) => Promise<T>, deadlineMs = DEADLINE_MS): Promise<T> {
    if (this.#outage) {
      if (performance.now() < this.#outage.retryAtMs) throw this.#outage.error;
      this.#outage.retryAtMs = performance.now() + deadlineMs;
    }
    try {
      const result = await this.#within(deadlineMs, this.#open().then(work));
      this.#outage = undefined;
      return result;
    } catch (error) {
      const isOutage = error instanceof WeirError && error.kind === 'transient';
      this.#outage = isOutage ? { error, retryAtMs: performance.now() + RETRY_MS } : undefined;
      throw error;
    }
  }

  /** The operator writes again whatever it finds lost, so its records need not wait for a disk. */
  useCheckpoint<T>(id: string, work: (checkpoint: Checkpoint) => Promise<T>): Promise<T> {
    return this.use((store) => work(store.open(id, { durability: 'memory' })));
  }

  /** Runs `work` after all earlier turns. Only the leader writes, so this is lock enough. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const turn = this.#lastTurn.then(work, work);
    this.#lastTurn = turn;
    return turn;
  }

  async close(): Promise<void> {
    const store = await this.#opened?.catch(() => undefined);
    await store?.close();
  }

  async #open(): Promise<CheckpointStore> {
    if (!isStoreUrl(this.config.url)) {
      const message = `the address of the checkpoint store ${this.config.name} is no Redis URL`;
      throw new WeirError('permanent', 'StoreRefused', message);
    }
    this.#opened ??= openStore(this.config.url).catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    });
    return this.#opened;
  }

  #within<T>(deadlineMs: number, work: Promise<T>): Promise<T> {
    const message = `the checkpoint store ${this.config.name} does not answer`;
    return new Promise((resolve, reject) => {
      const late = (): void => reject(new WeirError('transient', 'StoreUnavailable', message));
      const timer = setTimeout(late, deadlineMs);
      work.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }
}

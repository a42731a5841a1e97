// The lease holder's interface to a checkpoint. It makes commits one at a time, each computed from
// the head before it. It is also the only code that deletes segments, and deletes only those that
// the head, the snapshots and the open attempts do not refer to.
import { setTimeout as sleep } from 'node:timers/promises';
import { WeirError } from '../errors.ts';
import {
  decodeCommit,
  emptyCommit,
  encodeCommit,
  encodeSnapshot,
  FORMAT_VERSION,
  type CommitRecord,
  type SnapshotInfo,
  segmentsOf,
} from './commit-record.ts';
import { attemptOf, partsOf, SegmentMissing, type SegmentRef } from './segment.ts';
import type { Checkpoint, Head, Lease } from './store.ts';

/** Starts the stored name of a snapshot's record. */
const SNAPSHOT_PREFIX = 'pin.';
const RETRY_MS = 100;

export type Update = (head: CommitRecord) => CommitRecord;

export class CommitLog {
  readonly checkpoint: Checkpoint;
  readonly lease: Lease;
  readonly #signal: AbortSignal;
  #head: CommitRecord;
  /** The head as the store has it. Undefined before the first commit. */
  #stored: Head | undefined;
  readonly #snapshots = new Map<string, CommitRecord>();
  /** Each with the older segments that its commit will refer to. */
  readonly #openAttempts = new Map<string, readonly SegmentRef[]>();
  readonly #beingRead = new Set<readonly SegmentRef[]>();
  #idCount = 0;
  #queue: Promise<unknown> = Promise.resolve();
  readonly #garbage = new Set<string>();

  private constructor(checkpoint: Checkpoint, lease: Lease, signal: AbortSignal) {
    this.checkpoint = checkpoint;
    this.lease = lease;
    this.#signal = signal;
    // The first lineage is the checkpoint's id, so every driver picks the same one. If the store
    // loses all commits, sinks' markers are then still found, and reveal the loss.
    this.#head = emptyCommit(checkpoint.id);
  }

  /** `signal` ends the wait for a commit whose outcome is not known. */
  static async open(checkpoint: Checkpoint, lease: Lease, signal: AbortSignal): Promise<CommitLog> {
    const commitLog = new CommitLog(checkpoint, lease, signal);
    const head = await checkpoint.readHead();
    if (head) [commitLog.#head, commitLog.#stored] = [decodeCommit(head.record), head];
    for (const [name, commit] of await readSnapshots(checkpoint))
      commitLog.#snapshots.set(name, commit);
    return commitLog;
  }

  get head(): CommitRecord {
    return this.#head;
  }

  get snapshots(): ReadonlyMap<string, CommitRecord> {
    return this.#snapshots;
  }

  /** An id that is unique across all lease holders. */
  newId(): string {
    const token = this.lease.token.replace(/[^a-z0-9]/gi, '').slice(0, 12);
    return `${this.lease.epoch}-${token}-${++this.#idCount}`;
  }

  /** Opens an attempt, and gives its id. Segments named after it are not swept until `end`. */
  begin(): string {
    const attempt = this.newId();
    this.#openAttempts.set(attempt, []);
    return attempt;
  }

  /** Keeps the head's segments until this attempt ends, even if a compaction replaces them first. */
  keepHeadFor(attempt: string): void {
    this.#openAttempts.set(attempt, segmentsOf(this.#head));
  }

  end(attempt: string): void {
    this.#openAttempts.delete(attempt);
  }

  /** Keeps these segments during `work`, so that compaction does not delete what is being read. */
  async holding<T>(segments: readonly SegmentRef[], work: () => Promise<T>): Promise<T> {
    const hold = [...segments];
    this.#beingRead.add(hold);
    try {
      return await work();
    } finally {
      this.#beingRead.delete(hold);
    }
  }

  async attempt<T>(work: (attempt: string) => Promise<T>): Promise<T> {
    const attempt = this.begin();
    try {
      return await work(attempt);
    } finally {
      this.end(attempt);
    }
  }

  commit(update: Update): Promise<void> {
    return this.#enqueue(async () => {
      const before = this.#head;
      const after: CommitRecord = { ...update(before), formatVersion: FORMAT_VERSION };
      const named = new Set(segmentsOf(before).map(({ name }) => name));
      const added = segmentsOf(after).filter(({ name }) => !named.has(name));
      // A batch whose parts were lost can run again, but a commit that refers to them is damaged.
      const lost = await this.#findLost(added);
      if (lost) throw new CommitLogBroken(new SegmentMissing(lost.name));
      const head = await this.#store(this.#stored, encodeCommit(after));
      // On a Cluster, the parts and the head are in different slots, so a part can be lost between
      // the check and the commit. Nothing has acted on this commit yet, so it can be rolled back.
      const lostSince = await this.#findLost(added);
      if (lostSince) {
        await this.#store(head, this.#stored?.record ?? encodeCommit(before));
        throw new CommitLogBroken(new SegmentMissing(lostSince.name));
      }
      [this.#head, this.#stored] = [after, head];
      this.discard(segmentsOf(before));
    });
  }

  /** Stores the head under a name, which keeps its segments until `dropSnapshot`. */
  takeSnapshot(
    name: string,
    info: SnapshotInfo = { origin: 'request', atMs: Date.now() },
  ): Promise<void> {
    return this.#enqueue(async () => {
      const before = this.#snapshots.get(name);
      // A snapshot that a user asked for is never replaced, and asking for an automatic one that
      // exists makes it permanent. Only an automatic snapshot replaces an automatic one.
      const isKept = before?.pinned && [before.pinned.origin, info.origin].includes('request');
      const kept = isKept && (await this.checkpoint.readRecord(SNAPSHOT_PREFIX + name));
      const encoded = kept
        ? encodeSnapshot(kept, { ...info, ...before.pinned, origin: 'request' })
        : encodeSnapshot(this.#stored?.record ?? encodeCommit(this.#head), info);
      await this.#retrying(() =>
        this.checkpoint.writeRecord(SNAPSHOT_PREFIX + name, encoded, this.lease),
      );
      this.#snapshots.set(name, decodeCommit(encoded));
      if (before) this.discard(segmentsOf(before));
    });
  }

  dropSnapshot(name: string): Promise<void> {
    return this.#enqueue(async () => {
      const dropped = this.#snapshots.get(name);
      await this.#retrying(() =>
        this.checkpoint.writeRecord(SNAPSHOT_PREFIX + name, undefined, this.lease),
      );
      this.#snapshots.delete(name);
      if (dropped) this.discard(segmentsOf(dropped));
    });
  }

  names(segment: string): boolean {
    return segmentsOf(this.#head).some(({ name }) => name === segment);
  }

  /** Queues these segments for the next `collect`, unless the head or a snapshot refers to them. */
  discard(segments: readonly SegmentRef[]): void {
    const live = this.#liveParts();
    for (const part of segments.flatMap(partsOf)) if (!live.has(part)) this.#garbage.add(part);
  }

  async collect(): Promise<void> {
    if (this.#garbage.size === 0) return;
    const held = new Set([...this.#beingRead].flat().flatMap(partsOf));
    const parts = [...this.#garbage].filter((part) => !held.has(part));
    if (parts.length > 0) await this.checkpoint.deleteParts(this.lease, parts);
    for (const part of parts) this.#garbage.delete(part);
  }

  /** Deletes every stored part that nothing refers to, such as those of failed attempts. */
  async sweep(): Promise<void> {
    const stored = await this.checkpoint.listParts();
    // Queued behind any commit in flight, which may be about to refer to some of these parts.
    await this.#enqueue(async () => {
      const live = this.#liveParts();
      for (const part of stored)
        if (!live.has(part) && !this.#openAttempts.has(attemptOf(part))) this.#garbage.add(part);
    });
    await this.collect();
  }

  #liveParts(): Set<string> {
    const committed = [this.#head, ...this.#snapshots.values()].flatMap(segmentsOf);
    return new Set([committed, ...this.#openAttempts.values()].flat().flatMap(partsOf));
  }

  /** Gives the head as it was stored. */
  async #store(parent: Head | undefined, record: string): Promise<Head> {
    const head = { id: this.newId(), record };
    await this.#retrying(() => this.checkpoint.commit(this.lease, parent?.id, head));
    return head;
  }

  /** The first of these segments that the store has lost since it was written, as in a failover. */
  async #findLost(segments: readonly SegmentRef[]): Promise<SegmentRef | undefined> {
    const lost = await this.#retrying(() => this.checkpoint.lostParts(segments.flatMap(partsOf)));
    return segments.find((segment) => partsOf(segment).some((part) => lost.includes(part)));
  }

  /** Runs writes one at a time. After `CommitLogBroken` the stored head is unknown, so all fail. */
  #enqueue(work: () => Promise<void>): Promise<void> {
    const result = this.#queue.then(work);
    this.#queue = result.catch((error: unknown) => {
      if (error instanceof CommitLogBroken) throw error;
    });
    this.#queue.catch(() => undefined);
    return result;
  }

  /**
   * Repeats a write until its outcome is known: one that timed out may or may not have happened.
   */
  async #retrying<T>(write: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        const isRetriable =
          error instanceof WeirError && ['StoreUnavailable', 'StoreFull'].includes(error.reason);
        if (!isRetriable || this.#signal.aborted) throw new CommitLogBroken(error);
        await sleep(RETRY_MS);
      }
    }
  }
}

/** The commit log can commit no more. Its holder starts again from the store, with a new lease. */
export class CommitLogBroken extends WeirError {
  constructor(cause: unknown) {
    const known =
      cause instanceof WeirError
        ? cause
        : new WeirError('transient', 'StoreUnavailable', String(cause));
    super(known.kind, known.reason, known.message, { cause });
  }
}

export async function readSnapshots(checkpoint: Checkpoint): Promise<Map<string, CommitRecord>> {
  const records = [...(await checkpoint.readRecords(SNAPSHOT_PREFIX))];
  return new Map(
    records.map(([name, text]) => [name.slice(SNAPSHOT_PREFIX.length), decodeCommit(text)]),
  );
}

export async function readSnapshot(
  checkpoint: Checkpoint,
  name: string,
): Promise<CommitRecord | undefined> {
  const text = await checkpoint.readRecord(SNAPSHOT_PREFIX + name);
  return text === undefined ? undefined : decodeCommit(text);
}

/** Reads the head without a lease. Undefined before the first commit. */
export async function readLastCommit(checkpoint: Checkpoint): Promise<CommitRecord | undefined> {
  const head = await checkpoint.readHead();
  return head && decodeCommit(head.record);
}

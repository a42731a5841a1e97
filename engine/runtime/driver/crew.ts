// Which executors take part in batches, and who has which key groups.
//
// When executors come or go, the next owners first catch up while the present ones keep working, and
// take over between two batches. Only a death moves key groups at once.
import {
  decodeGroups,
  encodeGroups,
  type KeyGroups,
  NO_GROUPS,
  shareOut,
} from '../../checkpoint/key-groups.ts';
import type { Manifest } from '../../checkpoint/manifest.ts';
import { messageOf, WeirError } from '../../errors.ts';
import type { Description, Member } from '../member.ts';
import type { Parent, Task, TaskResult } from '../tasks.ts';
import { backoffMs, pause, untilAborted, withSignal } from '../wakeup.ts';

const LOOK_EVERY_MS = 150;

/** Once a round of catching up is this quick, what is left will not hold a batch up. */
const WARM_ENOUGH_MS = 400;
const MAX_WARM_ROUNDS = 6;
const MAX_WARM_FAILURES = 5;

/** It doubles each time that it is missed, so that work that is merely slow gets done. */
const FIRST_DEADLINE_MS = 10 * 60_000;

export type Shares = ReadonlyMap<string, KeyGroups>;

export class Crew {
  readonly #member: Member;
  /** What there is to catch up to. Undefined when there is nothing, or batches do not run. */
  readonly #parent: () => Parent | undefined;
  readonly #tasks = new Set<{ executor: string; control: AbortController }>();
  #peers = new Map<string, Description>();
  #shares: Shares;
  #inBatch: Shares = new Map();
  #handover: { readonly shares: Shares; readonly control: AbortController } | undefined;
  #deadlineMs: number;

  constructor(member: Member, owners: Manifest['owners'], parent: () => Parent | undefined) {
    this.#member = member;
    this.#parent = parent;
    this.#shares = new Map(
      owners.map(({ executor, keyGroups }) => [executor, decodeGroups(keyGroups)]),
    );
    this.#deadlineMs = member.environment.taskDeadlineMs ?? FIRST_DEADLINE_MS;
  }

  get size(): number {
    return this.#shares.size;
  }

  /** Whether this executor can go without leaving anything that another could have taken. */
  get isRelieved(): boolean {
    return !this.#shares.has(this.#member.name) || this.#staying().length === 0;
  }

  /** The key groups that an executor has, or has been told to get ready for. */
  expectedOf(executor: string): KeyGroups {
    return (
      (this.#handover?.shares.get(executor) ?? NO_GROUPS) |
      (this.#shares.get(executor) ?? NO_GROUPS)
    );
  }

  async during<T>(batch: (shares: Shares) => Promise<T>): Promise<T> {
    this.#inBatch = this.#shares;
    try {
      return await batch(this.#inBatch);
    } finally {
      this.#inBatch = new Map();
    }
  }

  /** Fails if the executor goes silent, or the task outlasts its deadline. */
  run(executor: string, task: Task, signal: AbortSignal): Promise<TaskResult> {
    return withSignal([signal], async (control) => {
      const entry = { executor, control };
      const deadlineMs = this.#deadlineMs;
      const timer = setTimeout(() => {
        this.#deadlineMs = deadlineMs * 2;
        control.abort(
          new WeirError(
            'transient',
            'TaskTimedOut',
            `executor ${executor} did not finish its task in ${deadlineMs / 1000} s`,
          ),
        );
      }, deadlineMs);
      this.#tasks.add(entry);
      try {
        return await untilAborted(
          this.#member.request(executor, task, control.signal),
          control.signal,
        );
      } finally {
        clearTimeout(timer);
        this.#tasks.delete(entry);
      }
    });
  }

  async tend(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await pause(LOOK_EVERY_MS, signal);
      // While the store is out, nobody can be seen, and nothing is concluded from that.
      if (!signal.aborted) await this.look().catch(() => undefined);
    }
    this.cancelHandover();
  }

  async look(): Promise<void> {
    const { version } = this.#member.description;
    this.#peers = new Map(
      [...(await this.#member.peers())].filter(([, peer]) => peer.version === version),
    );
    for (const { executor, control } of this.#tasks) {
      if (!this.#peers.has(executor))
        control.abort(
          new WeirError('transient', 'ExecutorLost', `executor ${executor} went silent`),
        );
    }
    this.#reshare();
    for (const [name, { leaving }] of this.#peers) {
      if (leaving && !this.#shares.has(name) && !this.#inBatch.has(name))
        this.#member.mailbox?.dismiss(name);
    }
  }

  cancelHandover(): void {
    this.#handover?.control.abort();
    this.#handover = undefined;
  }

  #staying(): string[] {
    return [...this.#peers].filter(([, { leaving }]) => !leaving).map(([name]) => name);
  }

  #reshare(): void {
    const staying = this.#staying();
    const wanted = staying.length > 0 ? staying : [this.#member.name];
    const owners = [...this.#shares.keys()];
    const matches = (shares: Shares): boolean =>
      shares.size === wanted.length && wanted.every((name) => shares.has(name));
    const isOrphaned = owners.length === 0 || owners.some((name) => !this.#peers.has(name));
    if (this.#handover && matches(this.#handover.shares) && !isOrphaned) return;

    this.cancelHandover();
    if (matches(this.#shares)) return;
    const shares = shareOut(wanted, this.#shares);
    if (isOrphaned || staying.length === 0 || !this.#parent()) {
      this.#shares = shares;
      return;
    }
    const handover = { shares, control: new AbortController() };
    this.#handover = handover;
    void this.#warm(shares, handover.control.signal).then(() => {
      if (this.#handover === handover) [this.#shares, this.#handover] = [shares, undefined];
    });
  }

  async #warm(shares: Shares, signal: AbortSignal): Promise<void> {
    const gains = [...shares]
      .map(([executor, groups]) => ({
        executor,
        groups: groups & ~(this.#shares.get(executor) ?? NO_GROUPS),
      }))
      .filter(({ groups }) => groups !== NO_GROUPS);
    for (let rounds = 0, failures = 0; rounds < MAX_WARM_ROUNDS && failures < MAX_WARM_FAILURES;) {
      const parent = this.#parent();
      if (!parent || signal.aborted) return;
      const startMs = performance.now();
      try {
        await Promise.all(
          gains.map(({ executor, groups }) =>
            this.run(executor, { kind: 'warm', parent, groups: encodeGroups(groups) }, signal),
          ),
        );
        if (performance.now() - startMs < WARM_ENOUGH_MS) return;
        rounds++;
      } catch (error) {
        if (!signal.aborted)
          this.#member.environment.log(
            'warn',
            `an executor could not catch up: ${messageOf(error)}`,
          );
        await pause(backoffMs(++failures), signal);
      }
    }
  }
}

// weir status, stop, resume, restart, snapshot and restore.
import { setTimeout as sleep } from 'node:timers/promises';
import { describeDropped } from '../../crds/dropped-rows.ts';
import { duration, durationMs, formatDuration } from '../../crds/duration.ts';
import { formatRate } from '../../crds/load.ts';
import { describeRebuild } from '../../crds/rebuild.ts';
import { snapshotName } from '../../crds/snapshot.ts';
import { readSnapshots } from '../../engine/checkpoint/commit-log.ts';
import {
  compactTime,
  describeSnapshot,
  FLUSHED,
  type Snapshot,
} from '../../engine/checkpoint/snapshots.ts';
import { WeirError } from '../../engine/errors.ts';
import { refused } from '../errors.ts';
import { type LocationFlags, withCheckpoint } from '../location.ts';
import {
  type Columns,
  formatAge,
  formatBytes,
  type OutputFlags,
  print,
  printJson,
  printList,
  printRows,
  say,
} from '../output.ts';
import type { Poll, QueryClient, QuerySummary, StopOptions } from './client.ts';

const FIRST_POLL_MS = 50;
const LAST_POLL_MS = 1000;

export interface WaitFlags extends LocationFlags {
  readonly wait: boolean;
  readonly timeout: string;
}

export async function status(
  name: string | undefined,
  flags: LocationFlags & OutputFlags,
): Promise<void> {
  const client = await clientFor(flags);
  if (name === undefined) return printList(await client.list(), QUERY_COLUMNS, flags);
  const summary = await client.status(name);
  if (flags.output === 'json') return printJson(summary);
  await printRows(Object.entries(fieldsOf(summary)).filter(([, value]) => value !== undefined));
}

export async function stop(name: string, flags: WaitFlags & StopOptions): Promise<void> {
  const { flush = false, mode = flush ? 'drain' : undefined } = flags;
  if (flush && mode !== 'drain') throw refused('--flush goes only with --mode drain');
  await request(flags, (client) => client.stop(name, mode ? { mode, flush } : {}));
}

export function resume(name: string, flags: WaitFlags): Promise<void> {
  return request(flags, (client) => client.resume(name));
}

export function restart(name: string, flags: WaitFlags): Promise<void> {
  return request(flags, (client) => client.restart(name));
}

export function restore(name: string, from: string, flags: WaitFlags): Promise<void> {
  return request(flags, (client) => client.restore(name, validName(from)));
}

export async function snapshot(
  name: string,
  given: string | undefined,
  flags: WaitFlags & OutputFlags & { readonly list?: boolean; readonly delete?: boolean },
): Promise<void> {
  if (flags.list) {
    const stored = await withCheckpoint(name, flags, ({ checkpoint }) => readSnapshots(checkpoint));
    const all = [...stored].map((entry) => describeSnapshot(...entry));
    all.sort((a, b) => Date.parse(a.takenAt) - Date.parse(b.takenAt));
    return printList(all, SNAPSHOT_COLUMNS, flags);
  }
  if (flags.delete) {
    if (given === undefined) throw refused('--delete needs the name of a snapshot');
    return request(flags, (client) => client.deleteSnapshot(name, validName(given)));
  }
  const chosen = given ?? `${name.split('/').at(-1)}-${compactTime(Date.now())}`;
  await request(flags, (client) => client.takeSnapshot(name, validName(chosen)));
}

async function clientFor(flags: LocationFlags): Promise<QueryClient> {
  const { checkpoint } = flags;
  if (checkpoint === undefined)
    return new (await import('./cluster-client.ts')).ClusterClient(flags);
  return new (await import('./checkpoint-client.ts')).CheckpointClient({ ...flags, checkpoint });
}

/** Sends a request and polls it. Progress goes to standard error, the outcome to standard output. */
async function request(
  flags: WaitFlags,
  send: (client: QueryClient) => Promise<Poll>,
): Promise<void> {
  const { wait, timeout } = flags;
  const [issue] = duration.safeParse(timeout).error?.issues ?? [];
  if (issue) throw refused(`--timeout: ${issue.message}`);
  const poll = await send(await clientFor(flags));
  const untilMs = performance.now() + durationMs(timeout);
  for (let pollMs = FIRST_POLL_MS, lastNote = ''; ; pollMs = Math.min(pollMs * 2, LAST_POLL_MS)) {
    const { isDone, note } = await poll();
    if (isDone) return print(`${note}\n`);
    if (note !== lastNote) say((lastNote = note));
    if (!wait) return;
    if (performance.now() >= untilMs) {
      const message = `not done after ${timeout}. The request stands; see weir status`;
      throw new WeirError('transient', 'TimedOut', message);
    }
    await sleep(pollMs);
  }
}

function validName(name: string): string {
  const [issue] = snapshotName.safeParse(name).error?.issues ?? [];
  if (issue) throw refused(`${JSON.stringify(name.slice(0, 200))}: ${issue.message}`);
  return name;
}

function fieldsOf(summary: QuerySummary): Record<string, string | number | undefined> {
  const { lastBatch: batch, watermark, lastUpgrade, autoscaling, advice, schedule } = summary;
  const { lastEviction: eviction, rebuild, updatedAt } = summary;
  const run = schedule?.lastRun;
  return {
    Name: summary.name,
    Phase: summary.phase,
    'Stop reason': summary.stopReason,
    Rebuild:
      rebuild &&
      `${describeRebuild(rebuild)} (${rebuild.rowsRead} rows replayed, about ${rebuild.rowsLeft} to go)`,
    'Asleep since': summary.sleepingSince,
    'Last run':
      run && `${run.startedAt}, ${run.finishedAt ? `finished ${run.finishedAt}` : 'not finished'}`,
    'Next run': schedule?.nextRun,
    Executors: summary.executors,
    'Last batch':
      batch && `${batch.id}: ${batch.inputRows} rows in ${formatDuration(batch.processingMs)}`,
    Input: summary.load && formatRate(summary.load.arrivalRowsPerSecond),
    Backlog: summary.backlogRows ? `about ${summary.backlogRows} rows` : undefined,
    'Dropped rows': summary.droppedRows && describeDropped(summary.droppedRows),
    Watermark: watermark?.flushed
      ? FLUSHED
      : watermark && `${watermark.time ?? 'none yet'}, held by ${watermark.heldBy}`,
    'Last change': lastUpgrade && `${lastUpgrade.time}, after snapshot ${lastUpgrade.snapshot}`,
    'Last eviction': eviction && `${eviction.time}, of ${eviction.pod}: ${eviction.message}`,
    Updated: updatedAt && `${formatAge(updatedAt)} ago, at ${updatedAt.replace(/\.\d+/, '')}`,
    Autoscaler: autoscaling && `${autoscaling.reason}. ${autoscaling.message}`,
    Message: summary.message,
    Advice: advice[0]?.message,
    Or: advice[1]?.message,
  };
}

const QUERY_COLUMNS: Columns<QuerySummary> = {
  NAME: ({ name }) => name,
  PHASE: ({ phase }) => phase,
  EXECUTORS: ({ executors }) => executors,
  BATCH: ({ lastBatch }) => lastBatch?.id,
  BACKLOG: ({ backlogRows }) => backlogRows,
  UPDATED: ({ updatedAt }) => updatedAt && `${formatAge(updatedAt)} ago`,
  NOTE: ({ message, stopReason, rebuild }) =>
    (message ?? stopReason)?.split('\n')[0] ??
    (rebuild && `rebuilding ${describeRebuild(rebuild)}`),
};

const SNAPSHOT_COLUMNS: Columns<Snapshot> = {
  NAME: ({ name }) => name,
  ORIGIN: ({ origin }) => origin,
  TAKEN: ({ takenAt }) => takenAt.replace(/\.\d+/, ''),
  BATCHES: ({ batches }) => batches,
  SIZE: ({ bytes }) => formatBytes(bytes),
};

// What a switch of versions does to sinks' records: the differences that it sends, and what a later
// rebuild has to know of each sink's history.
import { isDeepStrictEqual } from 'node:util';
import {
  type CommitRecord,
  type OperatorRecord,
  type SinkRecord,
  storedName,
} from '../../../checkpoint/commit-record.ts';
import type { CommitLog } from '../../../checkpoint/commit-log.ts';
import type { Change } from '../../../migration/change.ts';
import { copyOf } from '../../../migration/corrections.ts';
import { logsIn, type Replay } from '../../../migration/replay.ts';
import type { SinkChange } from '../../../migration/sinks.ts';
import { operatorFor } from '../../../operators/operators.ts';
import type { Materialize, Plan, SinkLog } from '../../../plan/plan.ts';
import { type Column, findNamed } from '../../../sql/columns.ts';
import { type Difference, type HeldRows, writeRecipe } from '../sinks/difference.ts';
import { addChecksums, type NewPiece } from '../sinks/targets.ts';

/** `replays` are those of the head's rebuild, which are level with it. */
export async function writeDifferences(
  commitLog: CommitLog,
  attempt: string,
  { plan, change, replays }: { plan: Plan; change: Change; replays: readonly Replay[] },
): Promise<NewPiece[]> {
  const { checkpoint, head } = commitLog;
  // A recipe names this head's segments, and a compaction may commit before the switch does.
  if (change.sinks.some(({ correction, retracts }) => correction ?? retracts))
    commitLog.keepHeadFor(attempt);
  const pieces: NewPiece[] = [];
  for (const sink of change.sinks) {
    for (const difference of differencesFor(head, plan, sink, replays)) {
      const name = `${attempt}.difference-${pieces.length}`;
      const piece = await writeRecipe(checkpoint, name, sink.name, difference, head.state.layers);
      if (piece) pieces.push(piece);
    }
  }
  return pieces;
}

function differencesFor(
  head: CommitRecord,
  plan: Plan,
  { name, retracts, correction }: SinkChange,
  replays: readonly Replay[],
): Difference[] {
  if (retracts) return [deletesOf(heldBy(retracts, head.steps))];
  const sink = findNamed(plan.sinks, name);
  if (!correction || !sink) return [];
  const { columns, key } = sink;
  const [newLog, ...pastLogs] = replays.map((replay, index) => {
    const log = logsIn(replay.plan).find((each) => each.sink === name);
    return log && heldBy(log, replayedOperators(head, index));
  });
  const newCopy = correction.rows === 'copy' && copyOf(plan, name);
  const after = newCopy ? heldBy(newCopy, replayedOperators(head, 0)) : newLog;
  const storedCopy = correction.stored && heldBy(correction.stored, head.steps);
  const before = [storedCopy, ...pastLogs].filter((held) => held !== undefined);
  if (key)
    return [{ columns, key, before, after, present: correction.isWhole ? undefined : storedCopy }];

  // A delete repeats its row as it was written, so rows with other columns make a piece of their own.
  const alike = before.filter((held) => isDeepStrictEqual(held.columns, plainColumns(columns)));
  const others = before.filter((held) => !alike.includes(held));
  return [...others.map(deletesOf), { columns, key, before: alike, after }];
}

function replayedOperators({ rebuild }: CommitRecord, replay: number): OperatorRecord[] {
  return rebuild?.replays[replay]?.steps ?? [];
}

function deletesOf(held: HeldRows): Difference {
  return { columns: held.columns, key: undefined, before: [held], after: undefined };
}

function plainColumns(columns: readonly Column[]): Column[] {
  return columns.map(({ name, type }) => ({ name, type }));
}

export function heldBy(node: Materialize | SinkLog, records: readonly OperatorRecord[]): HeldRows {
  const storage = findNamed(records, node.id)?.storage ?? '';
  return {
    table: storedName(storage, operatorFor(node).tables[0]?.name ?? ''),
    kind: node.kind === 'sinkLog' ? 'log' : 'copy',
    columns: plainColumns(node.columns),
  };
}

/** A sink's record with its history as it is after the change. */
export function withHistory(sink: SinkRecord, head: CommitRecord, change: Change): SinkRecord {
  // A sink without one has a new destination, to which no earlier Plan has written.
  const history = findNamed(change.histories, sink.name);
  const { earlierPlans = [], checksum }: Partial<SinkRecord> = history ? sink : {};
  const outdated = history?.isOutdated && head.plan ? [head.plan.segment] : [];
  const writers = [...earlierPlans, ...outdated];
  if (!findNamed(change.sinks, sink.name)?.correction)
    return { ...sink, earlierPlans: writers.length > 0 ? writers : undefined, checksum };

  // The first replay is the new Plan's, and the second the stored one's.
  const [inserted, deleted = '0'] =
    head.rebuild?.replays.map((each) => each.checksums[sink.name]) ?? [];
  const leavesOlderRows = change.rebuild?.sources.some(({ from }) => from !== undefined);
  return {
    ...sink,
    earlierPlans: leavesOlderRows ? writers : undefined,
    checksum: addChecksums(checksum, inserted, `-${deleted}`),
  };
}

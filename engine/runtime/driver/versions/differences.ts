// What a switch of versions does to sinks' records: the differences that it sends, and what a later
// rebuild has to know of each sink's history.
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
import { findNamed } from '../../../sql/columns.ts';
import { type Difference, type HeldRows, writeRecipe } from '../sinks/difference.ts';
import { addChecksums, type NewPiece } from '../sinks/targets.ts';

/** `replays` are those of the head's rebuild, which are level with it. */
export async function writeDifferences(
  commitLog: CommitLog,
  attempt: string,
  { plan, change, replays }: { plan: Plan; change: Change; replays: readonly Replay[] },
): Promise<NewPiece[]> {
  const { checkpoint, head } = commitLog;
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
  const { rows, stored, isWhole } = correction;
  const recordsOf = (index: number): OperatorRecord[] => head.rebuild?.replays[index]?.steps ?? [];
  const [own = [], ...pasts] = replays.map((replay, index) =>
    logsIn(replay.plan)
      .filter((log) => log.sink === name)
      .map((log) => heldBy(log, recordsOf(index))),
  );
  const copy = rows === 'copy' && copyOf(plan, name);
  const after = copy ? heldBy(copy, recordsOf(0)) : own[0];
  const before = [...(stored ? [heldBy(stored, head.steps)] : []), ...pasts.flat()];

  const { columns, key } = sink;
  // A delete repeats its row as it was written, so rows with other columns make a piece of their own.
  const [alike, others] = [true, false].map((wanted) =>
    before.filter(
      (held) =>
        (key !== undefined || JSON.stringify(held.columns) === JSON.stringify(columns)) === wanted,
    ),
  );
  return [...(others ?? []).map(deletesOf), { columns, key, before: alike ?? [], after, isWhole }];
}

function deletesOf(held: HeldRows): Difference {
  return { columns: held.columns, key: undefined, before: [held], after: undefined, isWhole: true };
}

export function heldBy(node: Materialize | SinkLog, records: readonly OperatorRecord[]): HeldRows {
  const storage = findNamed(records, node.id)?.storage ?? '';
  return {
    table: storedName(storage, operatorFor(node).tables[0]?.name ?? ''),
    kind: node.kind === 'sinkLog' ? 'log' : 'copy',
    columns: node.columns.map(({ name, type }) => ({ name, type })),
  };
}

/** A sink's record with its history as it is after the change. */
export function withHistory(sink: SinkRecord, head: CommitRecord, change: Change): SinkRecord {
  const history = findNamed(change.histories, sink.name);
  const isCorrected = findNamed(change.sinks, sink.name)?.correction !== undefined;
  const isWhole = isCorrected && change.rebuild?.sources.every(({ from }) => from === undefined);
  const earlier = [
    ...(sink.earlierPlans ?? []),
    ...(history?.isOutdated && head.plan ? [head.plan.segment] : []),
  ];
  const [added, removed] = (isCorrected ? (head.rebuild?.replays ?? []) : []).map(
    ({ checksums }) => checksums[sink.name],
  );
  return {
    ...sink,
    earlierPlans: history && !isWhole && earlier.length > 0 ? earlier : undefined,
    checksum: addChecksums(history && sink.checksum, added, removed && `-${removed}`),
  };
}

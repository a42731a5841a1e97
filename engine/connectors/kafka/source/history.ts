// Keeps each topic's `history` in the live offset up to date, for a replay.
import type { Backlog, History, StoredTopic } from './offsets.ts';

export type ReadTopic = StoredTopic & { readonly history: History };

/** An offset of an older checkpoint format has no history. Its records were read before `nowMs`. */
export function historyOf({ history, next }: StoredTopic, nowMs: number): History {
  return history ?? { first: next.map(() => null), readAtMs: next.map(() => nowMs) };
}

export function wasRead({ next, history }: ReadTopic, partition: number): boolean {
  return (next[partition] ?? 0) > (history.first[partition] ?? 0);
}

/** The history after a batch that takes these offsets of each partition of the topic with this id. */
export function historyAfter(
  before: ReadTopic | undefined,
  id: string,
  taken: readonly Backlog[],
  nowMs: number,
): History {
  const kept = before?.id === id ? before : undefined;
  const first = taken.map(({ partition, from }) => {
    const known = kept?.history.first[partition];
    return kept && known !== undefined && wasRead(kept, partition) ? known : from;
  });
  const readAtMs = taken.map(({ partition, from, to }) =>
    to > from ? nowMs : (kept?.history.readAtMs[partition] ?? 0),
  );
  return { ...before?.history, first, readAtMs, ...(before && skipIn(before, !kept, taken)) };
}

/** What to record if the batch does not go on from the stored offsets. */
function skipIn(
  before: ReadTopic,
  isRecreated: boolean,
  taken: readonly Backlog[],
): Partial<History> | undefined {
  const { skips = 0, readAtMs } = before.history;
  let { lostUntilMs } = before.history;
  const moves = before.next.flatMap((from, partition) => {
    const { from: to = 0, isTruncated = false } = taken[partition] ?? {};
    const isLost = isRecreated || isTruncated;
    if (isLost && wasRead(before, partition)) {
      lostUntilMs = Math.max(lostUntilMs ?? 0, readAtMs[partition] ?? 0);
    }
    return isLost || to !== from ? { partition, from, to } : [];
  });
  return moves.length > 0 ? { skips: skips + 1, moves, lostUntilMs } : undefined;
}

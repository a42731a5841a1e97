import type { Range } from '../source.ts';
import { MIN_SHARE_BYTES, type Piece } from './source-cut.ts';

/** The whole source is one partition. */
export const PARTITION = 'files';

/** What a batch takes of one file. */
export interface Taken {
  readonly piece: Piece;
  readonly stops: readonly number[];
  readonly bytes: number;
}

/** What opening a file costs, in the bytes that could be read meanwhile. */
export const FILE_COST_BYTES = 512;

/** Shares the batch out in order, as even ranges, one for each reader. */
export function rangesOf(taken: readonly Taken[], readers: number): Range[] {
  const total = taken.reduce((sum, { bytes }) => sum + bytes + FILE_COST_BYTES, 0);
  const count = Math.max(1, Math.min(readers, Math.floor(total / MIN_SHARE_BYTES)));
  const ranges = Array.from({ length: count }, () => ({ bytes: 0, pieces: new Array<Piece>() }));

  let before = 0;
  for (const { piece, stops, bytes } of taken) {
    let start = piece.start;
    let cost = FILE_COST_BYTES;
    for (const end of stops) {
      cost += (bytes * (end - start)) / Math.max(1, piece.end - piece.start);
      const range = ranges[Math.min(count - 1, Math.floor(((before + cost / 2) / total) * count))];
      const joined = range?.pieces.at(-1)?.name === piece.name ? range.pieces.pop() : undefined;
      const { damage, ...part } = { ...piece, start: joined?.start ?? start, end };
      range?.pieces.push(damage && end === piece.end ? { ...part, damage } : part);
      if (range) range.bytes += cost;
      before += cost;
      [start, cost] = [end, 0];
    }
  }
  return ranges
    .filter(({ pieces }) => pieces.length > 0)
    .map(({ bytes, pieces }) => ({
      partition: PARTITION,
      bytes: Math.ceil(bytes),
      extent: pieces,
    }));
}

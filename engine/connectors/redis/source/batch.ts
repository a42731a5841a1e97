// Divides a batch among streams. Each stream's part is measured a page at a time, and cut into ranges.
import { sum } from '../../../sum.ts';
import type { BatchLimits, Range } from '../../source.ts';
import type { PageLimits, StreamInfo } from './stream.ts';

/** A page of this size blocks the server for a few milliseconds. */
const PAGE_ENTRIES = 2000;
const PAGE_BYTES = 2 ** 20;
const FIRST_PAGE_ENTRIES = 128;
const MIN_RANGE_ENTRIES = 50;

/** How many entries of this size to ask for at once. */
export function pageEntries(entryBytes: number): number {
  return Math.max(1, Math.min(PAGE_ENTRIES, Math.floor(PAGE_BYTES / entryBytes)));
}

/** The pages that a batch takes of one stream. */
export class StreamPages {
  count = 0;
  bytes = 0;
  readonly #stream: string;
  readonly #pages: (StreamInfo['page'] & { afterId: string })[] = [];

  constructor(stream: string) {
    this.#stream = stream;
  }

  /** The limits of the next page, for a part of `wanted` entries. Undefined once the part is full. */
  nextLimits(
    wanted: number,
    { bytes, readers }: BatchLimits,
  ): Omit<PageLimits, 'lastId'> | undefined {
    if (this.count >= wanted || this.bytes >= bytes) return undefined;
    const evenPage =
      readers > 1 ? Math.max(MIN_RANGE_ENTRIES, Math.ceil(wanted / readers / 8)) : wanted;
    const fitting = this.count > 0 ? pageEntries(this.bytes / this.count) : FIRST_PAGE_ENTRIES;
    return {
      count: Math.min(wanted - this.count, evenPage, fitting),
      bytes: Math.min(bytes - this.bytes, PAGE_BYTES),
    };
  }

  add(afterId: string, page: StreamInfo['page']): void {
    this.#pages.push({ ...page, afterId });
    this.count += page.count;
    this.bytes += page.bytes;
  }

  clear(): void {
    this.#pages.length = this.count = this.bytes = 0;
  }

  ranges(readers: number): Range[] {
    const shares = Math.max(1, Math.min(readers, Math.floor(this.count / MIN_RANGE_ENTRIES)));
    const extents: { afterId: string; lastId: string; count: number; bytes: number }[] = [];
    let before = 0;
    for (const { afterId, id, count, bytes } of this.#pages) {
      const share = Math.floor(((before + bytes / 2) / this.bytes) * shares);
      const open = share < extents.length ? extents.pop() : undefined;
      extents.push({
        afterId: open?.afterId ?? afterId,
        lastId: id,
        count: count + (open?.count ?? 0),
        bytes: bytes + (open?.bytes ?? 0),
      });
      before += bytes;
    }
    return extents.map(({ bytes, ...extent }) => ({ partition: this.#stream, bytes, extent }));
  }
}

/** What plans one stream's part of a batch. */
export interface PartPlanner {
  readonly at: { readonly id: string };
  /** How many entries are left. */
  readonly backlog: number;
  readonly pages: StreamPages;
  advance(mostEntries: number, limits: BatchLimits): Promise<void>;
}

/** Divides the limits among streams in proportion to their backlogs, oldest cursor first. */
export async function allocate(
  planners: readonly PartPlanner[],
  mostRows: number,
  limits: BatchLimits,
): Promise<void> {
  const waiting = planners
    .filter((planner) => planner.backlog > 0)
    .sort((a, b) => Number.parseInt(a.at.id) - Number.parseInt(b.at.id));
  let backlog = sum(waiting.map((planner) => planner.backlog));
  let [rows, bytes] = [mostRows, limits.bytes];
  for (const planner of waiting) {
    const part = planner.backlog / backlog;
    backlog -= planner.backlog;
    await planner.advance(Math.ceil(rows * part), { bytes: bytes * part, readers: limits.readers });
    rows -= planner.pages.count;
    bytes -= planner.pages.bytes;
  }
}

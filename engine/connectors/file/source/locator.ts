// Finds the files that now hold what the entries of a live ledger have read. A replay needs this
// because logs go on being rotated and compressed after the live query's commit.
import type { ConnectorContext } from '../../context.ts';
import type { FileComparer } from './comparer.ts';
import { timeSlicer } from './disk.ts';
import { type History, idOf, type LiveEntry, liveEntries } from './history.ts';
import { type Entry, Ledger } from './ledger.ts';
import type { ListedFile } from './listed-file.ts';
import type { Listing } from './listing.ts';
import { matchEntries } from './matching.ts';

export interface Located {
  readonly listed: ListedFile;
  /** The entry, adjusted to this file. */
  readonly entry: Entry;
}

export interface Search {
  readonly history: History;
  readonly listing: Listing;
  readonly comparer: FileComparer;
  readonly context: ConnectorContext;
}

/** By id. Undefined unless every one of the files is still under its entry's name. */
export async function findInPlace(
  wanted: readonly LiveEntry[],
  { listing, comparer }: Search,
): Promise<Map<string, Located> | undefined> {
  const found = new Map<string, Located>();
  const yieldIfDue = timeSlicer();
  for (const { id, key, entry } of wanted) {
    const listed = fileOf(key, entry, listing);
    if (listed?.identity !== entry.identity) return undefined;
    const isUnchanged = listed.size === entry.size && listed.modifiedMs === entry.modifiedMs;
    if (!isUnchanged && !(await comparer.open(listed, async (file) => file.startsWith(entry)))) {
      return undefined;
    }
    found.set(id, { listed, entry });
    await yieldIfDue();
  }
  return found;
}

/** By id, for all entries whose files are there. It matches as the live query's next plan would. */
export async function findAll(search: Search): Promise<Map<string, Located>> {
  const { history, listing, comparer, context } = search;
  await listing.refresh('full');
  const nowMs = context.nowMs();
  const ledger = new Ledger(history.end, nowMs);
  const { changed, missing } = await matchEntries({
    ledger,
    listing,
    comparer,
    dirtyNames: undefined,
    nowMs,
    forgetAfterMs: Infinity,
    isEnding: false,
    losses: [],
    warn: () => {},
  });
  const found = new Map<string, Located>();
  const unmatched = new Set(missing.map(({ key }) => key));
  for (const { id, key, entry } of liveEntries(history)) {
    if (unmatched.has(key) || ledger.changes.has(key)) continue;
    const listed = fileOf(key, entry, listing);
    if (listed) found.set(id, { listed, entry });
  }
  for (const listed of changed) {
    const entry = ledger.get(listed.name);
    if (entry) found.set(idOf(entry), { listed, entry });
  }
  return found;
}

function fileOf(key: string, entry: Entry, listing: Listing): ListedFile | undefined {
  return entry.unmatched ? listing.fileAt(key) : listing.files.get(key);
}

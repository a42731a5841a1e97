// Handles the ledger entries that matched no file: waits for the file, forgets it, or reports data
// loss.
import { areOnOneVolume } from './disk.ts';
import { type Entry, isAtStart } from './ledger.ts';
import type { ListedFile } from './listed-file.ts';
import type { Matches, PendingEntry, PlanContext } from './matching.ts';
import { formerNamesOf } from './rotated-names.ts';
import { WRITER_IDLE_MS } from './split.ts';

/** How long the entries of a missing or empty folder are kept, while other folders have files. */
const MISSING_FOLDER_MS = 30 * 24 * 3_600_000;

/** Returns the names of the files that must not be read yet, as they may be half rewritten. */
export async function handleMissingFiles(
  context: PlanContext,
  { missing, changed, unknown }: Matches,
): Promise<Set<string>> {
  const { ledger, losses } = context;
  const matched = new Set(changed.map(({ name }) => name));
  const deferred = new Set<string>();
  for (const pending of missing) {
    const { key, name, entry, current } = pending;
    if (key !== name || !(current || matched.has(name))) handleAbsent(context, pending);
    else if (current && unknown.has(name) && (await wasReplaced(context, entry, current))) {
      if ((await handleReplaced(context, entry, current)) === 'deferred') deferred.add(name);
    } else {
      // The file was deleted, and an unrelated one has its name.
      if (hasUnreadTail(entry)) losses.push(removedMessage(name));
      if (!matched.has(name)) ledger.set(name, undefined);
      if (entry.goneSinceMs !== undefined && !isAtStart(entry)) ledger.archive(name, entry);
    }
  }
  return deferred;
}

/** Deleting a file of which nothing was read yet is no data loss, whether it has an entry or not. */
function hasUnreadTail(entry: Entry): boolean {
  return entry.partial === true && !entry.lost && !isAtStart(entry);
}

function removedMessage(name: string): string {
  return `${name} was removed when only part of it had been read`;
}

/** False when the entry's file was seen to be deleted, or was the oldest in a chain of rotations. */
async function wasReplaced(context: PlanContext, entry: Entry, file: ListedFile): Promise<boolean> {
  if (entry.goneSinceMs !== undefined || isAtStart(entry)) return false;
  if (entry.identity === file.identity && (await context.comparer.overlap(entry, file)))
    return true;
  return !formerNamesOf(file.name).some((name) => context.listing.fileAt(name));
}

/**
 * A replacement is data loss, because anything appended to the old file since the last plan is
 * gone.
 */
async function handleReplaced(
  { ledger, comparer, nowMs, isEnding, losses }: PlanContext,
  entry: Entry,
  file: ListedFile,
): Promise<'deferred' | 'lost'> {
  const { name } = file;
  const overlap = await comparer.overlap(entry, file);
  const mayBeUnfinished =
    file.size === 0 || (overlap?.exact === false && (!overlap.offset || file.size < entry.size));
  if (mayBeUnfinished && !isEnding && nowMs - file.changedMs < WRITER_IDLE_MS) return 'deferred';

  losses.push(`${name} was replaced or rewritten after it was read`);
  ledger.archive(name, { ...entry, goneSinceMs: nowMs });
  if (!overlap) ledger.set(name, undefined);
  else if (overlap.offset === undefined) {
    ledger.set(name, { ...(await comparer.skippedEntry(file)), marks: entry.marks ?? [] });
  } else {
    const resumed = await comparer.entryAt(overlap.offset, file);
    ledger.set(name, resumed && { ...resumed, begin: overlap.offset });
  }
  return 'lost';
}

/** No file has the entry's name. If its folder is missing or new, a volume may just be unmounted. */
function handleAbsent(context: PlanContext, { key, name, entry }: PendingEntry): void {
  const { ledger, listing, nowMs, forgetAfterMs, isEnding } = context;
  const { goneSinceMs = nowMs } = entry;
  const isExpired = nowMs - goneSinceMs >= forgetAfterMs;
  const isPathEmpty = listing.files.size === 0;
  const hasFolder = (isSame: (now: string, then: string) => boolean): boolean => {
    const now = listing.folderIdentityOf(name);
    return now !== undefined && isSame(now, entry.folderIdentity || now);
  };

  if (hasUnreadTail(entry)) {
    if (isEnding || (isExpired && !isPathEmpty) || hasFolder(Object.is)) {
      context.losses.push(removedMessage(name));
      ledger.set(key, { ...entry, goneSinceMs, lost: true });
      return;
    }
    context.warn('A partly read file waits for its folder to return', name);
  }
  // Other files in the folder, on the same device as before, show that the volume is mounted.
  const isMounted = (): boolean => listing.hasFilesBeside(name) && hasFolder(areOnOneVolume);
  const mayReturn = (): boolean =>
    isPathEmpty || (nowMs - goneSinceMs < MISSING_FOLDER_MS && !isMounted());
  if (isExpired && !mayReturn()) ledger.set(key, undefined);
  else if (entry.goneSinceMs === undefined) ledger.set(key, { ...entry, goneSinceMs });
}

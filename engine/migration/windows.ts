// Stored windows outlive a change of shape only if each lies whole inside one of the new windows.
import { START_OF_TIME } from '../operators/operator.ts';
import type { Bound, FixedWindow, OperationInput, Window } from '../plan/plan.ts';
import { describeWindow } from '../plan/window-shape.ts';
import {
  DAY_US,
  endFrom,
  floorTo,
  instantOf,
  offScale,
  onScale,
  startFrom,
  stepsOf,
} from '../plan/window-sql.ts';
import { findNamed } from '../sql/columns.ts';
import { sameWindow } from './identity.ts';
import type { OperatorMigration } from './operator-migration.ts';

/** From SQL for a stored window's end, in microseconds, to SQL for the new one's. */
type GrownEnd = (endUs: string) => string;

/** What `keep` calls an operator's open windows. */
export const WINDOWS = ['window_start', 'window_end'];

/** Undefined when the stored windows stay as they are, or the change is refused. */
export function migrateWindow(
  migration: OperatorMigration,
  old: Window | undefined,
  next: Window | undefined,
): GrownEnd | undefined {
  const followsZone = old?.kind === 'fixed' && ('sizeMonths' in old || old.slideUs % DAY_US === 0);
  if (followsZone && migration.zoneChanges) {
    const [before, after] = [migration.context.stored, migration.context.plan].map(
      ({ spec }) => spec.timeZone,
    );
    const units = 'sizeMonths' in old ? 'months' : 'days';
    migration.refuse(
      `its stored windows are ${units} in ${before}, which are not ${units} in ${after}`,
    );
    return undefined;
  }
  if (sameWindow(old, next)) return undefined;
  if (!isTumbling(old) || !isTumbling(next) || !liesWithin(old, next)) {
    migration.refuse(
      `it had ${describe(old)} and now has ${describe(next)}. Only a tumbling window that grows by a whole multiple, with its bounds among the old ones, carries over`,
    );
    return undefined;
  }
  migration.note(`open ${describe(old)} merge into ${describe(next)}`);
  return (endUs) => grownEnd(old, next, endUs);
}

/** For an operator that forgets a window when it closes: grown windows then lack those parts. */
export function checkClosedParts(
  migration: OperatorMigration,
  old: Window | undefined,
  next: Window | undefined,
): void {
  if (sameWindow(old, next) || !isTumbling(old) || !isTumbling(next) || !liesWithin(old, next))
    return;
  const isKept = migration.isRequested('keep', WINDOWS);
  if (!isKept && !hasClosedPart(old, next, migration.watermarkUs)) return;
  migration.requireKeep(
    WINDOWS,
    `its ${describe(old)} grow into ${describe(next)}, and it has forgotten those that have closed`,
    'the windows that are open now lack the parts already written',
  );
}

/** Whether an old window may have closed within a new one that is still open. */
function hasClosedPart(
  old: FixedWindow,
  next: FixedWindow,
  watermarkUs: number | undefined,
): boolean {
  if (watermarkUs === START_OF_TIME) return false;
  if (watermarkUs === undefined || old.local || next.local) return true;
  if (!('sizeUs' in old && 'sizeUs' in next)) return true;
  const sinceStartUs = (watermarkUs - (next.offsetUs ?? 0)) % next.sizeUs;
  return (sinceStartUs + next.sizeUs) % next.sizeUs >= old.sizeUs;
}

/** The window whose bound tells when the input's stored rows expire, if one does. */
export function closingWindowOf({ bounds, timeColumn = '' }: OperationInput): Window | undefined {
  return findNamed(bounds, timeColumn)?.shape;
}

/** SQL for the new value of a column that holds one of a window's bounds. */
export function migrateBound(
  migration: OperatorMigration,
  old: Bound,
  next: Bound,
  column: string,
): string {
  const { shape, role } = next;
  // The bounds of a session that has closed are plain times.
  if (shape.kind === 'session' || old.shape.kind === 'session') return column;
  const grow = migrateWindow(migration, old.shape, shape);
  if (!grow && old.role === role) return column;
  const storedEndUs = endFrom(old.shape, old.role, column);
  const endUs = grow?.(storedEndUs) ?? storedEndUs;
  return instantOf({ start: startFrom(shape, endUs), end: endUs, time: `${endUs} - 1` }[role]);
}

/** Whether every bound of `next` is one of `old`. */
function liesWithin(old: FixedWindow, next: FixedWindow): boolean {
  const shiftUs = (next.offsetUs ?? 0) - (old.offsetUs ?? 0);
  if ('sizeUs' in old) {
    const unitUs = 'sizeUs' in next ? next.sizeUs : DAY_US;
    return unitUs % old.sizeUs === 0 && shiftUs % old.sizeUs === 0;
  }
  return (
    'sizeMonths' in next &&
    next.sizeMonths % old.sizeMonths === 0 &&
    (next.offsetMonths - old.offsetMonths) % old.sizeMonths === 0 &&
    shiftUs === 0
  );
}

function grownEnd(old: FixedWindow, next: FixedWindow, endUs: string): string {
  const { size } = stepsOf(next);
  const endAround = (timeUs: string): string =>
    offScale(next, `${floorTo(onScale(next, instantOf(timeUs)), size)} + ${size}`);
  const grown = endAround(`${endUs} - 1`);
  if (old.local === next.local) return grown;
  // Hours since the epoch fit into a zone's days only if its offset is whole hours.
  return `if(${grown} <> ${endAround(startFrom(old, endUs))},
    error('a stored window lies across midnight in the time zone'), ${grown})`;
}

function isTumbling(window: Window | undefined): window is FixedWindow {
  return window?.kind === 'fixed' && stepsOf(window).size === stepsOf(window).slide;
}

function describe(window: Window | undefined): string {
  return window ? describeWindow(window) : 'no window';
}

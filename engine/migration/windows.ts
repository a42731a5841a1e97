// Stored windows outlive a change of shape only if each lies whole inside one of the new windows.
import type { Bound, FixedWindow, Window } from '../plan/plan.ts';
import {
  DAY_US,
  endFrom,
  floorTo,
  instantOf,
  offScale,
  onScale,
  startFrom,
} from '../plan/window-sql.ts';
import type { Passage } from './passage.ts';

const UNITS_US = Object.entries({ d: DAY_US, h: 3.6e9, m: 6e7, s: 1e6, ms: 1e3, us: 1 });

/** From SQL for a stored window's end, in microseconds, to SQL for the new one's. */
export type Regrowth = (endUs: string) => string;

/** Undefined when the stored windows stay as they are, or are objected to. */
export function carryWindow(
  passage: Passage,
  old: Window | undefined,
  next: Window | undefined,
): Regrowth | undefined {
  const followsZone = old?.kind === 'fixed' && (old.local || old.slideUs % DAY_US === 0);
  if (followsZone && passage.zoneChanges) {
    const [before, after] = [passage.setting.stored, passage.setting.plan].map(
      ({ spec }) => spec.timeZone,
    );
    passage.object(`its stored windows are days in ${before}, which are not days in ${after}`);
    return undefined;
  }
  if (JSON.stringify(old) === JSON.stringify(next)) return undefined;
  if (!isTumbling(old) || !isTumbling(next) || next.sizeUs % old.sizeUs !== 0) {
    passage.object(
      `it had ${describe(old)} and now has ${describe(next)}. Only a tumbling window that grows by a whole multiple carries over`,
    );
    return undefined;
  }
  passage.note(
    `open windows of ${lengthOf(old.sizeUs)} merge into windows of ${lengthOf(next.sizeUs)}, which lack the parts already written`,
  );
  return (endUs) => grownEnd(old, next, endUs);
}

/** For a column that holds one of a window's bounds. */
export function carryBound(passage: Passage, old: Bound, next: Bound, column: string): string {
  const { shape, role } = next;
  // The bounds of a session that has closed are plain times.
  if (shape.kind === 'session' || old.shape.kind === 'session') return column;
  const regrowth = carryWindow(passage, old.shape, shape);
  if (!regrowth && old.role === role) return column;
  const storedEndUs = endFrom(old.shape, old.role, column);
  const endUs = regrowth?.(storedEndUs) ?? storedEndUs;
  return instantOf({ start: startFrom(shape, endUs), end: endUs, time: `${endUs} - 1` }[role]);
}

function grownEnd(old: FixedWindow, next: FixedWindow, endUs: string): string {
  const endAround = (timeUs: string): string =>
    offScale(next, `${floorTo(onScale(next, instantOf(timeUs)), next.sizeUs)} + ${next.sizeUs}`);
  const grown = endAround(`${endUs} - 1`);
  if (old.local === next.local) return grown;
  // Hours since the epoch fit into a zone's days only if its offset is whole hours.
  return `if(${grown} <> ${endAround(`${endUs} - ${old.sizeUs}`)},
    error('a stored window lies across midnight in the time zone'), ${grown})`;
}

function isTumbling(window: Window | undefined): window is FixedWindow {
  return window?.kind === 'fixed' && window.sizeUs === window.slideUs;
}

function describe(window: Window | undefined): string {
  if (!window) return 'no window';
  if (window.kind === 'session') return `sessions with a gap of ${lengthOf(window.gapUs)}`;
  const slide = window.sizeUs === window.slideUs ? '' : ` every ${lengthOf(window.slideUs)}`;
  return `windows of ${lengthOf(window.sizeUs)}${slide}`;
}

function lengthOf(lengthUs: number): string {
  const [unit, unitUs] = UNITS_US.find(([, each]) => lengthUs % each === 0) ?? ['us', 1];
  return `${lengthUs / unitUs}${unit}`;
}

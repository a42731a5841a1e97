// Writes to the terminal: text, JSON, and tables like kubectl's.
import { formatDuration } from '../crds/duration.ts';
import { codeOf, WeirError } from '../engine/errors.ts';

export interface OutputFlags {
  readonly output?: 'json' | undefined;
}

type Cell = string | number | undefined;
export type Columns<T> = Readonly<Record<string, (item: T) => Cell>>;

// Errors are handled in the callback of each write.
process.stdout.on('error', () => undefined);

export function print(text: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => {
      if (!error) return resolve();
      // Not retried: a closed pipe stays closed, and half a line may have been written.
      const cause = codeOf(error) === 'EPIPE' ? 'it was closed' : error.message;
      reject(new WeirError('permanent', 'SinkFailed', `cannot write to standard output: ${cause}`));
    });
  });
}

export function printJson(value: unknown): Promise<void> {
  return print(`${JSON.stringify(value, undefined, 2)}\n`);
}

export async function printList<T>(
  items: readonly T[],
  columns: Columns<T>,
  { output }: OutputFlags,
): Promise<void> {
  if (output === 'json') return printJson(items);
  if (items.length === 0) return say('there are none');
  const cells = Object.values(columns);
  await printRows([Object.keys(columns), ...items.map((item) => cells.map((cell) => cell(item)))]);
}

export function printRows(rows: readonly (readonly Cell[])[]): Promise<void> {
  return print(formatRows(rows));
}

export function formatRows(rows: readonly (readonly Cell[])[]): string {
  const texts = rows.map((row) => row.map((cell) => plain(String(cell ?? '-'))));
  const widths = (texts[0] ?? []).map((_, index) =>
    texts.reduce((width, row) => Math.max(width, row[index]?.length ?? 0), 0),
  );
  const lines = texts.map((row) => row.map((text, i) => text.padEnd(widths[i] ?? 0)).join('   '));
  return lines.map((line) => `${line.trimEnd()}\n`).join('');
}

export function say(message: string): void {
  process.stderr.write(`weir: ${plain(message)}\n`);
}

/** How long ago a time was, in whole seconds. */
export function formatAge(time: string): string {
  return formatDuration(Math.max(0, Math.round((Date.now() - Date.parse(time)) / 1000)) * 1000);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toFixed(1))}${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

/** Replaces control characters, since a message may quote input with terminal escapes in it. */
function plain(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ');
}

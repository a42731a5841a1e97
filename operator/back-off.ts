const FIRST_MS = 200;
const LONGEST_MS = 30_000;

/** Doubles with each failure in a row, and is spread so that retries do not come all at once. */
export function backOffMs(failures: number): number {
  return Math.min(FIRST_MS * 2 ** (failures - 1), LONGEST_MS) * (0.75 + Math.random() / 4);
}

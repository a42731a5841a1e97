import type { z } from 'zod';

/** Undefined for a file that is missing, or does not hold what it should. */
export function parseStored<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  try {
    return schema.parse(JSON.parse(text ?? ''));
  } catch {
    return undefined;
  }
}

// Reads a range of a message source (Kafka, Redis) page by page, and decodes it.
import type { Message, MessageDecoder } from './formats/messages.ts';
import { type ReadCounts, type ReadTarget, sumOfCounts } from './source.ts';

export interface Page<Cursor> {
  /** Called once the next page has been requested, so that the two overlap. */
  readonly messages: () => Message[];
  /** How many records it has that give no message, such as tombstones. */
  readonly passedOver?: number;
  /** Where the next page starts. Undefined at the end of the range. */
  readonly next: Cursor | undefined;
}

export async function readPages<Cursor>(
  first: Cursor,
  fetchPage: (from: Cursor) => Promise<Page<Cursor>>,
  decoder: MessageDecoder,
  into: ReadTarget,
): Promise<ReadCounts> {
  let passedOver = 0;

  async function* pages(): AsyncGenerator<Message[]> {
    let pending: Promise<Page<Cursor>> | undefined = fetchPage(first);
    while (pending) {
      const page: Page<Cursor> = await pending;
      passedOver += page.passedOver ?? 0;
      pending = page.next === undefined ? undefined : fetchPage(page.next);
      // If the decoder fails, nothing awaits this request.
      pending?.catch(() => undefined);
      yield page.messages();
    }
  }

  const counts = await decoder.decode(pages(), into);
  return sumOfCounts([counts, { rows: 0, badRecords: 0, passedOver }]);
}

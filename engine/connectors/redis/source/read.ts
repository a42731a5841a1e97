// Fetches one range of a stream, and decodes its entries.
import { z } from 'zod';
import type { RedisConnection, Work } from '../../../redis/connect.ts';
import type { LazyConnection } from '../../connection.ts';
import { inputChanged } from '../../data-loss.ts';
import { type Decoding, type Metadata, timestampOf } from '../../formats/decoding.ts';
import type { Origin } from '../../formats/json-decoder/block.ts';
import { type Message, MessageDecoder } from '../../formats/messages.ts';
import { type Page, readPages } from '../../pages.ts';
import type { Range, ReadCounts, ReadTarget } from '../../source.ts';
import { pageEntries } from './batch.ts';

const extent = z.object({ afterId: z.string(), lastId: z.string(), count: z.number() });

/** Small pages are freed by the garbage collector's cheap young-generation pass. */
const PAGE_ENTRIES = 500;

type Entry = [id: Buffer, fields: Buffer[]];

/** The last entry that was fetched, and how many are still to come. */
type Progress = { readonly afterId: string; readonly left: number };

export type RangeReader = (key: string, range: Range, into: ReadTarget) => Promise<ReadCounts>;

/** With `fieldName`, that field of each entry holds the record. Otherwise its fields are columns. */
export function rangeReader(
  connection: LazyConnection<RedisConnection>,
  decoding: Decoding,
  fieldName: string | undefined,
): RangeReader {
  const decoder = new MessageDecoder(decoding, fieldName === undefined);
  const field = fieldName === undefined ? undefined : Buffer.from(fieldName);

  function messagesOf(stream: string, entries: readonly Entry[]): Message[] {
    const origin = originOf(stream, entries);
    return entries.map(([entryId, fields], id) => {
      const metadata = decoder.needsMetadata ? metadataOf(stream, String(entryId)) : undefined;
      if (!field) return { origin, id, metadata, body: fields };
      const record = fields.find((_, index) => index % 2 === 1 && isSame(fields[index - 1], field));
      return record
        ? { origin, id, metadata, body: record }
        : { origin, id, body: fields, error: `the entry has no field ${field}; see redis.field` };
    });
  }

  return (key, { partition: stream, bytes, extent: stored }, into) => {
    const { afterId, lastId, count } = extent.parse(stored);
    const entryBytes = bytes / count;
    const fetchPage = async (at: Progress): Promise<Page<Progress>> => {
      const wanted = Math.min(at.left, pageEntries(entryBytes), PAGE_ENTRIES);
      const xrange: Work<Entry[]> = (client) =>
        client.xrangeBuffer(key, `(${at.afterId}`, lastId, 'COUNT', wanted);
      const entries = await connection.use((redis) => redis.run(key, xrange));
      const next = { afterId: String(entries.at(-1)?.[0]), left: at.left - wanted };
      if (entries.length < wanted || (next.left === 0 && next.afterId !== lastId))
        throw inputChanged(`the stream ${stream}`);
      return {
        messages: () => messagesOf(stream, entries),
        next: next.left > 0 ? next : undefined,
      };
    };
    return readPages({ afterId, left: count }, fetchPage, decoder, into);
  };
}

/** It outlives the page, so it keeps only the entries' ids. A message's id is its index in the page. */
function originOf(stream: string, entries: readonly Entry[]): Origin {
  const ids = entries.map(([id]) => id);
  return { positionOf: (index) => `stream ${stream}, entry ${ids[index]}` };
}

/** For short names, this is quicker than `equals`. */
function isSame(a: Buffer | undefined, b: Buffer): boolean {
  if (a?.length !== b.length) return false;
  for (let at = 0; at < b.length; at++) if (a[at] !== b[at]) return false;
  return true;
}

function metadataOf(stream: string, id: string): Metadata {
  const _timestamp = timestampOf(Number.parseInt(id));
  return { _partition: stream, _offset: id, _timestamp };
}

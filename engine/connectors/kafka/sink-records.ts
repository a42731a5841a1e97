// A piece's rows as Kafka's records.
import { DuckDBBlobValue, type DuckDBValue } from '@duckdb/node-api';
import { murmur2 } from '@platformatic/kafka';
import type { Column } from '../../sql/columns.ts';
import { quoteName } from '../../sql/quote.ts';
import { columnAsText, rowAsJson } from '../formats/encode-values.ts';
import { type Format, recordOf } from '../formats/encode.ts';
import { numbered } from '../piece.ts';
import type { Piece } from '../sink.ts';
import type { Topic } from './cluster.ts';
import type { Outgoing } from './producer.ts';

export interface RowRecord extends Outgoing {
  readonly rowid: number;
}

/** Half of the largest batch that a broker takes by default. */
const GROUP_BYTES = 512 * 1024;
const RECORD_OVERHEAD_BYTES = 12;

/** Yields the records in order, in groups that each make a round of requests. */
export async function* recordsOf(
  piece: Piece,
  format: Format,
  keys: readonly Column[],
  topic: Topic,
): AsyncGenerator<RowRecord[]> {
  const { from, rowid } = numbered(piece);
  const result = await piece.connection.native.stream(
    `SELECT ${rowid}::DOUBLE, ${keyOf(keys)}, ${valueOf(format, piece.columns)} FROM ${from}`,
  );
  let group: RowRecord[] = [];
  let groupBytes = 0;
  // Records with no key take the partitions in turn, a group at a time.
  let turn = piece.number;
  for await (const chunk of result) {
    for (const [id, keyBlob, valueBlob] of chunk.getRows()) {
      const [key, value = Buffer.alloc(0)] = [bytesOf(keyBlob), bytesOf(valueBlob)];
      const bytes = (key?.length ?? 0) + value.length + RECORD_OVERHEAD_BYTES;
      if (group.length > 0 && groupBytes + bytes > GROUP_BYTES) {
        yield group;
        [group, groupBytes] = [[], 0];
        turn++;
      }
      // As Kafka's Java producer does.
      const partition = (key ? murmur2(key) & 0x7f_ff_ff_ff : turn) % topic.leaders.length;
      group.push({ topic: topic.name, partition, key, value, rowid: Number(id) });
      groupBytes += bytes;
    }
  }
  yield group;
}

function keyOf(keys: readonly Column[]): string {
  const [first] = keys;
  if (first === undefined) return 'NULL';
  return keys.length === 1 ? columnAsBytes(first) : `encode(${rowAsJson(keys)})`;
}

function valueOf(format: Format, columns: readonly Column[]): string {
  const [first] = columns;
  if (format.format === 'text' && first !== undefined) return columnAsBytes(first);
  return `encode(${recordOf(format, columns)})`;
}

function columnAsBytes(column: Column): string {
  return column.type === 'BLOB' ? quoteName(column.name) : `encode(${columnAsText(column)})`;
}

function bytesOf(value: DuckDBValue | undefined): Buffer | undefined {
  if (!(value instanceof DuckDBBlobValue)) return undefined;
  return Buffer.from(value.bytes.buffer, value.bytes.byteOffset, value.bytes.length);
}

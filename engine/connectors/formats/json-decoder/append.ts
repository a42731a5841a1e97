// Copies decoded chunks into DuckDB's, and appends those to a table.
import { type DuckDBAppender, DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { type Chunk, CHUNK_ROWS } from './chunk.ts';
import { MAX_INLINE_BYTES, POINTER_OFFSET, STRING_WIDTH, type VectorData } from './vector.ts';

const ALL_NULL = new Uint8Array(CHUNK_ROWS / 8);

/** One of DuckDB's chunks, with the types of the appender's table. It can be used again and again. */
export function dataChunkFor(appender: DuckDBAppender): DuckDBDataChunk {
  const types = Array.from({ length: appender.columnCount }, (_, at) => appender.columnType(at));
  return DuckDBDataChunk.create(types);
}

/** Leaves out the `dropped` rows, which are in ascending order. Returns how many it appended. */
export function appendChunk(
  appender: DuckDBAppender,
  target: DuckDBDataChunk,
  { columns, records }: Chunk,
  dropped: readonly number[],
): number {
  const rows = records.length / 2;
  if (dropped.length === rows) return 0;
  try {
    for (const [index, column] of columns.entries()) {
      const vector = duckdb.data_chunk_get_vector(target.chunk, index);
      if (column && dropped.length > 0) dropRows(column, rows, dropped);
      if (column) copyVector(column, vector);
      else setValidity(vector, ALL_NULL);
    }
    target.rowCount = rows - dropped.length;
    appender.appendDataChunk(target);
  } finally {
    target.reset();
  }
  return rows - dropped.length;
}

/** A list's items stay where they are, since each list has their offset. */
function dropRows(vector: VectorData, rows: number, dropped: readonly number[]): void {
  const compact = (bytes: Uint8Array): Uint8Array => {
    const width = bytes.length / rows;
    for (const [count, row] of dropped.entries()) {
      const next = dropped[count + 1] ?? rows;
      bytes.copyWithin((row - count) * width, (row + 1) * width, next * width);
    }
    return bytes.subarray(0, (rows - dropped.length) * width);
  };
  vector.valid = compact(vector.valid);
  vector.data = compact(vector.data);
  if (vector.kind !== 'list') for (const child of vector.children) dropRows(child, rows, dropped);
}

function copyVector(source: VectorData, vector: duckdb.Vector): void {
  const { kind, valid, data, heap, children } = source;
  if (valid.length === 0) return;
  if (heap) moveHeap(heap, data, vector);
  if (data.length > 0)
    duckdb.copy_data_to_vector(vector, 0, bufferOf(data), data.byteOffset, data.length);
  if (Buffer.from(valid.buffer, valid.byteOffset, valid.length).includes(0))
    setValidity(vector, bitsOf(valid));

  for (const [index, child] of children.entries()) {
    if (kind === 'struct') copyVector(child, duckdb.struct_vector_get_child(vector, index));
    else if (kind === 'array') copyVector(child, duckdb.array_vector_get_child(vector));
    else {
      duckdb.list_vector_reserve(vector, child.valid.length);
      duckdb.list_vector_set_size(vector, child.valid.length);
      copyVector(child, duckdb.list_vector_get_child(vector));
    }
  }
}

/**
 * Gives the vector all long strings as one, and turns their offsets into pointers into its copy. A
 * call for each string would cost more than decoding it. The copy lasts until the chunk is reset.
 */
function moveHeap(heap: Uint8Array, data: Uint8Array, vector: duckdb.Vector): void {
  duckdb.vector_assign_string_element_len(vector, 0, heap);
  const whole = Buffer.from(duckdb.vector_get_data(vector, STRING_WIDTH));
  if (whole.readUInt32LE(0) !== heap.length) throw new Error('DuckDB refused a column of strings');
  const [low, high] = [whole.readUInt32LE(POINTER_OFFSET), whole.readUInt32LE(POINTER_OFFSET + 4)];
  const view = new DataView(data.buffer, data.byteOffset, data.length);
  for (let at = 0; at < data.length; at += STRING_WIDTH) {
    if (view.getUint32(at, true) <= MAX_INLINE_BYTES) continue;
    const sum = low + view.getUint32(at + POINTER_OFFSET, true);
    view.setUint32(at + POINTER_OFFSET, sum, true);
    view.setUint32(at + POINTER_OFFSET + 4, sum < 2 ** 32 ? high : high + 1, true);
  }
}

function bitsOf(valid: Uint8Array): Uint8Array {
  const bits = new Uint8Array(Math.ceil(valid.length / 8));
  for (let at = 0; at < valid.length; at++)
    bits[at >> 3] = (bits[at >> 3] ?? 0) | ((valid[at] ?? 0) << (at & 7));
  return bits;
}

function setValidity(vector: duckdb.Vector, bits: Uint8Array): void {
  duckdb.vector_ensure_validity_writable(vector);
  duckdb.copy_data_to_vector_validity(vector, 0, bufferOf(bits), 0, bits.length);
}

function bufferOf({ buffer }: Uint8Array): ArrayBuffer {
  if (buffer instanceof SharedArrayBuffer) throw new Error('DuckDB cannot copy from shared memory');
  return buffer;
}

// Reads lists, structs and maps into their vectors, and their parts into those vectors' children.
import { describeMismatch, excerpt } from '../decoding.ts';
import { unquote } from '../json.ts';
import { type Shape, typeOf } from '../shapes.ts';
import type { ChunkBuilder, Column } from './chunk.ts';
import { compileValue, type ValueReader } from './code.ts';
import { FieldReader, ObjectReader } from './object-reader.ts';
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  FAILED,
  nextItem,
  OPEN_ARRAY,
  OPEN_OBJECT,
  type Read,
  skipKey,
  skipSpace,
  skipString,
  skipValue,
  UNUSUAL,
} from './syntax.ts';
import type { Vector } from './vector.ts';

/** Leads from a list, a map or a struct to one of its parts. */
export type PathStep = 'item' | 'key' | 'value' | { readonly field: string };

export function nestedReader(
  column: Column,
  shape: Exclude<Shape, { kind: 'scalar' }>,
  chunk: ChunkBuilder,
  partReader: (part: Column, step: PathStep) => ValueReader,
): Read {
  const { target, vector } = column;
  const readerOf = (step: PathStep, part: Shape, child: Vector): ValueReader => {
    const name = typeof step === 'string' ? target.name : `${target.name}.${step.field}`;
    return partReader({ ...column, target: { ...target, name, shape: part }, vector: child }, step);
  };
  if (shape.kind === 'struct') {
    const fields = shape.fields.map(
      ({ name, shape: part }, at) =>
        new FieldReader(name, readerOf({ field: name }, part, vector.child(at))),
    );
    return structReader(vector, new ObjectReader(fields));
  }
  const items = vector.child(0);
  if (shape.kind === 'list') {
    const item = compileValue(readerOf('item', shape.item, items));
    return shape.length ? arrayReader(column, chunk, item) : listReader(vector, item);
  }
  const key = compileValue(readerOf('key', shape.key, items.child(0)));
  const value = compileValue(readerOf('value', shape.value, items.child(1)));
  // Keys of other types can be equal though their texts differ, as 1 and 01 are.
  const keysToCheck = typeOf(shape.key) === 'VARCHAR' ? undefined : { ...column, isStored: false };
  return mapReader(column, chunk, key, value, keysToCheck);
}

function structReader(vector: Vector, object: ObjectReader): Read {
  return (input, at, index) => {
    if (input.bytes[at] !== OPEN_OBJECT) return UNUSUAL;
    vector.valid[index] = 1;
    return object.read(input, at, index);
  };
}

function listReader(vector: Vector, item: Read): Read {
  const items = vector.child(0);
  return (input, start, index) => {
    const { bytes } = input;
    if (bytes[start] !== OPEN_ARRAY) return UNUSUAL;
    const first = beginList(vector, index);
    let at = skipSpace(bytes, start + 1);
    while (bytes[at] !== CLOSE_ARRAY) {
      items.reserve(++vector.items);
      at = item(input, at, vector.items - 1);
      if (at >= 0) at = nextItem(bytes, at, CLOSE_ARRAY);
      if (at < 0) return FAILED;
    }
    endList(vector, index, first);
    return at + 1;
  };
}

function arrayReader({ target, vector }: Column, chunk: ChunkBuilder, item: Read): Read {
  const length = vector.stride;
  return (input, start, index) => {
    const { bytes } = input;
    if (bytes[start] !== OPEN_ARRAY) return UNUSUAL;
    vector.valid[index] = 1;
    let at = skipSpace(bytes, start + 1);
    let count = 0;
    for (; bytes[at] !== CLOSE_ARRAY && count < length; count++) {
      at = item(input, at, index * length + count);
      if (at >= 0) at = nextItem(bytes, at, CLOSE_ARRAY);
      if (at < 0) return FAILED;
    }
    if (count === length && bytes[at] === CLOSE_ARRAY) return at + 1;
    const end = Math.max(start, skipValue(input, start));
    return chunk.fail(describeMismatch(target, bytes.toString('utf8', start, end)));
  };
}

function mapReader(
  { target, vector }: Column,
  chunk: ChunkBuilder,
  key: Read,
  value: Read,
  keysToCheck: Column | undefined,
): Read {
  const entries = vector.child(0);
  return (input, start, index) => {
    const { bytes } = input;
    if (bytes[start] !== OPEN_OBJECT) return UNUSUAL;
    const first = beginList(vector, index);
    const keys = new Set<string>();
    let at = skipSpace(bytes, start + 1);
    while (bytes[at] !== CLOSE_OBJECT) {
      const afterColon = skipKey(input, at);
      if (afterColon < 0) return FAILED;
      const text = unquote(bytes.toString('utf8', at, skipString(input, at)));
      if (keys.has(text)) return chunk.fail(`${target.name}: the key ${excerpt(text)} comes twice`);
      keys.add(text);

      const entry = vector.items++;
      entries.reserve(vector.items);
      entries.valid[entry] = 1;
      if (key(input, at, entry) < 0) return FAILED;
      at = value(input, skipSpace(bytes, afterColon), entry);
      if (at >= 0) at = nextItem(bytes, at, CLOSE_OBJECT);
      if (at < 0) return FAILED;
    }
    endList(vector, index, first);
    if (keysToCheck && keys.size > 1)
      chunk.defer(keysToCheck, index, JSON.stringify([...keys]), String);
    return at + 1;
  };
}

/** Returns the index of the list's first item. */
function beginList(vector: Vector, index: number): number {
  vector.valid[index] = 1;
  vector.data.setUint32(index * vector.width, vector.items, true);
  return vector.items;
}

function endList(vector: Vector, index: number, first: number): void {
  vector.data.setUint32(index * vector.width + 8, vector.items - first, true);
}

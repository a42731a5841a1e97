// From what the user's code emits, to JSON text as wire.ts reads it. Whatever does not fit its type
// is found here, while the call that emitted it can still be undone.
import { type Column, foldName } from '../../sql/columns.ts';
import { type Field, type Shape, shapeOf } from '../../sql/shape.ts';
import { isAlike } from './alike.ts';
import { scalarEncoder } from './encode-scalars.ts';
import { isPlainObject, Misfit, show } from './misfit.ts';

type Encoder = (value: unknown) => string;

/** Gives the members of a JSON object. The column `required` may not be null. */
export function rowEncoder(columns: readonly Column[], required: string | undefined): Encoder {
  const fields = columns.map(({ name, type }) => ({ name, shape: shapeOf(type) }));
  const encode = fieldsEncoder(fields, required);
  return (row) => {
    try {
      return encode(row);
    } catch (error) {
      throw Misfit.within('emitted row', error);
    }
  };
}

function fieldsEncoder(fields: readonly Field[], required?: string): Encoder {
  const known = new Set(fields.map(({ name }) => foldName(name)));
  const parts = fields.map(({ name, shape }, index) => ({
    name,
    // Every object has a `constructor`, and that is no value for a column of that name.
    isCommon: name in Object.prototype,
    label: `${index === 0 ? '' : ','}"f${index}":`,
    encode: encoderOf(shape),
  }));

  /** A field that is absent is null, unless one that is left over looks like a misspelling of it. */
  const inAnotherCase = (object: object, name: string): unknown => {
    const entries = Object.entries(object);
    const found = entries.find(([other]) => foldName(other) === foldName(name));
    const strays = found ? [] : entries.filter(([other]) => !known.has(foldName(other)));
    const noneFits = strays.length === entries.length;
    const stray = strays.find(([other]) => noneFits || isAlike(name, other));
    if (stray)
      throw new Misfit(
        `it is missing, and ${stray[0]} is not in the schema. Rename that, or give null`,
      );
    return found?.[1];
  };

  return (object) => {
    if (
      typeof object !== 'object' ||
      !object ||
      Symbol.iterator in object ||
      object instanceof Date
    )
      throw new Misfit(`${show(object)} is not an object with fields`);
    let text = '';
    for (const { name, isCommon, label, encode } of parts) {
      try {
        const value = (isCommon ? Object.hasOwn(object, name) : name in object)
          ? Reflect.get(object, name)
          : inAnotherCase(object, name);
        if (name === required && (value ?? null) === null)
          throw new Misfit('an event time cannot be null');
        text += label + encode(value);
      } catch (error) {
        throw Misfit.within(`.${name}`, error);
      }
    }
    return text;
  };
}

function encoderOf(shape: Shape): Encoder {
  const encode = shape.kind === 'scalar' ? scalarEncoder(shape.type) : nestedEncoder(shape);
  return (value) => (value === null || value === undefined ? 'null' : encode(value));
}

function nestedEncoder(shape: Exclude<Shape, { kind: 'scalar' }>): Encoder {
  switch (shape.kind) {
    case 'list': {
      const encode = encoderOf(shape.element);
      return (value) =>
        `[${Array.from(itemsOf(value, shape.length), (item, i) => part(`[${i}]`, encode, item)).join()}]`;
    }
    case 'tuple': {
      const encoders = shape.elements.map(encoderOf);
      return (value) => {
        const items = itemsOf(value, encoders.length);
        return `{${encoders.map((encode, i) => `"f${i}":${part(`[${i}]`, encode, items[i])}`).join()}}`;
      };
    }
    case 'struct': {
      const encode = fieldsEncoder(shape.fields);
      return (value) => `{${encode(value)}}`;
    }
    case 'union':
      return unionEncoder(shape.fields);
    case 'map':
      return mapEncoder(encoderOf(shape.key), encoderOf(shape.value));
  }
}

function unionEncoder(members: readonly Field[]): Encoder {
  const encoders = members.map(({ shape }) => encoderOf(shape));
  const names = members.map(({ name }) => name);
  return (value) => {
    const [entry, ...others] = isPlainObject(value) ? Object.entries(value) : [];
    const tag = entry ? names.indexOf(entry[0]) : -1;
    const encode = encoders[tag];
    if (!entry || !encode || others.length > 0)
      throw new Misfit(`${show(value)} is not an object with one of ${names.join(', ')}`);
    return `{"tag":${tag},"f${tag}":${part(`.${entry[0]}`, encode, entry[1])}}`;
  };
}

function mapEncoder(encodeKey: Encoder, encodeValue: Encoder): Encoder {
  return (map) => {
    if (!(map instanceof Map) && !isPlainObject(map))
      throw new Misfit(`${show(map)} is not a Map or a plain object`);
    const seen = new Set(['null']);
    const pairs = Array.from(map instanceof Map ? map : Object.entries(map), ([key, value]) => {
      const text = encodeKey(key);
      if (seen.has(text)) throw new Misfit(`the key ${show(key)} is null, or comes twice`);
      seen.add(text);
      return `{"f0":${text},"f1":${part(`[${text}]`, encodeValue, value)}}`;
    });
    return `[${pairs.join()}]`;
  };
}

function itemsOf(value: unknown, length: number | undefined): readonly unknown[] {
  if (Array.isArray(value) && value.length === (length ?? value.length)) return value;
  throw new Misfit(`${show(value)} is not an array${length ? ` of ${length} items` : ''}`);
}

function part(name: string, encode: Encoder, value: unknown): string {
  try {
    return encode(value);
  } catch (error) {
    throw Misfit.within(name, error);
  }
}

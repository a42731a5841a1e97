// A type as a tree, so that decoding can reach the values inside lists, structs and maps.
import { quoteName } from '../../sql/quote.ts';

export type Shape =
  | { readonly kind: 'scalar'; readonly type: string }
  | { readonly kind: 'list'; readonly item: Shape; readonly length?: number }
  | { readonly kind: 'map'; readonly key: Shape; readonly value: Shape }
  | { readonly kind: 'struct'; readonly fields: readonly Field[] };

export interface Field {
  readonly name: string;
  readonly shape: Shape;
}

export const TEXT: Shape = { kind: 'scalar', type: 'VARCHAR' };

/** Takes a type as DuckDB prints it. */
export function shapeOf(type: string): Shape {
  const [, item, length] = /^(.*)\[(\d*)\]$/s.exec(type) ?? [];
  if (item) return { kind: 'list', item: shapeOf(item), ...(length && { length: Number(length) }) };

  const [, kind, inside = ''] = /^(STRUCT|MAP)\((.*)\)$/s.exec(type) ?? [];
  const parts = splitAtCommas(inside);
  if (kind === 'STRUCT') return { kind: 'struct', fields: parts.map(fieldOf) };
  const [key, value] = parts;
  if (key && value) return { kind: 'map', key: shapeOf(key), value: shapeOf(value) };
  return { kind: 'scalar', type };
}

function fieldOf(definition: string): Field {
  const [, quoted, bare = '', type = ''] =
    /^(?:"((?:[^"]|"")*)"|(\S+)) (.*)$/s.exec(definition) ?? [];
  return { name: quoted?.replaceAll('""', '"') ?? bare, shape: shapeOf(type) };
}

function splitAtCommas(list: string): string[] {
  const parts: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of list.matchAll(/"[^"]*"|'[^']*'|[(),]/g)) {
    if (token === '(') depth++;
    if (token === ')') depth--;
    if (token === ',' && depth === 0) {
      parts.push(list.slice(start, index).trim());
      start = index + 1;
    }
  }
  return [...parts, list.slice(start).trim()];
}

export function typeOf(shape: Shape): string {
  switch (shape.kind) {
    case 'scalar':
      return shape.type;
    case 'list':
      return `${typeOf(shape.item)}[${shape.length ?? ''}]`;
    case 'map':
      return `MAP(${typeOf(shape.key)}, ${typeOf(shape.value)})`;
    case 'struct':
      return `STRUCT(${shape.fields.map((field) => `${quoteName(field.name)} ${typeOf(field.shape)}`).join(', ')})`;
  }
}

/** The same tree with text in its leaves, and each field's name as `spell` gives it. */
export function asText(shape: Shape, spell = (name: string): string => name): Shape {
  switch (shape.kind) {
    case 'scalar':
      return shape.type === 'JSON' ? shape : TEXT;
    case 'list':
      return { kind: 'list', item: asText(shape.item, spell) };
    case 'map':
      return { kind: 'map', key: TEXT, value: asText(shape.value, spell) };
    case 'struct':
      return {
        kind: 'struct',
        fields: shape.fields.map((field) => ({
          name: spell(field.name),
          shape: asText(field.shape, spell),
        })),
      };
  }
}

/** The shape and everything inside it. */
export function partsOf(shape: Shape): Shape[] {
  switch (shape.kind) {
    case 'scalar':
      return [shape];
    case 'list':
      return [shape, ...partsOf(shape.item)];
    case 'map':
      return [shape, ...partsOf(shape.key), ...partsOf(shape.value)];
    case 'struct':
      return [shape, ...shape.fields.flatMap((field) => partsOf(field.shape))];
  }
}

export function isInteger(type: string): boolean {
  return /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM)$/.test(type);
}

export function isFloat(type: string): boolean {
  return type === 'DOUBLE' || type === 'FLOAT';
}

/** How many digits a DECIMAL has after its point; undefined for any other type. */
export function scaleOf(type: string): number | undefined {
  const scale = /^DECIMAL\(\d+, ?(\d+)\)$/.exec(type)?.[1];
  return scale === undefined ? undefined : Number(scale);
}

export function isNumber(type: string): boolean {
  return isInteger(type) || isFloat(type) || scaleOf(type) !== undefined;
}

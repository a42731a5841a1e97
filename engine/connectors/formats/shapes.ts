// Column types as trees for decoding, which goes inside lists, structs and maps. Unlike in
// sql/shape.ts, any other type, such as a union, is a scalar.
import { quoteName } from '../../sql/quote.ts';
import { type Shape as FullShape, shapeOf } from '../../sql/shape.ts';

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

export function decodedShapeOf(type: string): Shape {
  return decoded(shapeOf(type));
}

function decoded(shape: FullShape): Shape {
  if (shape.kind === 'list')
    return { kind: 'list', item: decoded(shape.element), length: shape.length };
  if (shape.kind === 'map')
    return { kind: 'map', key: decoded(shape.key), value: decoded(shape.value) };
  if (shape.kind !== 'struct' || shape.fields.length === 0)
    return { kind: 'scalar', type: shape.type };
  const fields = shape.fields.map((field) => ({ name: field.name, shape: decoded(field.shape) }));
  return { kind: 'struct', fields };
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

/** The same tree with text in its leaves. */
export function asText(shape: Shape): Shape {
  switch (shape.kind) {
    case 'scalar':
      return shape.type === 'JSON' ? shape : TEXT;
    case 'list':
      return { kind: 'list', item: asText(shape.item) };
    case 'map':
      return { kind: 'map', key: TEXT, value: asText(shape.value) };
    case 'struct':
      return {
        kind: 'struct',
        fields: shape.fields.map((field) => ({ name: field.name, shape: asText(field.shape) })),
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

/** Whether an empty string, and spaces around a value, can be data of this type. */
export function holdsText(shape: Shape): boolean {
  if (shape.kind !== 'scalar') return false;
  if (!shape.type.startsWith('ENUM(')) return shape.type === 'VARCHAR' || shape.type === 'BLOB';
  return (shape.type.match(/'([^']|'')*'/g) ?? []).some((label) => /^'(\s|'$)|\s'$/.test(label));
}

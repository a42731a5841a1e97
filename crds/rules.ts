// Rules that span fields. Each is stated once, and checked twice: by zod for `weir run`, and as
// CEL by the API server.
import type { z } from 'zod';

export interface Rule<T> {
  readonly cel: string;
  readonly message: string;
  readonly holds: (value: T) => boolean;
}

export function withRules<S extends z.ZodType>(schema: S, ...rules: Rule<z.output<S>>[]): S {
  return rules
    .reduce((checked, rule) => checked.refine(rule.holds, rule.message), schema)
    .meta({
      'x-kubernetes-validations': rules.map(({ cel, message }) => ({ rule: cel, message })),
    });
}

export function exactlyOne<T>(...fields: (keyof T & string)[]): Rule<T> {
  return {
    cel: `${countInCel(fields)} == 1`,
    message: `set exactly one of ${fields.join(', ')}`,
    holds: (value) => countSet(value, fields) === 1,
  };
}

export function atMostOne<T>(...fields: (keyof T & string)[]): Rule<T> {
  return {
    cel: `${countInCel(fields)} <= 1`,
    message: `set at most one of ${fields.join(', ')}`,
    holds: (value) => countSet(value, fields) <= 1,
  };
}

export function onlyWith<T>(field: keyof T & string, needed: keyof T & string): Rule<T> {
  return {
    cel: `!has(self.${field}) || has(self.${needed})`,
    message: `${field} goes only with ${needed}`,
    holds: (value) => value[field] === undefined || value[needed] !== undefined,
  };
}

function countInCel(fields: string[]): string {
  return fields.map((field) => `(has(self.${field}) ? 1 : 0)`).join(' + ');
}

function countSet<T>(value: T, fields: (keyof T)[]): number {
  return fields.filter((field) => value[field] !== undefined).length;
}

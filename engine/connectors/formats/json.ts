// JSON as a tree of its text, for values that have to be rewritten. The result of `JSON.parse` is of no
// use for that: it rounds numbers, and reorders and merges keys.
import { BadRecord, MAX_NESTING } from './decoding.ts';
import { inputOfText, syntaxErrorAt } from './json-decoder/syntax.ts';

/** A scalar is its JSON text, such as `1.50`, `null` or `"a"` with the quotes. */
export type JsonValue = string | JsonValue[] | JsonObject;

export interface JsonObject {
  /** In their order, repeated keys included. */
  readonly members: [key: string, value: JsonValue][];
}

/** The second form is lazy, so that a string of many escapes cannot overflow the regex stack. */
const STRING = String.raw`"[^"\\]*"|".*?(?:"(?<=[^\\](?:\\\\)*")|$)`;
/** A scalar or a bracket. In valid JSON, commas and colons add nothing. */
const TOKEN = new RegExp(String.raw`${STRING}|[-+.\w]+|[[\]{}]`, 'gs');

/** Throws `BadRecord` for text that is not JSON. */
export function parseJson(text: string): JsonValue {
  const error = syntaxErrorIn(text);
  if (error) throw new BadRecord(`not valid JSON: ${error}`);
  const root: JsonValue[] = [];
  const outer: (JsonValue[] | JsonObject)[] = [];
  let parent: JsonValue[] | JsonObject = root;
  let key: string | undefined;
  for (const token of text.match(TOKEN) ?? []) {
    if (token === ']' || token === '}') parent = outer.pop() ?? root;
    else if (key === undefined && !Array.isArray(parent)) key = unquote(token);
    else {
      const value: JsonValue = token === '[' ? [] : token === '{' ? { members: [] } : token;
      if (Array.isArray(parent)) parent.push(value);
      else parent.members.push([key ?? '', value]);
      if (typeof value !== 'string') {
        outer.push(parent);
        parent = value;
      }
      key = undefined;
    }
  }
  return root[0] ?? 'null';
}

export function isJson(text: string): boolean {
  return syntaxErrorIn(text) === undefined;
}

export function syntaxErrorIn(text: string): string | undefined {
  return syntaxErrorAt(inputOfText(text), 0);
}

export function isObject(value: JsonValue): value is JsonObject {
  return typeof value !== 'string' && !Array.isArray(value);
}

export function memberOf({ members }: JsonObject, key: string): JsonValue | undefined {
  return members.find(([name]) => name === key)?.[1];
}

/** A string's text, or a number's or a boolean's spelling. */
export function textOf(value: JsonValue | undefined): string | undefined {
  if (typeof value !== 'string' || value === 'null') return undefined;
  return value.startsWith('"') ? unquote(value) : value;
}

/** The text that a valid JSON string stands for. */
export function unquote(string: string): string {
  return string.includes('\\') ? JSON.parse(string) : string.slice(1, -1);
}

/** The value as JSON text again. Throws `BadRecord` past `MAX_NESTING`. */
export function printJson(value: JsonValue, depth = 0): string {
  if (typeof value === 'string') return value;
  if (depth === MAX_NESTING) {
    throw new BadRecord(`nested deeper than the limit of ${MAX_NESTING} levels`);
  }
  if (Array.isArray(value)) return `[${value.map((item) => printJson(item, depth + 1)).join()}]`;
  return objectOf(value.members.map(([key, item]) => [key, printJson(item, depth + 1)]));
}

/** JSON text for an object, given that of its members' values. */
function objectOf(members: readonly (readonly [key: string, json: string])[]): string {
  return `{${members.map(([key, json]) => `${JSON.stringify(key)}:${json}`).join()}}`;
}

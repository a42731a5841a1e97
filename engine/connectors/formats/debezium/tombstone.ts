// Finds the primary key that a Kafka tombstone names in its record's key.
import { BadRecord, type Target } from '../decoding.ts';
import { isJson, isObject, type JsonValue, memberOf, parseJson, printJson } from '../json.ts';
import { holdsText } from '../shapes.ts';
import { connectSchemaOf, type MaybeSchema, plainMembers, plainValue } from './values.ts';

/** The key's columns as a JSON object, from such an object, or from a bare value if there is only one. */
export function tombstoneRow(key: string, columns: readonly Target[]): string {
  const [only, ...others] = columns;
  if (!only) return '{}';
  const [value, schema] = isJson(key) ? unwrap(parseJson(key)) : [JSON.stringify(key)];
  if (isObject(value)) return printJson({ members: plainMembers(value.members, schema, columns) });
  if (others.length > 0)
    throw new BadRecord("a tombstone's key has to be a JSON object with the columns of primaryKey");
  // Text such as 1e3 or null is a key as it stands, though it is also JSON.
  const isText = holdsText(only.shape) && !schema && !key.startsWith('"');
  const plain = isText ? JSON.stringify(key) : plainValue(value, schema, only);
  return printJson({ members: [[only.name, plain]] });
}

/** Takes Kafka Connect's `{schema, payload}` off a value, if it is there. */
function unwrap(value: JsonValue): [value: JsonValue, schema?: MaybeSchema] {
  // This throws for a key that is too deep to be rewritten.
  printJson(value);
  if (!isObject(value) || value.members.length !== 2) return [value];
  const [schema, payload] = [memberOf(value, 'schema'), memberOf(value, 'payload')];
  return schema === undefined || payload === undefined
    ? [value]
    : [payload, connectSchemaOf(schema)];
}

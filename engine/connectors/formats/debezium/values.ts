// Rewrites a value as Debezium and Kafka Connect encode it in JSON into its plain spelling. The
// encoding is taken from the record's schema. Without one, a number is never taken for a date or a time.
import { isNumber } from '../../../sql/types.ts';
import { BadRecord, excerpt } from '../decoding.ts';
import {
  isJson,
  isObject,
  type JsonValue,
  memberOf,
  parseJson,
  printJson,
  textOf,
  unquote,
} from '../json.ts';
import { indexOfName } from '../names.ts';
import type { Field, Shape } from '../shapes.ts';

/** Kafka Connect's description of a value. */
interface ConnectSchema {
  readonly name: string | undefined;
  /** Its name within a struct. */
  readonly field: string | undefined;
  readonly scale: string | undefined;
  readonly fields: readonly MaybeSchema[];
  readonly items: MaybeSchema;
  readonly values: MaybeSchema;
}

export type MaybeSchema = ConnectSchema | undefined;

/** Throws `BadRecord` if the value is neither a schema nor null. */
export function connectSchemaOf(value: JsonValue): MaybeSchema {
  // This throws for a value that is too deep to go through.
  printJson(value);
  return schemaIn(value);
}

function schemaIn(value: JsonValue | undefined): MaybeSchema {
  if (value === undefined || value === 'null') return undefined;
  if (!isObject(value)) throw new BadRecord('schema: not a schema of Kafka Connect');
  const [fields, parameters = 'null'] = [memberOf(value, 'fields'), memberOf(value, 'parameters')];
  return {
    name: textOf(memberOf(value, 'name')),
    field: textOf(memberOf(value, 'field')),
    scale: isObject(parameters) ? textOf(memberOf(parameters, 'scale')) : undefined,
    fields: Array.isArray(fields) ? fields.map(schemaIn) : [],
    items: schemaIn(memberOf(value, 'items')),
    values: schemaIn(memberOf(value, 'values')),
  };
}

export function fieldSchema(schema: MaybeSchema, name: string): MaybeSchema {
  const fields = schema?.fields ?? [];
  const names = fields.map((each) => each?.field ?? '');
  return fields[indexOfName(names, name)];
}

/** The last part of the schema's name, which is the same in Debezium's types and Kafka Connect's. */
export function logicalTypeOf(schema: MaybeSchema): string {
  return (
    /^(?:io\.debezium|org\.apache\.kafka\.connect)\..*?(\w+)$/.exec(schema?.name ?? '')?.[1] ?? ''
  );
}

export function isTemporal(logicalType: string): boolean {
  return TEMPORAL_TYPES.has(logicalType);
}

const PLACEHOLDER = Buffer.from('__debezium_unavailable_value');

/** What stands for an unchanged large value: in text, in bytes, and in arrays of integers and of UUIDs. */
const PLACEHOLDERS = [
  PLACEHOLDER.toString(),
  PLACEHOLDER.toString('base64'),
  PLACEHOLDER.join(),
  'b68a35a7-17ad-35b3-af2a-ae46edb4545a',
];

/** An hstore's placeholder is a map from the text to itself, which may be written as a string of JSON. */
const PLACEHOLDER_TEXTS = new Set([
  ...PLACEHOLDERS.slice(0, 2),
  JSON.stringify({ [PLACEHOLDER.toString()]: PLACEHOLDER.toString() }),
]);

export function isPlaceholder(value: JsonValue): boolean {
  if (typeof value === 'string') return isString(value) && PLACEHOLDER_TEXTS.has(unquote(value));
  if (isObject(value)) return value.members[0]?.[0] === PLACEHOLDERS[0];
  return (
    value.length <= PLACEHOLDER.length && PLACEHOLDERS.includes(value.join().replaceAll('"', ''))
  );
}

/** The members of a struct, with the values of those that `fields` read made plain. */
export function plainMembers(
  members: readonly (readonly [string, JsonValue])[],
  schema: MaybeSchema,
  fields: readonly Field[],
): [string, JsonValue][] {
  const names = fields.map(({ name }) => name);
  return members.map(([name, value]) => {
    const field = fields[indexOfName(names, name)];
    return [name, field ? plainValue(value, fieldSchema(schema, name), field) : value];
  });
}

export function plainValue(value: JsonValue, schema: MaybeSchema, field: Field): JsonValue {
  const { name, shape } = field;
  const type = shape.kind === 'scalar' ? shape.type : 'JSON';
  const part = (of: Shape): Field => ({ name, shape: of });
  if (value === 'null') return value;
  if (Array.isArray(value)) {
    const item =
      shape.kind === 'list' ? part(shape.item) : part({ kind: 'scalar', type: 'VARCHAR' });
    return value.map((each) => plainValue(each, schema?.items, item));
  }
  if (isObject(value)) {
    if (schema?.name?.endsWith('.VariableScaleDecimal'))
      return decimal(memberOf(value, 'value'), memberOf(value, 'scale'), name);
    if (shape.kind === 'struct')
      return { members: plainMembers(value.members, schema, shape.fields) };
    if (shape.kind !== 'map') return value;
    const entry = part(shape.value);
    return {
      members: value.members.map(([key, each]) => [key, plainValue(each, schema?.values, entry)]),
    };
  }

  const logicalType = logicalTypeOf(schema);
  if (isString(value)) {
    if (logicalType === 'Decimal') return decimal(value, schema?.scale, name);
    return plainText(unquote(value), type) ?? value;
  }
  const spell = TEMPORAL_TYPES.get(logicalType);
  if (spell && !isNumber(type) && /^-?\d+$/.test(value))
    return JSON.stringify(spell(BigInt(value)));
  if (type === 'INTERVAL')
    throw new BadRecord(`${name}: ${value} does not fit INTERVAL${schemaHint(type)}`);
  return value;
}

/** Debezium's strings that need no schema. Undefined if the text is plain already. */
function plainText(text: string, type: string): JsonValue | undefined {
  if (type === 'JSON') return isJson(text) ? parseJson(text) : undefined;
  if (type === 'DATE' || type === 'TIME') return JSON.stringify(text.replace(/Z$/, ''));
  if (type === TIME_WITH_ZONE) return JSON.stringify(text.replace(/Z$/, '+00'));
  const interval = type === 'INTERVAL' && ISO_INTERVAL.exec(text);
  if (!interval) return undefined;
  const units = ['years', 'months', 'days', 'hours', 'minutes', 'seconds'];
  return JSON.stringify(units.map((unit, at) => `${interval[at + 1] ?? 0} ${unit}`).join(' '));
}

const TIME_WITH_ZONE = 'TIME WITH TIME ZONE';

const ISO_INTERVAL =
  /^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?$/;

/** The settings that mend a value of this type which came encoded, with no schema to decode it by. */
export function schemaHint(type: string): string {
  const setting =
    (type.startsWith('INTERVAL') && 'interval.handling.mode=string') ||
    (/^(DATE|TIME)/.test(type) && 'time.precision.mode=isostring') ||
    (isNumber(type) && 'decimal.handling.mode=string');
  return setting
    ? `; if the event has no schema, set value.converter.schemas.enable=true or ${setting} in Debezium`
    : '';
}

function isString(json: string): boolean {
  return json.startsWith('"');
}

/** Kafka Connect's decimal: the unscaled value in two's complement, big-endian, as base64. */
function decimal(bytes: JsonValue | undefined, scale: unknown, column: string): string {
  const base64 = typeof bytes === 'string' && isString(bytes) ? unquote(bytes) : '';
  const buffer = Buffer.from(base64, 'base64');
  if (
    buffer.length === 0 ||
    buffer.toString('base64') !== base64 ||
    !/^-?\d{1,3}$/.test(String(scale))
  )
    throw new BadRecord(`${column}: "${excerpt(base64)}" is no decimal, as its schema says it is`);
  const unscaled = BigInt.asIntN(buffer.length * 8, BigInt(`0x${buffer.toString('hex')}`));
  return withPoint(unscaled, Number(scale));
}

function withPoint(unscaled: bigint, scale: number): string {
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

const [MILLI, MICRO, NANO] = [3, 6, 9];
const DAY_SECONDS = 86_400n;
/** Debezium writes Postgres's infinite timestamps as numbers near the ends of 64 bits. */
const INFINITE = 9_223_372_036_825_200_000n;

/** It has no zone, as the column had none. `digits` is the precision of the count of seconds. */
function timestamp(count: bigint, digits: number): string {
  if (count >= INFINITE || count <= -INFINITE) return count > 0n ? 'infinity' : '-infinity';
  const unit = 10n ** BigInt(digits);
  const fraction = ((count % unit) + unit) % unit;
  const date = new Date(Number((count - fraction) / unit) * 1000);
  if (Number.isNaN(date.getTime())) return String(count);
  return `${date.toISOString().slice(0, -5)}.${String(fraction).padStart(digits, '0')}`;
}

function time(count: bigint, digits: number): string {
  const isEndOfDay = count === DAY_SECONDS * 10n ** BigInt(digits);
  const text = timestamp(count, digits);
  if (text.startsWith('1970-01-01T')) return text.slice('1970-01-01T'.length);
  return isEndOfDay ? '24:00:00' : `${withPoint(count, digits)} seconds`;
}

/** By `logicalTypeOf`. */
const TEMPORAL_TYPES = new Map<string, (count: bigint) => string>([
  ['Date', (days) => timestamp(days * DAY_SECONDS, 0).replace(/T.*/, '')],
  ['Time', (count) => time(count, MILLI)],
  ['MicroTime', (count) => time(count, MICRO)],
  ['NanoTime', (count) => time(count, NANO)],
  ['Timestamp', (count) => timestamp(count, MILLI)],
  ['MicroTimestamp', (count) => timestamp(count, MICRO)],
  ['NanoTimestamp', (count) => timestamp(count, NANO)],
  ['MicroDuration', duration],
  ['NanoDuration', (count) => duration(count / 1000n)],
]);

function duration(micros: bigint): string {
  const day = DAY_SECONDS * 1_000_000n;
  return `${micros / day} days ${micros % day} microseconds`;
}

// SQL that reads instants and dates, from text and from Parquet's types. Null where they do not fit.
import { INSTANT } from '../../sql/columns.ts';
import { quoteText } from '../../sql/quote.ts';
import { evaluatedOnce, instantInZoneOf, instantOfLocal, ZONE_NAME } from '../../sql/time.ts';
import type { Target } from './decoding.ts';

export interface TimeRules extends Pick<Target, 'timestampFormat' | 'required' | 'timeZone'> {
  /** Leaves out ISO times that name their zone. They are rare, and their SQL is slow to plan. */
  readonly fast?: boolean;
}

/** The formats that count from 1970, each with the nanoseconds in its unit. */
const EPOCH_UNITS = new Map([
  ['epochSeconds', 1_000_000_000n],
  ['epochMillis', 1_000_000n],
  ['epochMicros', 1000n],
  ['epochNanos', 1n],
]);

export const EPOCH_FORMATS = [...EPOCH_UNITS.keys()];

export function isPattern(timestampFormat: string | undefined): timestampFormat is string {
  return timestampFormat !== undefined && !EPOCH_UNITS.has(timestampFormat);
}

const ISO_DATE = '[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}';
const ISO_TIME = '[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\\.[0-9]+)?)?';
const OFFSET = '(Z|[+-][01][0-9](:?[0-5][0-9]){0,2})';
/** How sinks write times outside the years 1 to 9999. An event time may not be one of these. */
const FAR_INSTANT = `(-[0-9]{6}|[0-9]{5,6})-[0-9]{2}-[0-9]{2}${ISO_TIME}Z|-?infinity`;
const FAR_DATE = '[0-9]{4,7}-[0-9]{2}-[0-9]{2}( \\(BC\\))?|-?infinity';

/** Reads `timestampFormat` first, and else ISO 8601, which is accepted with any format. */
export function instantFromText(text: string, rules: TimeRules): string {
  const [format, iso] = [rules.timestampFormat, fromIso(text, rules)];
  if (format === undefined) return iso;
  const unit = EPOCH_UNITS.get(format);
  return `coalesce(${unit ? fromEpoch(text, unit) : fromPattern(text, format)}, ${iso})`;
}

export function dateFromText(text: string, format: string | undefined): string {
  const iso = `CASE WHEN ${matches(text, `${ISO_DATE}|${FAR_DATE}`)} THEN try_cast(${text} AS DATE) END`;
  return isPattern(format) ? `coalesce(${strptime(text, format)}::DATE, ${iso})` : iso;
}

/** From a DATE or any kind of TIMESTAMP. One without a zone is a local time. */
export function instantFromTime(value: string, type: string): string {
  if (type === 'TIMESTAMPTZ_NS') {
    return `coalesce(make_timestamptz(${wholeMicros(`epoch_ns(${value})`)}), ${value}::${INSTANT})`;
  }
  if (type === 'TIMESTAMP_NS') return evaluatedOnce(withoutNanoseconds(value), instantOfLocal);
  return instantOfLocal(`try_cast(${value} AS TIMESTAMP)`);
}

function withoutNanoseconds(local: string): string {
  return `coalesce(make_timestamp(${wholeMicros(`epoch_ns(${local})`)}), ${local}::TIMESTAMP)`;
}

function fromIso(text: string, { required, timeZone, fast }: TimeRules): string {
  const cast = `try_cast(${text} AS ${INSTANT})`;
  // Most times are recent and in UTC. Comparisons accept those without the cost of a regex.
  const recent = ['202', '203'].map((decade) => `${text} BETWEEN '${decade}0' AND '${decade}:'`);
  const local = `${ISO_DATE}(${ISO_TIME})?`;
  const plain = [ISO_DATE + ISO_TIME + OFFSET, ...(required ? [] : [FAR_INSTANT])];
  const cases: [pattern: string, value: string][] = [];
  if (timeZone === 'UTC') plain.push(local);
  else cases.push([local, instantOfLocal(`try_cast(${text} AS TIMESTAMP)`)]);
  cases.push([plain.join('|'), cast]);
  if (!fast) cases.push([`${ISO_DATE}${ISO_TIME} ${ZONE_NAME}`, instantInZoneOf(text, cast)]);
  return `CASE WHEN ends_with(${text}, 'Z') AND (${recent.join(' OR ')}) THEN ${cast}
    ${cases.map(([pattern, value]) => `WHEN ${matches(text, pattern)} THEN ${value}`).join(' ')}
  END`;
}

function fromPattern(text: string, pattern: string): string {
  const parsed = strptime(text, pattern);
  const specifiers: string[] = pattern.match(/%./g) ?? [];
  if (specifiers.includes('%Z')) return instantInZoneOf(text, parsed);
  if (specifiers.includes('%z')) return parsed;
  const local = specifiers.includes('%n') ? withoutNanoseconds(parsed) : parsed;
  const spellsUtc = /(Z|UTC|GMT)$/.test(pattern);
  return spellsUtc ? `make_timestamptz(epoch_us(${local}))` : evaluatedOnce(local, instantOfLocal);
}

function strptime(text: string, pattern: string): string {
  // Under any pattern, strptime reads "infinity" and "epoch" as 1900, and BST as Bangladesh's time.
  const checks = [`NOT regexp_matches(${text}, '(?i)infinity|epoch|BST')`];
  // It would read 01/02/26 as a day of the year 26.
  if (pattern.includes('%Y')) checks.push(`regexp_matches(${text}, '[0-9]{4}')`);
  return `(CASE WHEN ${checks.join(' AND ')} THEN try_strptime(${text}, ${quoteText(pattern)}) END)`;
}

/** The year 10000. An epoch value past it must be in a smaller unit than the one declared. */
const END_OF_TIME_NANOSECONDS = 253_402_300_800n * 10n ** 9n;

function fromEpoch(text: string, unitNanoseconds: bigint): string {
  const limit = END_OF_TIME_NANOSECONDS / unitNanoseconds;
  const whole = `try_cast(${text} AS BIGINT)`;
  const fractional = `try_cast(${text} AS DECIMAL(28, 6))`;
  const instant = (count: string): string =>
    unitNanoseconds === 1n
      ? `make_timestamptz(${wholeMicros(`${count}::HUGEINT`)}::BIGINT)`
      : `make_timestamptz((${count} * ${unitNanoseconds / 1000n})::BIGINT)`;
  const isInRange = (count: string): string => `${count} BETWEEN -${limit} AND ${limit - 1n}`;
  return `CASE
    WHEN ${whole}::VARCHAR = ${text} AND ${isInRange(whole)} THEN ${instant(whole)}
    WHEN ${matches(text, '[+-]?[0-9]+(\\.[0-9]*)?')} AND ${isInRange(fractional)} THEN ${instant(fractional)}
  END`;
}

/** Drops the last digits. DuckDB's casts round them, which can move a time into the next day. */
function wholeMicros(nanoseconds: string): string {
  return `(${nanoseconds} // 1000 - (${nanoseconds} % 1000 < 0)::INTEGER)`;
}

function matches(text: string, pattern: string): string {
  return `regexp_full_match(${text}, '${pattern}')`;
}

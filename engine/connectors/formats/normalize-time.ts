// Rewrites the ways in which people and programs spell dates and times as ISO 8601.
//
// A format is accepted for every day of the year or for none. So 31/01/2026 is refused just as
// 01/02/2026 is, until a pattern says whether the day or the month comes first.
import { BadRecord } from './decoding.ts';
import { EPOCH_FORMATS } from './time-conversion.ts';

const MONTHS =
  'january february march april may june july august september october november december'.split(
    ' ',
  );

const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +/i;

const YEAR_LAST =
  /^(?<first>\d\d?)(?<mark>[-/.]) ?(?<second>\d\d?)\k<mark> ?(?<year>\d{4}|\d\d)(?!\d)/;

const DATES = [
  /^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)(?!\d)/,
  /^(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)(?=T|$)/,
  /^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?<month>[a-z]{3,9})\.?,?[-/ ]?(?<year>\d{4})/i,
  /^(?<month>[a-z]{3,9})\.? (?<day>\d\d?)(?:st|nd|rd|th)?,? (?<year>\d{4})/i,
  /^(?<year>\d{4})[-/ ](?<month>[a-z]{3,9})[-/ ](?<day>\d\d?)(?!\d)/i,
  YEAR_LAST,
];

const TIME =
  /^(?:T|,? +|:)(\d\d?(?=:| ?[ap]m)|\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?\s*([ap]m\b)?\s*(.*)$/i;

/** A date or time as ISO 8601. `datePattern` is one of its `datePatternsOf`, if it has any. */
export function normalizeTime(text: string, datePattern?: string): string {
  if (/^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?$/.test(text)) return text;
  if (/^\d{9,}(\.\d+)?$/.test(text)) {
    throw new BadRecord(
      `${text} is a count, not a time; set timestampFormat to one of ${EPOCH_FORMATS.join(', ')}`,
    );
  }
  const dated = text.replace(WEEKDAY, '');
  for (const pattern of DATES) {
    const match = pattern.exec(dated);
    if (!match?.groups) continue;
    const time = isoTime(dated.slice(match[0].length));
    return time === undefined ? text : isoDate(match.groups, text, datePattern) + time;
  }
  return text;
}

/** The patterns that could read the date in a text such as `01/02/2026 10:00`. None for any other. */
export function datePatternsOf(text: string): string[] {
  const { first, second, mark, year } = YEAR_LAST.exec(text.replace(WEEKDAY, ''))?.groups ?? {};
  const last = year?.length === 2 ? '%y' : '%Y';
  return [
    ...(Number(second) <= 12 ? [['%d', '%m', last].join(mark)] : []),
    ...(Number(first) <= 12 ? [['%m', '%d', last].join(mark)] : []),
  ];
}

/**
 * Normalizes a value of a source that has a strptime pattern, but only where the pattern cannot
 * have meant something else. So one pattern serves both a column of dates and a column of times.
 */
export function normalizeWithFormat(text: string, timestampFormat: string): string {
  const [, datePattern, time] = partsOfFormat(timestampFormat);
  const isIso = /^\d{4}-?\d\d-?\d\dT/.test(text) && !timestampFormat.startsWith('%Y');
  const isDate = YEAR_LAST.exec(text)?.[0] === text;
  if (isIso || time === '' || (datePattern && isDate)) return normalizeTime(text, datePattern);
  return text;
}

const formatParts = new Map<string, readonly string[]>();

/** The match of a pattern whose date ends in its year: that date, and what follows it. */
function partsOfFormat(format: string): readonly string[] {
  const parts =
    formatParts.get(format) ??
    /^(%[dm][-/.]%[dm][-/.]%[yY])(.*)$/s.exec(format.replaceAll('%-', '%')) ??
    [];
  formatParts.set(format, parts);
  return parts;
}

function isoDate(
  parts: Partial<Record<string, string>>,
  text: string,
  datePattern: string | undefined,
): string {
  const { first, second } = parts;
  let { year = '', month = '', day = '' } = parts;
  if (first && second) {
    const patterns = datePatternsOf(text);
    if (!datePattern || !patterns.includes(datePattern)) {
      throw new BadRecord(describeAmbiguity(text, patterns, datePattern));
    }
    [day, month] = datePattern.startsWith('%d') ? [first, second] : [second, first];
    // Years of two digits get the century that strptime gives them.
    if (year.length === 2) year = (Number(year) < 69 ? '20' : '19') + year;
  }
  if (/^\D/.test(month)) {
    const name = month.toLowerCase();
    month = String(MONTHS.findIndex((each) => each.startsWith(name)) + 1);
  }
  return `${year}-${twoDigits(month)}-${twoDigits(day)}`;
}

function describeAmbiguity(
  text: string,
  patterns: string[],
  datePattern: string | undefined,
): string {
  if (patterns.length === 0) return `${text} is no date`;
  if (datePattern) return `${text} is no date with timestampFormat ${datePattern}`;
  const choices = patterns.map((pattern) => `"${pattern}"`).join(' or ');
  return `${text} is spelled in a way that can put the day or the month first; set timestampFormat to ${choices}`;
}

function isoTime(text: string): string | undefined {
  if (text === '') return '';
  const [, hours, minutes = '00', seconds = '00', fraction, half, zone = ''] =
    TIME.exec(text) ?? [];
  const offset = isoOffset(zone);
  if (hours === undefined || offset === undefined) return undefined;
  if (half && Number(hours) > 12) return undefined;
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : hours;
  return ` ${twoDigits(hour)}:${minutes}:${seconds}${fraction ? `.${fraction}` : ''}${offset}`;
}

/** Abbreviations such as CST and IST name several zones each, and are not taken. */
function isoOffset(zone: string): string | undefined {
  if (zone === '') return '';
  if (/^(Z|UTC?|GMT)$/i.test(zone)) return 'Z';
  if (/^[A-Za-z]+\/[A-Za-z_/-]+$/.test(zone)) return ` ${zone}`;
  const [, sign, hours, minutes = '00'] =
    /^(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?(?: ?\[[^\]]+\]| \([^)]+\)| [A-Z]+)?$/.exec(zone) ?? [];
  return hours && `${sign}${twoDigits(hours)}:${minutes}`;
}

function twoDigits(number: string | number): string {
  return String(number).padStart(2, '0');
}

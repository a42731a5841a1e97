// Refuses settings of a source or table that cannot work, without touching its input.
import type { SourceSpec, TableSpec } from '../../crds/source.ts';
import { invalidSpec } from '../errors.ts';
import { type Column, findNamed, INSTANT } from '../sql/columns.ts';
import { isInteger } from '../sql/types.ts';
import { checkCsv } from './formats/csv-fields.ts';
import { DELIMITERS } from './formats/csv-layout.ts';
import { type Decoding, decodingOf, type MetadataName } from './formats/decoding.ts';
import { encodingNamed, isUtf16 } from './formats/encodings.ts';
import { isDecodable } from './formats/json-decoder/vector.ts';
import { type Shape, typeOf } from './formats/shapes.ts';
import { EPOCH_FORMATS, isPattern } from './formats/time-conversion.ts';
import { checkPostgresTable } from './postgres/check.ts';
import { RATE_COLUMNS } from './rate/source.ts';
import { startOf } from './start-from.ts';

export function checkSource(spec: SourceSpec | TableSpec, columns: readonly Column[]): void {
  const decoding = decodingOf(spec, columns);
  if ('startFrom' in spec) startOf(spec.startFrom, 'UTC');
  if (spec.encoding) encodingNamed(spec.encoding);
  checkTimestampFormat(spec.timestampFormat);
  checkFormat(decoding, spec.file !== undefined);
  checkTypes(decoding);
  checkMetadata(decoding, spec.file !== undefined || ('kafka' in spec && spec.kafka !== undefined));
  if (spec.file && /^[a-z][a-z\d+]*:\/\//i.test(spec.file.path)) {
    throw invalidSpec('file.path: a URL cannot be read. Mount the storage, and give its path');
  }
  if ('postgres' in spec && spec.postgres) checkPostgresTable(spec.postgres, spec);
  if ('envelope' in spec && spec.envelope) checkEnvelope(spec);
  if ('rate' in spec && spec.rate) checkRate(columns);
  if ('redis' in spec && spec.redis) checkRedis(spec, spec.redis);
  if ('kafka' in spec && spec.kafka) checkMessages(spec, 'kafka.topics', spec.kafka.topics);
}

function checkEnvelope({ primaryKey, format, rate, redis }: SourceSpec): void {
  const fault =
    (!primaryKey && "needs primaryKey. Give the columns of the database table's primary key") ||
    (rate && 'a rate source has no change events. Remove it') ||
    (format !== 'json' && `Debezium's events are read as JSON, not ${format}. Remove format`) ||
    (redis && redis.field === undefined && 'needs redis.field, to say which field holds the event');
  if (fault) throw invalidSpec(`envelope: ${fault}`);
}

const SPECIFIERS = /%(-[dmyHIMSj]|[aAwudbhBmyYGHIpMSnfgzZjUWVcxXT%])/g;

function checkTimestampFormat(format: string | undefined): void {
  if (!isPattern(format)) return;
  const rest = format.replace(SPECIFIERS, '');
  const unknown = /%.?/.exec(rest)?.[0];
  if (unknown === undefined && /%-?[yYGcx]/.test(format)) return;
  const cause = unknown ? `has ${unknown}, which strptime does not know` : 'has no year (%Y)';
  throw invalidSpec(
    `timestampFormat: "${format}" ${cause}. Use ${EPOCH_FORMATS.join(', ')}, or a pattern such as "%d/%m/%Y %H:%M:%S"`,
  );
}

function checkFormat({ spec, fields }: Decoding, inFiles: boolean): void {
  const { format, csv, encoding } = spec;
  if (csv && format !== 'csv') {
    throw invalidSpec(`csv: has no effect on the format ${format}. Set format: csv, or remove it`);
  }
  checkCsv(csv, DELIMITERS);
  if (encoding && format === 'parquet') {
    throw invalidSpec('encoding: Parquet is always UTF-8. Remove it');
  }
  // Files are exempt, since partition folders can supply further columns.
  if (format === 'text' && fields.length > 1 && !inFiles) {
    throw invalidSpec(
      `schema: the format text gives one column, not ${fields.length}. Use "value VARCHAR", and split it in a step`,
    );
  }
}

const MAX_TYPE_DEPTH = 32;
/** Each level of lists or maps about doubles the time that DuckDB takes to plan the decoding. */
const MAX_COLLECTION_DEPTH = 8;

function checkTypes({ spec, fields }: Decoding): void {
  for (const { name, shape } of fields) {
    if (depthOf(shape, 1) > MAX_TYPE_DEPTH || depthOf(shape, 0) > MAX_COLLECTION_DEPTH) {
      throw invalidSpec(
        `schema: ${name} is nested past the limit of ${MAX_TYPE_DEPTH} levels, or ${MAX_COLLECTION_DEPTH} of lists and maps. Declare its inner parts as JSON`,
      );
    }
    if (spec.format !== 'parquet' && !isDecodable(shape)) {
      throw invalidSpec(
        `schema: ${name}: a UNION, VARIANT or TUPLE cannot be read from ${spec.format}. Declare it as JSON`,
      );
    }
  }
}

function depthOf(shape: Shape, structLevels: 0 | 1): number {
  if (shape.kind === 'scalar') return 0;
  if (shape.kind === 'struct') {
    return (
      structLevels + Math.max(...shape.fields.map((field) => depthOf(field.shape, structLevels)))
    );
  }
  return 1 + depthOf(shape.kind === 'list' ? shape.item : shape.value, structLevels);
}

function checkMetadata({ targets }: Decoding, isNumbered: boolean): void {
  const fits = (name: MetadataName, type: string): boolean => {
    if (name === '_timestamp') return type === INSTANT;
    return (
      type === 'VARCHAR' || name === '_key' || (isNumbered && name !== '_file' && isInteger(type))
    );
  };
  for (const { name, metadata, shape } of targets) {
    if (
      metadata &&
      metadata !== 'folder' &&
      metadata !== 'change' &&
      !fits(metadata, typeOf(shape))
    ) {
      const type = metadata === '_timestamp' ? 'TIMESTAMP' : 'VARCHAR';
      throw invalidSpec(`schema: ${name} is metadata of the record. Declare it as ${type}`);
    }
  }
}

function checkRate(columns: readonly Column[]): void {
  if (columns.some(({ name, type }) => findNamed(RATE_COLUMNS, name)?.type !== type)) {
    throw invalidSpec(
      'schema: a rate source gives timestamp TIMESTAMP, value BIGINT. Remove the schema',
    );
  }
}

/** For records that come one by one, from the streams or topics that `setting` names. */
function checkMessages(spec: SourceSpec, setting: string, names: readonly string[]): void {
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice) throw invalidSpec(`${setting}: ${twice} is listed twice. Remove one`);
  if (isUtf16(spec.encoding)) {
    throw invalidSpec('encoding: only files can be UTF-16');
  }
  if (spec.format === 'parquet') {
    throw invalidSpec('format: a record of a stream cannot be Parquet. Use json, csv or text');
  }
}

function checkRedis(spec: SourceSpec, { streams, field }: NonNullable<SourceSpec['redis']>): void {
  checkMessages(spec, 'redis.streams', streams);
  if (field === undefined && spec.format !== 'json') {
    throw invalidSpec(
      `format: ${spec.format} needs redis.field, to say which field holds the record`,
    );
  }
}

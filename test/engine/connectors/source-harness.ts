// Drives a source as the runtime does: plan, read, commit, with everything stored as JSON between.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { source as sourceSchema } from '../../../crds/source.ts';
import { HistoryMissing } from '../../../engine/connectors/data-loss.ts';
import { BAD_RECORD_COLUMNS } from '../../../engine/connectors/source.ts';
import { checkSource, inferColumns, openSource } from '../../../engine/connectors/sources.ts';
import { columnDefinitions } from '../../../engine/sql/columns.ts';
import { Database } from '../../../engine/sql/database.ts';

/** Open until the worker ends, since the test files that it runs share this module. */
const connections = new Map();

export async function connectionIn(timeZone = 'UTC') {
  if (!connections.has(timeZone)) {
    connections.set(timeZone, await (await Database.open({ timeZone, threads: 2 })).connect());
  }
  return connections.get(timeZone);
}

export function testFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'weir-source-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

let filesWritten = 0;

/** Writes a file that is long finished, and newer than those before it. */
export function put(folder, name, content, modifiedSeconds = 1_700_000_000 + ++filesWritten) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  utimesSync(path, modifiedSeconds, modifiedSeconds);
  return path;
}

export function contextFor(overrides = {}) {
  return {
    folder: '/',
    timeZone: 'UTC',
    checkpointUrl: undefined,
    readSecret: async () => '',
    print: async () => {},
    terminal: false,
    nowMs: Date.now,
    log: () => {},
    ...overrides,
  };
}

export async function columnsOf(schema) {
  const connection = await connectionIn();
  const typed = schema.replace(/\bTIMESTAMP\b/g, 'TIMESTAMPTZ');
  await connection.run(`CREATE OR REPLACE TABLE described (${typed})`);
  return connection.describe('FROM described');
}

/** Runs `read` against fresh tables, and returns what it appended, with values as JSON has them. */
export async function collect(columns, read, timeZone = 'UTC', nestedAsJson = false) {
  const connection = await connectionIn(timeZone);
  await connection.run(`CREATE OR REPLACE TABLE good (${columnDefinitions(columns)});
    CREATE OR REPLACE TABLE bad (${BAD_RECORD_COLUMNS})`);
  const counts = await read({ connection, rows: 'good', badRecords: 'bad' });
  const isJson = (type) => nestedAsJson && /^(STRUCT|MAP)|]$/.test(type);
  const values = columns.map(({ name, type }) => {
    const quoted = `"${name.replaceAll('"', '""')}"`;
    const time = `strftime(${quoted} AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%M:%S.%f')`;
    if (type === 'INTEGER' || type === 'DOUBLE' || type === 'BOOLEAN') return quoted;
    if (isJson(type)) return `to_json(${quoted}) AS ${quoted}`;
    if (type !== 'TIMESTAMP WITH TIME ZONE') return `${quoted}::VARCHAR AS ${quoted}`;
    return `regexp_replace(${time}, '\\.?0{0,6}$', '') || 'Z' AS ${quoted}`;
  });
  const rows = await connection.rows(`SELECT ${values.join(', ')} FROM good ORDER BY rowid`);
  for (const { name } of columns.filter(({ type }) => isJson(type)))
    for (const row of rows) row[name] = JSON.parse(row[name]);
  const bad = counts.badRecords > 0 ? await connection.rows('FROM bad ORDER BY rowid') : [];
  if (counts.rows !== rows.length || counts.badRecords !== bad.length) {
    throw new Error(`counted ${JSON.stringify(counts)}, added ${rows.length} and ${bad.length}`);
  }
  return { rows, bad };
}

const throughJson = (value) => JSON.parse(JSON.stringify(value));

export class Run {
  position = { offset: undefined, ledger: new Map() };

  static async start(settings, contextOverrides = {}) {
    const run = new Run();
    run.context = contextFor(contextOverrides);
    onTestFinished(() => run.close());
    await run.restart(settings);
    return run;
  }

  /** New sources on the stored position: one that plans and another that reads. */
  async restart(changes = {}) {
    await this.close();
    this.settings = { ...this.settings, ...changes };
    const spec = sourceSchema.parse({ name: 'input', ...this.settings });
    this.columns = spec.schema
      ? await columnsOf(spec.schema)
      : await inferColumns(spec, await connectionIn(), this.context);
    checkSource(spec, this.columns);
    this.planner = await openSource(spec, this.columns, this.context);
    this.reader = await openSource(spec, this.columns, this.context, this.context.unused);
  }

  async close() {
    await Promise.all([this.planner?.close(), this.reader?.close()]);
  }

  seal(purpose = 'availableNow') {
    return this.planner.seal(this.position, purpose);
  }

  plan(limits = {}) {
    return this.planner.plan(this.position, { bytes: 64 * 2 ** 20, readers: 1, ...limits });
  }

  read(ranges) {
    const readAll = async (into) => {
      const total = { rows: 0, badRecords: 0 };
      for (const range of ranges) {
        const counts = await this.reader.read(throughJson(range), into);
        total.rows += counts.rows;
        total.badRecords += counts.badRecords;
      }
      return total;
    };
    return ranges.length > 0
      ? collect(this.columns, readAll, this.context.timeZone, this.context.nestedAsJson)
      : { rows: [], bad: [] };
  }

  commit({ offset, ledgerChanges = new Map(), ranges }) {
    // The runtime commits nothing else.
    if (ranges.length === 0 && JSON.stringify(offset) === JSON.stringify(this.position.offset))
      return;
    const ledger = new Map(this.position.ledger);
    for (const [key, value] of ledgerChanges) {
      if (value === undefined) ledger.delete(key);
      else ledger.set(key, throughJson(value));
    }
    this.position = { offset: throughJson(offset), ledger };
  }

  async batch(limits) {
    const planned = await this.plan(limits);
    const read = await this.read(planned.ranges);
    this.commit(planned);
    return { ...planned, ...read };
  }

  /** Batches until nothing is unread. */
  async drain(limits) {
    const batches = [await this.batch(limits)];
    while (batches.at(-1).hasUnread) batches.push(await this.batch(limits));
    const all = (part) => batches.flatMap((batch) => batch[part] ?? []);
    return { batches, rows: all('rows'), bad: all('bad'), losses: all('losses') };
  }
}

/** A second run, which reads again what `live` has read. */
export class Replay extends Run {
  static async of(live, { fromMs = undefined, ...changes } = {}) {
    const replay = Object.assign(new Replay(), { live, fromMs, context: live.context });
    onTestFinished(() => replay.close());
    await replay.restart({ ...live.settings, ...changes });
    return replay;
  }

  async restart(changes = {}) {
    await super.restart(changes);
    await this.follow();
  }

  /** Moves the end to the live run's present position. */
  follow() {
    return this.planner.replayTo(this.live.position, this.fromMs);
  }

  /** The `HistoryMissing` that the next plan throws, however small its batch. */
  async refusal() {
    const error = await this.plan({ bytes: 1 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(HistoryMissing);
    return error;
  }
}

/** All that a new replay of the run reads. */
export async function replayed(live, settings = {}, limits = {}) {
  return (await Replay.of(live, settings)).drain(limits);
}

/** Everything that a file source makes of one file. */
export async function readFile(content, settings, { limits, name = 'data', ...context } = {}) {
  const folder = testFolder();
  put(folder, name, content);
  const run = await Run.start({ file: { path: name }, ...settings }, { folder, ...context });
  await run.seal();
  return run.drain(limits);
}

/** The bytes of a Parquet file with a SELECT's rows. */
export async function parquet(select) {
  const path = join(testFolder(), 'made.parquet');
  await (await connectionIn()).run(`COPY (${select}) TO '${path}' (ROW_GROUP_SIZE 2048)`);
  return readFileSync(path);
}

export const idsOf = ({ rows }) => rows.map((row) => row.id);
export const count = (length, from = 0) => Array.from({ length }, (_, index) => from + index);
export const jsonLines = (ids) => ids.map((id) => `{"id":${id},"note":"row ${id}"}\n`).join('');

// The switch from one Plan to the next, as a function of the head, for one commit to apply.
import { version as duckdbVersion } from '@duckdb/node-api';
import type { Update } from '../../checkpoint/journal.ts';
import { EMPTY_LEDGER } from '../../checkpoint/ledger.ts';
import type { Manifest, SourceRecord, StepRecord } from '../../checkpoint/manifest.ts';
import { writeTextSegment } from '../../checkpoint/segment.ts';
import { commitChangeToState } from '../../checkpoint/snapshots.ts';
import { type Change, planChange } from '../../migration/change.ts';
import { isStateful, type Plan } from '../../plan/plan.ts';
import { START_OF_TIME } from '../../steps/operator.ts';
import { hashPlan } from '../stored-plan.ts';
import { routesOf } from './route.ts';
import type { Term } from './term.ts';
import { markOf, type Marks } from './watermarks.ts';

/** Writes what the new version needs beside the old, named after `attempt`. */
export async function prepareUpgrade(
  { journal, environment }: Term,
  attempt: string,
  plan: Plan,
  change: Change,
): Promise<Update> {
  const segment = await writeTextSegment(
    journal.checkpoint,
    `${attempt}.plan`,
    JSON.stringify(plan),
  );
  const stored = { hash: hashPlan(plan), segment, duckdbVersion: duckdbVersion() };
  const clockUs = environment.nowMs() * 1000;
  return (head) => {
    const sources = plan.sources.map(
      ({ spec: { name } }) =>
        head.sources.find((each) => each.name === name) ?? newSource(name, clockUs),
    );
    const routed = routesOf(plan.spec, head.lineage).map(({ name }) => name);
    return {
      ...head,
      plan: stored,
      sources,
      steps: stepsOf(plan, change, { ...head, sources }, attempt),
      sinks: head.sinks.map((sink) =>
        routed.includes(sink.name) ? sink : { ...sink, undelivered: [] },
      ),
    };
  };
}

/** Another DuckDB may hash keys differently, so no batch may run before state is moved to it. */
export async function followDuckdb(term: Term, plan: Plan): Promise<void> {
  const { journal } = term;
  if (journal.head.plan?.duckdbVersion === duckdbVersion()) return;
  const change = await planChange(plan, plan, journal.head);
  const attempt = journal.begin();
  try {
    const upgrade = await prepareUpgrade(term, attempt, plan, change);
    await commitChangeToState(journal, term.environment.nowMs(), upgrade);
  } finally {
    journal.end(attempt);
  }
}

function newSource(name: string, clockUs: number): SourceRecord {
  const lastInput = { atUs: clockUs, watermarkUs: START_OF_TIME };
  return { name, ledger: EMPTY_LEDGER, highestUs: [], watermarkUs: START_OF_TIME, lastInput };
}

/** A new step starts at the watermark that its inputs have reached. */
function stepsOf(plan: Plan, change: Change, head: Manifest, attempt: string): StepRecord[] {
  const marks: Marks = new Map(
    head.sources.map(({ name, watermarkUs }) => [name, { timeUs: watermarkUs, idle: false }]),
  );
  return plan.nodes.filter(isStateful).map(({ step: name, watermark }) => {
    const { timeUs } = markOf(watermark, marks);
    const old = change.kept.includes(name)
      ? head.steps.find((each) => each.name === name)
      : undefined;
    // The old Plan may not have kept track of what is due, so the first move of the watermark looks.
    const record = old
      ? {
          ...old,
          due: {
            ...old.due,
            watermarkUs: old.due.watermarkUs ?? Math.max(old.watermarkUs + 1, START_OF_TIME / 2),
          },
        }
      : { name, storage: `${name}@${attempt}`, watermarkUs: timeUs, passedUs: timeUs, due: {} };
    marks.set(name, { timeUs: record.passedUs, idle: false });
    return record;
  });
}

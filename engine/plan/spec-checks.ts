// What is wrong with a spec as a whole, though each field is valid.
import { durationMs } from '../../crds/duration.ts';
import type { QuerySpec } from '../../crds/streaming-query.ts';
import { invalidSpec } from '../errors.ts';
import { foldName } from '../sql/columns.ts';

export const MIN_LEASE_TTL_MS = 200;

export function checkSpec(spec: QuerySpec): void {
  const { sources, tables, steps, sinks } = spec;
  checkUnique({ sources, tables, steps });
  checkUnique({ sinks });

  const ids = spec.migrations.map(({ id }) => id);
  const repeated = ids.findIndex((id, index) => ids.indexOf(id) < index);
  if (repeated >= 0) {
    throw invalidSpec(
      `spec.migrations[${repeated}].id: ${ids[repeated]} is also the id of an earlier entry`,
    );
  }

  const policies = [
    ...sources.map((each, index) => [`sources[${index}].onBadRecord`, each.onBadRecord]),
    ...steps.map((each, index) => [`steps[${index}].onError`, each.onError]),
    ...sinks.map((each, index) => [`sinks[${index}].onError`, each.onError]),
  ];
  const [field] = policies.find(([, policy]) => policy === 'deadLetter') ?? [];
  if (field && !spec.deadLetters) {
    throw invalidSpec(
      `spec.${field} is deadLetter, but spec.deadLetters does not say where they go`,
    );
  }
  if (durationMs(spec.checkpoint.leaseTtl) < MIN_LEASE_TTL_MS) {
    throw invalidSpec(`spec.checkpoint.leaseTtl: must be at least ${MIN_LEASE_TTL_MS}ms`);
  }
  if (spec.timeZone !== 'UTC' && !isTimeZone(spec.timeZone)) {
    throw invalidSpec(
      `spec.timeZone: ${spec.timeZone} is not a time zone. Use a name such as Europe/Berlin`,
    );
  }
}

function checkUnique(lists: Record<string, readonly { name: string }[]>): void {
  const places = new Map<string, string>();
  for (const [list, items] of Object.entries(lists)) {
    for (const [index, { name }] of items.entries()) {
      const [place, earlier] = [`spec.${list}[${index}]`, places.get(foldName(name))];
      if (earlier) throw invalidSpec(`${place}.name: ${name} is also the name of ${earlier}`);
      places.set(foldName(name), place);
    }
  }
}

function isTimeZone(timeZone: string): boolean {
  try {
    return /^[a-z]/i.test(new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone);
  } catch {
    return false;
  }
}

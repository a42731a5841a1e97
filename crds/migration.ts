import { z } from 'zod';
import { name, sqlText, text } from './fields.ts';
import { exactlyOne, onlyWith, type Rule, withRules } from './rules.ts';

const columns = z.array(text).min(1).max(256);

const stepOrOperator = z
  .string()
  .max(68)
  .regex(
    /^[A-Za-z_][A-Za-z0-9_-]*(#[0-9]+)?$/,
    "write a step's name, alone or followed by #1, #2 and so on",
  );

const fields = z.strictObject({
  id: z.string().min(1).max(128).describe('What the entry is remembered by, once it is applied.'),
  step: stepOrOperator
    .optional()
    .describe('The step whose state it is about, or one of its operators, as in totals#2.'),
  source: name
    .optional()
    .describe('The source that it rebuilds from, or whose offsets it discards.'),
  rebuild: z
    .literal(true)
    .optional()
    .describe('Replays the input so far into this step or source, and into all that follows it.'),
  from: text
    .optional()
    .describe('A timestamp at which the replay begins, for when earlier input is gone.'),
  renamedFrom: name.optional().describe("The step's earlier name."),
  set: z
    .record(text, sqlText)
    .optional()
    .describe('For each key or column, SQL over the stored ones that gives its value.'),
  keep: columns
    .optional()
    .describe('Changed columns, sides of a join, or sources whose old state is kept.'),
  reset: columns.optional().describe('Columns, or sides of a join, that start again.'),
  discard: z.literal(true).optional().describe('Drops all of the state, or of the offsets.'),
});
export type MigrationSpec = z.output<typeof fields>;

const CARRYING = ['renamedFrom', 'set', 'keep', 'reset'] as const;

const doesOneThing: Rule<MigrationSpec> = {
  cel: [
    'has(self.rebuild)',
    '? !(has(self.discard) || has(self.set) || has(self.keep) || has(self.reset))',
    `: has(self.discard) != (${CARRYING.map((field) => `has(self.${field})`).join(' || ')})`,
  ].join(' '),
  message: `write either rebuild, or discard, or some of ${CARRYING.join(', ')}`,
  holds: (entry) =>
    entry.rebuild
      ? !(entry.discard ?? entry.set ?? entry.keep ?? entry.reset)
      : (entry.discard ?? false) !== CARRYING.some((field) => entry[field]),
};

const sourceIsNotCarried: Rule<MigrationSpec> = {
  cel: '!has(self.source) || (!has(self.renamedFrom) && (has(self.rebuild) || has(self.discard)))',
  message: 'a source takes only rebuild or discard',
  holds: ({ source, renamedFrom, rebuild, discard }) =>
    source === undefined || (renamedFrom === undefined && (rebuild ?? discard ?? false)),
};

export const migration = withRules(
  fields,
  exactlyOne('step', 'source'),
  doesOneThing,
  sourceIsNotCarried,
  onlyWith('from', 'rebuild'),
);

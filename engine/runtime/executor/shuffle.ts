// Moves mapped rows to the executors that own their key groups. An executor's own rows never leave it.
import { decodeGroups } from '../../checkpoint/key-groups.ts';
import { quoteName } from '../../sql/quote.ts';
import { readTables, writeTables } from '../../state/segment-tables.ts';
import { inGroups } from '../../state/rows.ts';
import type { StageContext } from './stage-context.ts';

/** Writes a block for each other executor that has rows in these tables, and removes those rows. */
export async function writeShuffle(
  { connection, checkpoint, installed: { rowCounts }, task, result: { blocks } }: StageContext,
  tables: readonly string[],
): Promise<void> {
  const { attempt, stage, slot, owners } = task;
  if (owners.length === 1 || tables.length === 0) return;
  const conditions = owners.map((groups) => inGroups(decodeGroups(groups)));
  const counts = [];
  for (const name of tables.filter((each) => !rowCounts.isEmpty(each))) {
    const columns = conditions.map((condition, to) => `count(*) FILTER (${condition}) AS "${to}"`);
    const [row] = await connection.rows(`SELECT ${columns.join(', ')} FROM ${quoteName(name)}`);
    counts.push({ name, row });
  }

  for (const [to, condition] of conditions.entries()) {
    const selects = counts
      .map(({ name, row }) => ({
        name,
        select: `FROM ${quoteName(name)} WHERE ${condition}`,
        rows: Number(row?.[to]),
      }))
      .filter(({ rows }) => rows > 0);
    if (to === slot || selects.length === 0) continue;
    const block = `${attempt}.block-${stage}-${slot}-${to}`;
    const segment = await writeTables(connection, checkpoint, block, selects, { transient: true });
    blocks.push({ to, segment, tables: selects.map(({ name }) => name) });
  }
  for (const name of new Set(blocks.flatMap((block) => block.tables))) {
    const own = `FROM ${quoteName(name)} WHERE ${conditions[slot]}`;
    rowCounts.beforeWrite(name);
    rowCounts.afterWrite(name, await connection.replaceTable(name, own));
  }
}

/** Adds the blocks that were sent here to their tables. A missing block fails the attempt. */
export async function readShuffle(stage: StageContext): Promise<void> {
  const { connection, checkpoint, signal, task } = stage;
  const { rowCounts } = stage.installed;
  for (const { segment, tables } of task.blocks) {
    signal.throwIfAborted();
    await readTables(connection, checkpoint, segment, async (table) => {
      for (const name of tables) {
        const rows = rowCounts.of(name);
        rowCounts.beforeWrite(name);
        const added = await connection.run(`INSERT INTO ${quoteName(name)} FROM ${table(name)}`);
        rowCounts.afterWrite(name, rows + added);
      }
    });
  }
}

// Carries the rows that wait to be ranked. None has been ranked yet, so how they will be is free.
import { ARRIVAL, type Hold } from '../plan/plan.ts';
import { quoteName } from '../sql/quote.ts';
import { EXPIRES } from '../steps/operator.ts';
import { type Buffer, carryBuffer } from './buffer.ts';
import { expiryAfter } from './lifetime.ts';
import type { Passage } from './passage.ts';
import { copied, type TableCarry } from './table.ts';

export async function carryHold(passage: Passage, old: Hold, next: Hold): Promise<TableCarry[]> {
  return [
    await carryBuffer(passage, bufferOf(old), bufferOf(next), {
      others: copied(quoteName(ARRIVAL)),
    }),
  ];
}

function bufferOf({ inputs: [input], columns }: Hold): Buffer {
  return { table: 'rows', input, columns, timed: [[EXPIRES, expiryAfter(input)]] };
}

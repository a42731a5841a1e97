// What becomes of bad records, late rows and rows that fail.
import type { ErrorPolicy } from '../../../crds/fields.ts';
import { WeirError } from '../../errors.ts';
import { DEAD_LETTER_COLUMNS } from '../../plan/compile.ts';
import { instantOf } from '../../plan/window-sql.ts';
import { columnDefinitions } from '../../sql/columns.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteText } from '../../sql/quote.ts';

export const DEAD_LETTER_TABLE = '"#dead letters"';

const SHOWN_CHARACTERS = 300;

export interface Rejection {
  readonly origin: string;
  readonly reason: 'malformed' | 'late' | 'error' | 'rejected';
  readonly policy: ErrorPolicy;
  /** A SELECT of `error`, `position` and `record`. */
  readonly select: string;
}

const FAILURES = {
  malformed: ['BadRecord', 'source', 'onBadRecord'],
  late: ['RowFailed', 'step', 'onError'],
  error: ['RowFailed', 'step', 'onError'],
  rejected: ['RowRejected', 'sink', 'onError'],
} as const;

/** One attempt's dead letters on one executor. */
export class Rejects {
  readonly #connection: Connection;
  readonly #clockUs: number;
  #letters = 0;

  constructor(connection: Connection, clockUs: number) {
    this.#connection = connection;
    this.#clockUs = clockUs;
  }

  /** How many rows `DEAD_LETTER_TABLE` has. With none, it may be stale or missing. */
  get letters(): number {
    return this.#letters;
  }

  /** Returns how many rows there were. */
  async apply(rejection: Rejection): Promise<number> {
    const { policy, select } = rejection;
    if (policy === 'fail') return failOnAny(this.#connection, rejection);
    if (policy === 'skip')
      return Number(await this.#connection.value(`SELECT count(*) FROM (${select})`));
    if (this.#letters === 0) {
      await this.#connection.run(
        `CREATE OR REPLACE TABLE ${DEAD_LETTER_TABLE} (${columnDefinitions(DEAD_LETTER_COLUMNS)})`,
      );
    }
    const rows = await this.#connection.run(
      `INSERT INTO ${DEAD_LETTER_TABLE} ${deadLettersSql(rejection, this.#clockUs)}`,
    );
    this.#letters += rows;
    return rows;
  }
}

export function deadLettersSql({ origin, reason, select }: Rejection, clockUs: number): string {
  return `
    SELECT ${quoteText(origin)} AS origin, ${quoteText(reason)} AS reason, error::VARCHAR AS error,
      position::VARCHAR AS position, record::VARCHAR AS record, ${instantOf(`${clockUs}::BIGINT`)} AS time
    FROM (${select})`;
}

export async function failOnAny(
  connection: Connection,
  { origin, reason, select }: Rejection,
): Promise<0> {
  const [first] = await connection.rows(
    `SELECT error, position, left(record, ${SHOWN_CHARACTERS}) AS record FROM (${select}) LIMIT 1`,
  );
  if (!first) return 0;
  const [statusReason, kind, field] = FAILURES[reason];
  const place = [`${kind} ${origin}`, first.position].filter(Boolean).join(', ');
  const record = first.record === null ? '' : `\n  in: ${String(first.record)}`;
  throw new WeirError(
    'permanent',
    statusReason,
    `${place}: ${String(first.error)}${record}\nTo set such rows aside and go on, add spec.deadLetters, or set ${field}: skip`,
  );
}

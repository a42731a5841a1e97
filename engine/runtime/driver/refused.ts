// Rows that a destination will never take. One commit takes them out of their piece and adds their
// dead letters, before anything of the piece is written, so both stay exactly once.
import type { PieceRecord } from '../../checkpoint/manifest.ts';
import { rowAsJson } from '../../connectors/formats/encode-values.ts';
import type { Piece, Refusal } from '../../connectors/sink.ts';
import type { Connection } from '../../sql/database.ts';
import { quoteText } from '../../sql/quote.ts';
import { writeBundle } from '../../state/bundle.ts';
import { deadLettersSql, failOnAny, type Rejection } from '../executor/rejects.ts';
import { DEAD_LETTERS, type Output, PIECE_TABLE } from '../tasks.ts';
import { withOutputs } from './record.ts';
import type { Route } from './route.ts';
import type { Term } from './term.ts';

export async function setAsideRefused(
  { journal, environment }: Term,
  connection: Connection,
  route: Route,
  piece: PieceRecord,
  { table, columns }: Pick<Piece, 'table' | 'columns'>,
  refusals: readonly Refusal[],
): Promise<void> {
  const errors = new Map(refusals.map(({ rowid, error }) => [rowid, error]));
  const refused = `(VALUES ${[...errors].map(([rowid, error]) => `(${rowid}, ${quoteText(error)})`).join(', ')}) AS refused(place, error)`;
  const rejection: Rejection = {
    origin: route.name,
    reason: 'rejected',
    policy: route.onError,
    select: `
      SELECT error, 'batch ${piece.batchId}' AS position, record
      FROM (SELECT rowid AS place, ${rowAsJson(columns)} AS record FROM ${table}) JOIN ${refused} USING (place)
      ORDER BY place`,
  };
  if (route.onError === 'fail') await failOnAny(connection, rejection);

  await journal.attempt(async (attempt) => {
    const store = async (sink: string, rows: number, select: string): Promise<Output> => {
      const name = `${attempt}.${sink === route.name ? 'output' : 'refused'}`;
      return {
        sink,
        rows,
        segment: await writeBundle(
          connection,
          journal.checkpoint,
          name,
          [{ name: PIECE_TABLE, select }],
          { urgent: true },
        ),
      };
    };
    const rest = `FROM ${table} WHERE rowid NOT IN (SELECT place FROM ${refused}) ORDER BY rowid`;
    const kept =
      piece.rows > errors.size ? [await store(route.name, piece.rows - errors.size, rest)] : [];
    const letters =
      route.onError === 'deadLetter'
        ? [
            await store(
              DEAD_LETTERS,
              errors.size,
              deadLettersSql(rejection, environment.nowMs() * 1000),
            ),
          ]
        : [];
    const amended = kept.map(({ rows, segment }) => ({ ...piece, rows, segment }));
    await journal.commit((head) => {
      if (head.lineage !== route.lineage) return head;
      const sinks = head.sinks.map((sink) => ({
        ...sink,
        undelivered: sink.undelivered.flatMap((each) =>
          each.segment.name === piece.segment.name ? amended : [each],
        ),
      }));
      return { ...head, sinks: withOutputs(sinks, piece.batchId, letters) };
    });
  });
  environment.log(
    'warn',
    `sink ${route.name} refused ${errors.size} of ${piece.rows} rows: ${refusals[0]?.error}`,
  );
  environment.observer?.onRefused?.(route.name, errors.size);
}

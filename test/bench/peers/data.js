// The reference query's input, and its answer.
import { mkdirSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { quoteText } from '../../../dist/engine/sql/quote.js';

export const SCHEMA = 'auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, ts TIMESTAMP';

/** 10,000 bids a second on 5,000 auctions. A last bid, on no auction, closes every window. */
export async function generate(connection, folder, files, rowsPerFile) {
  mkdirSync(folder, { recursive: true });
  const rows = files * rowsPerFile;
  for (let file = 0; file < files; file++) {
    const path = join(folder, `${String(file).padStart(4, '0')}.json`);
    await connection.run(`
      COPY (
        SELECT if(n = ${rows - 1}, -1, hash(n) % 5000) AS auction, hash(n + 1) % 100000 AS bidder,
          hash(n + 2) % 10000 AS price, 'channel-' || n % 7 AS channel,
          strftime(TIMESTAMP '2025-01-01' + to_microseconds(if(n = ${rows - 1}, n + 1000000, n) * 100), '%Y-%m-%dT%H:%M:%S.%gZ') AS ts
        FROM range(${file * rowsPerFile}, ${(file + 1) * rowsPerFile}) AS numbers(n)
      ) TO ${quoteText(path)}`);
    utimesSync(path, 1e9 + file, 1e9 + file);
  }
  return folder;
}

/** A folder for one run, with the input at `in`. */
export function workplace(folder, input) {
  mkdirSync(folder, { recursive: true });
  symlinkSync(input, join(folder, 'in'));
  return folder;
}

/** Equal for outputs that hold the same rows, however each engine writes a time. */
export async function digest(connection, folder) {
  const columns = "{window_start: 'TIMESTAMPTZ', auction: 'BIGINT', bids: 'BIGINT', top: 'BIGINT'}";
  const files = quoteText(join(folder, 'out', '[!_.]*'));
  return connection.value(`
    SELECT count(*) || ' groups, ' || sum(hash(window_start, auction, bids, top))
    FROM read_json(${files}, format = 'newline_delimited', columns = ${columns}) WHERE auction >= 0`);
}

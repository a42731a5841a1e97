// The reference query in one shot, with every column decoded and no checkpoint: the limit.
import { mkdirSync } from 'node:fs';
import { Database } from '../../../dist/engine/sql/database.js';
import { quoteText } from '../../../dist/engine/sql/quote.js';

const [folder] = process.argv.slice(2);
const database = await Database.open();
const connection = await database.connect();
mkdirSync(`${folder}/out`);
const columns =
  "{auction: 'BIGINT', bidder: 'BIGINT', price: 'BIGINT', channel: 'VARCHAR', ts: 'TIMESTAMP'}";
const startMs = performance.now();
await connection.run(`
  COPY (
    SELECT time_bucket(INTERVAL 10 SECOND, ts) AS window_start, auction, count(*) AS bids, max(price) AS top
    FROM read_json(${quoteText(`${folder}/in/*.json`)}, columns = ${columns})
    WHERE bidder >= 0 AND channel <> '' GROUP BY ALL
  ) TO ${quoteText(`${folder}/out/all.json`)}`);
console.log(JSON.stringify({ seconds: (performance.now() - startMs) / 1000 }));
await database.close();

// Real US flights of 2001, from the Bureau of Transportation Statistics by way of vega-datasets.
import { DuckDBInstance } from '@duckdb/node-api';

const FILE = 'node_modules/vega-datasets/data/flights-3m.parquet';

/** The first `count` flights in order of time, and their delays for each finished hour. */
export async function readFlights(count: number) {
  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  const rows = async (sql: string) =>
    (await connection.runAndReadAll(`SELECT COLUMNS(*)::VARCHAR FROM (${sql})`)).getRowObjects();
  await connection.run(`
    CREATE TABLE flights AS
    SELECT date::TIMESTAMP AS date, origin, delay FROM '${FILE}' ORDER BY date LIMIT ${count}`);
  const flights = await rows('FROM flights ORDER BY date');
  const hours = await rows(`
    SELECT strftime(date, '%Y-%m-%dT%H:00:00Z') AS window_start, origin,
      count(*) AS flights, sum(delay) AS total_delay, max(delay) AS worst_delay
    FROM flights
    WHERE date < (SELECT date_trunc('hour', max(date)) FROM flights)
    GROUP BY ALL`);
  connection.closeSync();
  instance.closeSync();
  return { flights, hours };
}

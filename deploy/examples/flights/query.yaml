# Three million US flights from the first half of 2001, as a stream: the delays of each day and
# state go to files, and the worst of them to the console.
#
# Flights: U.S. Bureau of Transportation Statistics. Airports: U.S. Federal Aviation Administration.
# Both come with the vega-datasets package.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: flights
spec:
  sources:
    - name: flights
      file: { path: ../../../node_modules/vega-datasets/data/flights-3m.parquet }
      format: parquet
      watermark: { column: date, delay: 1h }
      maxRowsPerTrigger: 100000
  tables:
    - name: airports
      file: { path: ../../../node_modules/vega-datasets/data/airports.csv }
      format: csv
      schema: iata VARCHAR, state VARCHAR
  steps:
    - name: delays
      sql: |
        SELECT window_start AS day, a.state, count(*) AS flights,
               round(avg(f.delay), 1) AS mean_delay, max(f.delay) AS longest_delay
        FROM tumble(flights, date, INTERVAL 1 DAY) f
        JOIN airports a ON a.iata = f.origin
        GROUP BY ALL
    - name: bad_days
      sql: SELECT * FROM delays WHERE flights >= 500 AND mean_delay >= 50
  sinks:
    - name: all_days
      from: delays
      file: { path: out }
    - name: worst_days
      from: bad_days
      console: {}
  trigger: { availableNow: true }
  # The data ends, so its last day is written too.
  stop: { flush: true }

# Each sensor's mean temperature over two minutes, every minute.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: hopping-window
spec:
  sources:
    - name: readings
      file: { path: readings.jsonl }
      schema: sensor VARCHAR, celsius DOUBLE, ts TIMESTAMP
      watermark: { column: ts, delay: 10s }
  steps:
    - name: means
      sql: |
        SELECT window_start, window_end, sensor, avg(celsius) AS celsius
        FROM hop(readings, ts, INTERVAL 1 MINUTE, INTERVAL 2 MINUTES)
        GROUP BY ALL
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

# Views and distinct visitors of each page, minute by minute.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: tumbling-window
spec:
  sources:
    - name: clicks
      file: { path: clicks.jsonl }
      schema: page VARCHAR, visitor BIGINT, ts TIMESTAMP
      watermark: { column: ts, delay: 10s }
  steps:
    - name: views
      sql: |
        SELECT window_start, page, count(*) AS views, count(DISTINCT visitor) AS visitors
        FROM tumble(clicks, ts, INTERVAL 1 MINUTE)
        GROUP BY ALL
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

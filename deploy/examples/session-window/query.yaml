# A visit ends after five minutes without a click.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: session-window
spec:
  sources:
    - name: clicks
      file: { path: clicks.jsonl }
      schema: visitor BIGINT, page VARCHAR, ts TIMESTAMP
      watermark: { column: ts, delay: 10s }
  steps:
    - name: visits
      sql: |
        SELECT visitor, window_start AS began, max(ts) AS last_click, count(*) AS clicks
        FROM session(clicks, ts, INTERVAL 5 MINUTES)
        GROUP BY visitor, window_start
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

# The two products that sold most in each minute.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: top-n
spec:
  sources:
    - name: sales
      file: { path: sales.jsonl }
      schema: product VARCHAR, units INTEGER, ts TIMESTAMP
      watermark: { column: ts, delay: 10s }
  steps:
    - name: totals
      sql: |
        SELECT window_start, product, sum(units) AS units
        FROM tumble(sales, ts, INTERVAL 1 MINUTE)
        GROUP BY ALL
    - name: best
      sql: |
        SELECT * FROM totals
        QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY units DESC) <= 2
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

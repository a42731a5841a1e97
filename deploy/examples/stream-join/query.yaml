# Each order with its payment, or with null if none came within ten minutes.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: stream-join
spec:
  sources:
    - name: orders
      file: { path: orders.jsonl }
      schema: id BIGINT, ts TIMESTAMP
      watermark: { column: ts, delay: 1m }
    - name: payments
      file: { path: payments.jsonl }
      schema: order_id BIGINT, ts TIMESTAMP
      watermark: { column: ts, delay: 1m }
  steps:
    - name: paid
      sql: |
        SELECT o.id, o.ts AS ordered, p.ts AS paid
        FROM orders o
        LEFT JOIN payments p
          ON p.order_id = o.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL 10 MINUTES
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

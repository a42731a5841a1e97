# Drops payments that were sent twice. An id is remembered for an hour.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: deduplication
spec:
  sources:
    - name: payments
      file: { path: payments.jsonl }
      schema: id VARCHAR, amount DECIMAL(10, 2), ts TIMESTAMP
      watermark: { column: ts, delay: 1m }
  steps:
    - name: unique_payments
      stateTtl: 1h
      sql: |
        SELECT DISTINCT ON (id) * FROM payments
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }

# Groups and joins two streams within each batch, as Spark's DStreams do. It keeps no state.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: per-batch
spec:
  sources:
    - name: impressions
      file: { path: impressions.jsonl }
      schema: ad VARCHAR
    - name: clicks
      file: { path: clicks.jsonl }
      schema: ad VARCHAR
  steps:
    - name: rates
      scope: batch
      sql: |
        SELECT ad, shown, coalesce(clicked, 0) / shown AS click_rate
        FROM (SELECT ad, count(*) AS shown FROM impressions GROUP BY ad)
        LEFT JOIN (SELECT ad, count(*) AS clicked FROM clicks GROUP BY ad) USING (ad)
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }

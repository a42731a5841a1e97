# Prices each order from a table of products.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: lookup-join
spec:
  sources:
    - name: orders
      file: { path: orders.jsonl }
      schema: id BIGINT, sku VARCHAR, units INTEGER
  tables:
    - name: products
      file: { path: products.csv }
      format: csv
      schema: sku VARCHAR, name VARCHAR, price DECIMAL(10, 2)
      refresh: 10m
  steps:
    - name: priced
      sql: |
        SELECT o.id, p.name, o.units * p.price AS total
        FROM orders o LEFT JOIN products p USING (sku)
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }

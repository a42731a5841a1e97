title: Aggregate
key: [id]
sql: SELECT id, count(*) AS n, sum(value) AS total FROM events GROUP BY id HAVING total > 0

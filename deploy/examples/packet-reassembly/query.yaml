# Puts each connection's packets in order, and cuts them into the commands that they carry.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: packet-reassembly
spec:
  sources:
    - name: packets
      file: { path: packets.jsonl }
      schema: connection VARCHAR, payload VARCHAR, ts TIMESTAMP
      watermark: { column: ts, delay: 5s }
  steps:
    - name: commands
      reassemble:
        from: packets
        keyBy: [connection]
        order: eventTime
        column: payload
        delimiter: ';'
        timeout: 1m
      onError: skip
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

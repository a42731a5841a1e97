# Reports a device that has sent no heartbeat for 30 seconds.
apiVersion: weir.dev/v1alpha1
kind: StreamingQuery
metadata:
  name: process-timers
spec:
  sources:
    - name: heartbeats
      file: { path: heartbeats.jsonl }
      schema: device VARCHAR, ts TIMESTAMP
      watermark: { column: ts, delay: 5s }
  steps:
    - name: silences
      process:
        from: heartbeats
        keyBy: [device]
        order: eventTime
        schema: device VARCHAR, silent_at TIMESTAMP, beats INTEGER
        code: |
          import type { Context } from 'weir/process';

          type Ctx = Context<{ dueMs: number; beats: number }>;

          export function onRow(row: { ts: Date }, ctx: Ctx) {
            if (ctx.state) ctx.clearTimer(new Date(ctx.state.dueMs));
            ctx.state = { dueMs: row.ts.getTime() + 30_000, beats: (ctx.state?.beats ?? 0) + 1 };
            ctx.setTimer(new Date(ctx.state.dueMs));
          }

          export function onTimer(time: Date, ctx: Ctx) {
            ctx.emit({ device: ctx.key.device, silent_at: time, beats: ctx.state?.beats });
            ctx.state = undefined;
          }
  sinks:
    - name: out
      console: {}
  trigger: { availableNow: true }
  # The sample ends, so what is still open is written too.
  stop: { flush: true }

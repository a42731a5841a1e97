// An executor in this process, with its checkpoint in a folder, to which a benchmark applies specs.
import { EventEmitter, on } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeDesired } from '../../dist/engine/checkpoint/control.js';
import { withStore } from '../../dist/engine/checkpoint/open.js';
import { serve } from '../../dist/engine/runtime/serve.js';

/** Runs `work` beside a pod that runs `first`. It can apply other specs, and wait for the pod's events. */
export async function withPod(first, work) {
  const folder = mkdtempSync(join(tmpdir(), 'weir-bench-'));
  const [events, leave] = [new EventEmitter(), new AbortController()];
  let status;
  const environment = {
    folder,
    print: async () => undefined,
    terminal: false,
    nowMs: Date.now,
    log: (level, message) => events.emit(level === 'error' ? 'error' : 'log', message),
    observer: {
      onDriverStarted: (current) => (status = current),
      onBatch: (progress) => events.emit('batch', progress),
      onPlan: (plan) => events.emit('plan', plan.spec.steps[0].sql),
    },
  };
  const timeOf = async (event, matches = () => true) => {
    for await (const [value] of on(events, event)) if (matches(value)) return performance.now();
  };
  try {
    return await withStore(join(folder, 'checkpoint'), async (store) => {
      const checkpointId = await store.findOrCreate('bench');
      const checkpoint = store.open(checkpointId, { durability: 'memory' });
      const apply = (spec) =>
        writeDesired(checkpoint, {
          revision: JSON.stringify(spec),
          spec,
          stop: false,
          executors: 1,
        });
      await apply(first);
      const options = { store, checkpointId, environment, host: 'bench', mayDrive: true };
      const pod = serve({ ...options, leave: leave.signal });
      try {
        return await work({ apply, timeOf, events, folder, status: () => status() });
      } finally {
        leave.abort();
        await pod;
      }
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

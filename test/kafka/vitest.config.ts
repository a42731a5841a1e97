import { defineConfig } from 'vitest/config';
import { workersFromSource } from '../support/workers.ts';

export default defineConfig({
  plugins: [workersFromSource()],
  test: {
    include: ['test/kafka/**/*.test.ts'],
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 90_000, interval: 50 } },
    // Each file runs brokers of its own.
    maxWorkers: 1,
  },
});

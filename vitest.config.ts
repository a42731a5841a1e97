import { configDefaults, defineConfig } from 'vitest/config';
import { workersFromSource } from './test/support/workers.ts';

export default defineConfig({
  plugins: [workersFromSource()],
  test: {
    include: ['test/**/*.test.ts'],
    // These have commands of their own, since they need a browser, a cluster or a broker.
    exclude: [...configDefaults.exclude, 'test/browser/**', 'test/cluster/**', 'test/kafka/**'],
    testTimeout: 120_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
    maxWorkers: 2,
  },
});

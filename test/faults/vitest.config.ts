import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: { include: ['test/faults/*.soak.ts'], testTimeout: 0, hookTimeout: 300_000 },
});

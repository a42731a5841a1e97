import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

export default defineConfig({
  ...base,
  test: { include: ['test/faults/*.soak.ts'], testTimeout: 0, hookTimeout: 300_000 },
});

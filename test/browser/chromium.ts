import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

/** Playwright's own flags already keep it from the network. */
export function launchChromium() {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const executablePath =
    process.env.CHROMIUM ??
    NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (!executablePath) {
    throw new Error(
      'The browser tests need chromium on PATH (apt-get install chromium), or its path in CHROMIUM.',
    );
  }
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}

import { existsSync, readFileSync } from 'node:fs';

// The package's root is one folder up from the source, and two up from what is built.
const manifest = ['../package.json', '../../package.json']
  .map((path) => new URL(path, import.meta.url))
  .find(existsSync);

export const VERSION: string = manifest
  ? JSON.parse(readFileSync(manifest, 'utf8')).version
  : 'unknown';

// A file sink's folder, as a reader sees it.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export function filesIn(folder) {
  const names = readdirSync(folder, { recursive: true });
  return names.filter((name) => statSync(join(folder, name)).isFile()).sort();
}

export function finished(folder) {
  return filesIn(folder).filter((name) => !name.startsWith('_'));
}

export function contents(folder) {
  return finished(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
}

import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

/** The first YAML block under a heading of a page in docs/. */
export function exampleIn(page: string, heading: string) {
  const [, section] = readFileSync(`docs/${page}.md`, 'utf8').split(`\n## ${heading}\n`);
  return parse(/^```yaml\n([^]*?)^```/m.exec(section)[1]);
}

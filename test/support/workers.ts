// Tests run the TypeScript source, which a worker thread of Node 20 cannot. So the modules of each
// `new URL('./worker.js', import.meta.url)` are stripped of their types into a cache.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const ROOT = resolve(import.meta.dirname, '../..');
const CACHE = join(ROOT, 'node_modules/.cache/workers');
const WORKER_URL = /new URL\(['"]\.\/worker\.js['"], import\.meta\.url\)/;

export const workersFromSource = () => ({
  name: 'workers-from-source',
  enforce: 'pre',
  async transform(code: string, file: string) {
    if (!file.startsWith(join(ROOT, 'engine')) || !WORKER_URL.test(code)) return undefined;
    const { transform } = await import('sucrase');
    const sources = new Set([join(dirname(file), 'worker.ts')]);
    for (const source of sources) {
      const options = { transforms: ['typescript'], disableESTransforms: true };
      const script = transform(readFileSync(source, 'utf8'), options).code.replace(
        /from '(\..*)\.ts'/g,
        (_match, path) => {
          sources.add(resolve(dirname(source), `${path}.ts`));
          return `from '${path}.mjs'`;
        },
      );
      const target = cached(source);
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(`${target}.${process.pid}`, script);
      renameSync(`${target}.${process.pid}`, target);
    }
    const [entry] = sources;
    return code.replace(WORKER_URL, `new URL(${JSON.stringify(pathToFileURL(cached(entry)))})`);
  },
});

const cached = (source: string) => join(CACHE, relative(ROOT, source)).replace(/\.ts$/, '.mjs');

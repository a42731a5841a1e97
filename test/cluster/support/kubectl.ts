// The cluster, as its users reach it.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

export function run(program: string, words: string[], input = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, words, { maxBuffer: 2 ** 26 }, (error, stdout) =>
      error ? reject(error) : resolve(stdout),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

/** The words are split at spaces. Those that hold one follow separately. */
export const kubectl = (words: string, ...more: string[]) =>
  run('kubectl', [...words.split(' '), ...more]);

export const apply = (...objects: object[]) =>
  run('kubectl', ['apply', '-f', '-'], objects.map((object) => JSON.stringify(object)).join('\n'));

/** Undefined if there is no such object. */
export async function get(words: string) {
  const text = await kubectl(`get ${words} --ignore-not-found -o json`);
  return text ? JSON.parse(text) : undefined;
}

export const list = async (words: string) => (await get(words))?.items ?? [];

/** Runs the assertions until they hold. The limit is for a machine that is very busy. */
export async function eventually<T>(check: () => T | Promise<T>, limitMs = 180_000): Promise<T> {
  for (const endMs = Date.now() + limitMs; ; await sleep(1000)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > endMs) throw error;
    }
  }
}

/** Every pod of every test has to pass the restricted Pod Security level. */
export async function createNamespace(name: string): Promise<string> {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
  return name;
}

export const freshNamespace = (prefix: string) =>
  createNamespace(`${prefix}-${randomBytes(3).toString('hex')}`);

/** Starts a kubectl that listens on loopback, such as a port-forward. */
export function listen(words: string): Promise<{ port: number; close(): void }> {
  const child = spawn('kubectl', words.split(' '));
  let errors = '';
  child.stderr.on('data', (chunk) => (errors += chunk));
  return new Promise((resolve, reject) => {
    child.on('close', () => reject(new Error(`kubectl ${words}: ${errors}`)));
    child.stdout.on('data', (chunk) => {
      const port = /127\.0\.0\.1:(\d+)/.exec(chunk)?.[1];
      if (port) resolve({ port: Number(port), close: () => child.kill() });
    });
  });
}

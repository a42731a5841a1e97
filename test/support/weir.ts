// The built `weir` command, as a process of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const WEIR = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export function startWeir(args: string[], options: { cwd?: string; env?: object } = {}) {
  const child = spawn(process.execPath, [WEIR, ...args], {
    cwd: options.cwd,
    env: { ...process.env, ...options.env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const done = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  return { child, output, done };
}

export function weir(args: string[], options = {}) {
  return startWeir(args, options).done;
}

export function manifestOf(spec: object, name = 'test') {
  return { apiVersion: 'weir.dev/v1alpha1', kind: 'StreamingQuery', metadata: { name }, spec };
}

export function jsonLines(text: string) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

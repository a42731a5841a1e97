// Runs the flights example from its beginning, however often it has been run before.
import { spawn } from 'node:child_process';
import { rmSync } from 'node:fs';

const example = 'deploy/examples/flights';
const [checkpoint, output] = [`${example}/.weir`, `${example}/out`];
for (const folder of [checkpoint, output]) rmSync(folder, { recursive: true, force: true });

const command = ['dist/cli/main.js', 'run', `${example}/query.yaml`, '--checkpoint', checkpoint];
const weir = spawn(process.execPath, [...command, ...process.argv.slice(2)], { stdio: 'inherit' });
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => weir.kill(signal));
weir.on('exit', (code) => {
  if (code === 0) console.error(`Every day's delays are in ${output}/`);
  process.exitCode = code ?? 1;
});

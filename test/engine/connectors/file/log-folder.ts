// A folder of logs with a source on it, and the things that people and tools do to such a folder.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { count, idsOf, jsonLines, Run, testFolder } from '../source-harness.ts';

export class LogFolder {
  readonly root = testFolder();
  readonly warnings: string[] = [];
  aheadMs = 0;
  run!: Run;
  /** Called whenever the source reads the clock, which it does between its checks of files. */
  duringPlan = (): void => {};

  static async start(file: object = {}, settings: object = {}): Promise<LogFolder> {
    const logs = new LogFolder();
    fs.mkdirSync(logs.path('.'));
    logs.run = await Run.start(
      { file: { path: 'in', ...file }, schema: 'id INTEGER', ...settings },
      {
        folder: logs.root,
        nowMs: () => {
          logs.duringPlan();
          return Date.now() + logs.aheadMs;
        },
        log: (_: string, message: string) => logs.warnings.push(message),
      },
    );
    return logs;
  }

  path(name: string): string {
    return join(this.root, 'in', name);
  }

  has(name: string): boolean {
    return fs.existsSync(this.path(name));
  }

  /** Ids become lines of JSON. */
  append(name: string, content: number[] | string | Buffer): void {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.appendFileSync(this.path(name), Array.isArray(content) ? jsonLines(content) : content);
  }

  /** Keeps the inode. */
  overwrite(name: string, content: number[] | string | Buffer = ''): void {
    fs.truncateSync(this.path(name));
    this.append(name, content);
  }

  rename(from: string, to: string): void {
    fs.renameSync(this.path(from), this.path(to));
  }

  copy(from: string, to: string): void {
    fs.copyFileSync(this.path(from), this.path(to));
  }

  remove(name: string): void {
    fs.rmSync(this.path(name), { recursive: true });
  }

  gzipped(name: string): Buffer {
    return gzipSync(fs.readFileSync(this.path(name)));
  }

  compress(from: string, to = `${from}.gz`): void {
    fs.writeFileSync(this.path(to), this.gzipped(from));
    this.remove(from);
  }

  /** Gives every file a new inode and a new time. */
  copyFolder(): void {
    this.rename('.', '../old');
    fs.cpSync(this.path('../old'), this.path('.'), { recursive: true });
    this.remove('../old');
  }

  /** Waits for the file system's coarse clock to advance, so that the next change gets a later time. */
  #awaitTick(): void {
    const now = (): number => {
      fs.writeFileSync(join(this.root, 'clock'), '.');
      return fs.statSync(join(this.root, 'clock')).mtimeMs;
    };
    for (const before = now(); now() === before;);
  }

  /** What a running query reads now. */
  async read(): Promise<number[]> {
    const ids = idsOf(await this.run.drain());
    this.#awaitTick();
    return ids;
  }

  /** What a new run with `availableNow` reads. */
  async readOnce(): Promise<number[]> {
    await this.run.restart();
    await this.run.seal();
    const ids = await this.read();
    await this.run.restart();
    return ids;
  }
}

type Rotate = (logs: LogFolder, round: number) => void;

function shift(logs: LogFolder, extension = ''): void {
  for (const n of count(30, 1).reverse()) {
    const name = `app.log.${n}${extension}`;
    if (logs.has(name)) logs.rename(name, `app.log.${n + 1}${extension}`);
  }
}

export const ROTATIONS: Record<string, Rotate> = {
  renaming(logs) {
    shift(logs);
    logs.rename('app.log', 'app.log.1');
  },
  'renaming by date': (logs, round) => logs.rename('app.log', `app-2026-01-${10 + round}.log`),
  'copying and truncating'(logs) {
    shift(logs);
    logs.copy('app.log', 'app.log.1');
    logs.overwrite('app.log');
  },
  compressing(logs) {
    shift(logs, '.gz');
    logs.compress('app.log', 'app.log.1.gz');
  },
  'compressing a round later'(logs) {
    if (logs.has('app.log.1')) logs.compress('app.log.1');
    shift(logs, '.gz');
    logs.rename('app.log', 'app.log.1');
  },
  'copying, truncating and compressing'(logs, round) {
    logs.copy('app.log', `app.log-202601${10 + round}`);
    logs.overwrite('app.log');
    logs.compress(`app.log-202601${10 + round}`);
  },
};

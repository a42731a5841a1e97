import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { loadScript } from '../../../engine/redis/script.ts';
import { startRedis } from '../../support/redis.ts';

test('a script with an include and CRLF line ends is sent once, and again after a flush', async () => {
  const { client, stop } = await startRedis();
  const folder = await mkdtemp(join(tmpdir(), 'weir-lua-'));
  onTestFinished(() => Promise.all([stop(), rm(folder, { recursive: true })]));
  await writeFile(join(folder, 'step.lua'), 'local step = ARGV[1] * 2\r\n');
  const lines = ['#!lua', '-- @include step.lua', "return redis.call('INCRBY', KEYS[1], step)"];
  await writeFile(join(folder, 'add.lua'), lines.join('\r\n'));
  const add = loadScript(pathToFileURL(join(folder, 'add.lua')));

  expect(await Promise.all([1, 2, 3].map((n) => add(client, ['sum'], [n])))).toEqual([2, 6, 12]);
  expect(await client.info('commandstats')).toContain('cmdstat_eval:calls=1,');
  await client.script('FLUSH');
  expect(await add(client, ['sum'], [4])).toBe(20);
});

import { describe, expect, test } from 'vitest';
import { connectionIn, count, jsonLines } from '../source-harness.ts';
import { LogFolder, ROTATIONS } from './log-folder.ts';

const sorted = (ids: number[]): number[] => ids.toSorted((a, b) => a - b);

describe.each(['in', 'in/app.log'])('with the path %s', (path) => {
  test.each(Object.entries(ROTATIONS))('%s gives each line once', async (_, rotate) => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', [1, 2]);
    expect(await logs.readOnce()).toEqual([1, 2]);

    logs.append('app.log', [3]);
    rotate(logs, 0);
    logs.append('app.log', [4, 5, 6, 7]);
    expect(await logs.read()).toEqual([3, 4, 5, 6, 7]);

    for (const round of [1, 2, 3]) {
      logs.append('app.log', [7 + round]);
      rotate(logs, round);
    }
    logs.append('app.log', [11]);
    expect(sorted(await logs.readOnce())).toEqual([8, 9, 10, 11]);
    expect(await logs.read()).toEqual([]);
  });

  test('a log is read once beside its half-written and its finished compression', async () => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', count(2000));
    await logs.read();
    logs.append('app.log', [2000]);
    logs.rename('app.log', 'app.log.1');
    logs.append('app.log', '');
    const packed = logs.gzipped('app.log.1');
    const seen = [];
    for (const [start, end] of [[0, 1], [1, 20], [20, 4000], [4000]]) {
      logs.append('app.log.1.gz', packed.subarray(start, end));
      seen.push(...(await logs.readOnce()));
    }
    logs.remove('app.log.1');
    expect([...seen, ...(await logs.read())]).toEqual([2000]);
  });

  test('a copy waits for the truncation, and may lack the last lines that were read', async () => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', [1]);
    await logs.read();
    logs.copy('app.log', 'app.log.1');
    logs.append('app.log', [2]);
    expect(await logs.readOnce()).toEqual([2]);
    logs.overwrite('app.log', [3]);
    expect(await logs.read()).toEqual([3]);
  });

  test('a writer may go on in the renamed file', async () => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', [1]);
    await logs.read();
    logs.rename('app.log', 'yesterday');
    expect(await logs.read()).toEqual([]);
    logs.append('yesterday', [2]);
    logs.append('app.log', [3]);
    expect(sorted(await logs.read())).toEqual([2, 3]);
  });

  test('a new log that repeats the old one is still read', async () => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', [1]);
    for (const rotate of [ROTATIONS.renaming, ROTATIONS.compressing]) {
      expect(await logs.read()).toEqual([1]);
      rotate(logs, 0);
      logs.append('app.log', [1]);
    }
    expect(await logs.read()).toEqual([1]);
  });

  test('a rotation between planning and reading, or under a seal, loses nothing', async () => {
    const logs = await LogFolder.start({ path }, { maxRowsPerTrigger: 2 });
    logs.append('app.log', count(5));
    await logs.run.seal();
    await logs.run.batch();
    const { ranges } = await logs.run.plan();
    logs.compress('app.log', 'app.log.1.gz');
    logs.append('app.log', [5]);
    await expect(logs.run.read(ranges)).rejects.toMatchObject({ reason: 'InputChanged' });
    expect([...(await logs.read()), ...(await logs.readOnce())]).toEqual([2, 3, 4, 5]);
  });

  test('a tail that is out of reach is a loss, and skip repeats nothing when it returns', async () => {
    const logs = await LogFolder.start({ path });
    logs.append('app.log', [1]);
    await logs.read();
    logs.append('app.log', [2]);
    logs.rename('app.log', '../elsewhere');
    logs.append('app.log', [3]);
    await expect(logs.read()).rejects.toMatchObject({ reason: 'DataLoss' });
    await logs.run.restart({ onDataLoss: 'skip' });
    expect(await logs.read()).toEqual([3]);
    logs.rename('../elsewhere', 'app.log.1');
    expect(await logs.read()).toEqual([2]);
  });
});

test('rotations from before the first start are not read if the path does not match them', async () => {
  const logs = await LogFolder.start({ path: 'in/*.log' });
  logs.append('app.log.1', [0]);
  logs.append('app.log', '');
  expect(await logs.read()).toEqual([]);
  logs.append('app.log', [1]);
  logs.compress('app.log.1', 'app.log.2.gz');
  logs.compress('app.log', 'app.log.1.gz');
  logs.append('app.log', [2]);
  expect(await logs.read()).toEqual([1, 2]);
});

test('a rotation that waits for minFileAge is still found once it is compressed', async () => {
  const logs = await LogFolder.start({ path: 'in/app.log', minFileAge: '1m' });
  logs.append('app.log', '');
  logs.aheadMs = 61_000;
  await logs.read();
  logs.aheadMs = 0;
  logs.append('app.log', [1]);
  ROTATIONS.renaming(logs, 0);
  expect(await logs.read()).toEqual([]);
  logs.compress('app.log.1');
  logs.aheadMs = 61_000;
  expect(await logs.read()).toEqual([1]);
});

test('a run reads the tail of a log that was rotated and not made again', async () => {
  const logs = await LogFolder.start({ path: 'in/app.log' });
  logs.append('app.log', [1]);
  await logs.readOnce();
  logs.append('app.log', [2]);
  logs.compress('app.log');
  expect(await logs.readOnce()).toEqual([2]);
});

test('a partly read log goes on in its zstd compression', async () => {
  const logs = await LogFolder.start({}, { maxRowsPerTrigger: 15_000, format: 'csv' });
  logs.append('app.log', `id\n${count(20_000).join('\n')}\n`);
  await logs.run.batch();
  await (
    await connectionIn()
  ).run(
    `COPY (SELECT range AS id FROM range(20000)) TO '${logs.path('app.log.zst')}' (FORMAT csv)`,
  );
  logs.remove('app.log');
  expect(await logs.read()).toEqual(count(5000, 15_000));
});

test('a compressed file that is decompressed is not read again', async () => {
  const logs = await LogFolder.start();
  logs.append('a', count(9000));
  logs.compress('a');
  await logs.read();
  logs.append('a', count(9001));
  logs.remove('a.gz');
  expect(await logs.read()).toEqual([9000]);
});

test('a writer that keeps its position in a truncated log leaves no bad record', async () => {
  const logs = await LogFolder.start();
  logs.append('app.log', [1]);
  await logs.read();
  logs.copy('app.log', 'app.log.1');
  logs.overwrite('app.log', Buffer.alloc(jsonLines([1]).length));
  logs.append('app.log', [2]);
  expect(await logs.run.drain()).toMatchObject({ rows: [{ id: 2 }], bad: [] });
});

test('a second file with the same content is new, even on the inode of a deleted one', async () => {
  const logs = await LogFolder.start();
  logs.append('batch-1.json', [1]);
  await logs.read();
  logs.copy('batch-1.json', 'batch-2.json');
  logs.append('other.json.gz', logs.gzipped('batch-1.json'));
  expect(await logs.read()).toEqual([1, 1]);
  logs.remove('batch-1.json');
  logs.append('batch-3.json', [1, 2]);
  expect(await logs.read()).toEqual([1, 2]);
});

test('a copy that no truncation follows is a new file', async () => {
  const logs = await LogFolder.start();
  logs.append('app.log', [1]);
  await logs.read();
  logs.copy('app.log', 'app.log.1');
  logs.aheadMs = 61_000;
  expect(await logs.read()).toEqual([1]);
});

test('CSV logs that share only a header are different files', async () => {
  const logs = await LogFolder.start({}, { format: 'csv' });
  logs.append('app.log', 'id\n');
  await logs.read();
  for (const id of [1, 2]) {
    logs.append('app.log', `${id}\n`);
    ROTATIONS.compressing(logs, 0);
    logs.append('app.log', 'id\n');
    expect(await logs.read()).toEqual([id]);
  }
});

test('ledger entries of older formats, which have no inode, follow a rotation too', async () => {
  const logs = await LogFolder.start({ path: 'in/app.log' });
  logs.append('app.log', [1]);
  await logs.read();
  const { size, modifiedMs, offset, relied, fingerprint } =
    logs.run.position.ledger.get('in/app.log');
  logs.run.position = {
    offset: { file: 1, revision: 1 },
    ledger: new Map([['in/app.log', { size, modifiedMs, offset, relied, fingerprint }]]),
  };
  logs.append('app.log', [2]);
  ROTATIONS.compressing(logs, 0);
  logs.append('app.log', [3]);
  expect(await logs.readOnce()).toEqual([2, 3]);
});

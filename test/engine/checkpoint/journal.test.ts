import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Journal } from '../../../engine/checkpoint/journal.ts';
import { openStore } from '../../../engine/checkpoint/open.ts';
import { writeTextSegment } from '../../../engine/checkpoint/segment.ts';

async function openJournal() {
  const folder = mkdtempSync(join(tmpdir(), 'weir-test-'));
  const store = await openStore(folder);
  onTestFinished(() => store.close().finally(() => rmSync(folder, { recursive: true })));
  const checkpoint = store.open(await store.findOrCreate('query'), { durability: 'memory' });
  const lease = await checkpoint.acquireLease('driver', 600_000);
  const journal = await Journal.open(checkpoint, lease, new AbortController().signal);
  const write = (attempt) => writeTextSegment(checkpoint, `${attempt}.plan`, attempt);
  const commit = () =>
    journal.attempt(async (attempt) => {
      const segment = await write(attempt);
      await journal.commit((head) => ({ ...head, plan: { hash: '', duckdbVersion: '', segment } }));
      return segment;
    });
  const expectStored = async (...segments) => {
    await journal.sweep();
    expect((await checkpoint.listParts()).sort()).toEqual(
      segments.map(({ name }) => `${name}.0`).sort(),
    );
  };
  return { journal, write, commit, expectStored };
}

test('what an attempt has written is a leftover only once the attempt has ended', async () => {
  const { journal, write, expectStored } = await openJournal();
  await journal.attempt(async (attempt) => expectStored(await write(attempt)));
  await expectStored();
});

test('a segment that a commit drops stays while it is pinned', async () => {
  const { journal, commit, expectStored } = await openJournal();
  const first = await commit();
  await journal.pin('kept');
  const second = await commit();
  await expectStored(first, second);
  await journal.unpin('kept');
  await expectStored(second);
});

test('a segment that a commit drops stays while it is being read', async () => {
  const { journal, commit, expectStored } = await openJournal();
  const first = await commit();
  const second = await journal.holding([first], async () => {
    const segment = await commit();
    await expectStored(first, segment);
    return segment;
  });
  await expectStored(second);
});

test('an update that throws does not keep later ones from committing', async () => {
  const { journal, commit, expectStored } = await openJournal();
  await expect(journal.commit(() => JSON.parse('{'))).rejects.toThrow(SyntaxError);
  await expectStored(await commit());
});

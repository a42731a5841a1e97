import { expect, test } from 'vitest';
import { sinkOf, usePieces } from '../pieces.ts';
import { sinkContract } from '../sink-contract.ts';

const pieceOf = usePieces();

function output(terminal = false) {
  const writes = [];
  const print = async (text) => void writes.push(Buffer.from(text).toString());
  return { writes, context: { print, terminal } };
}

sinkContract(
  'console',
  () => {
    let [text, broken] = ['', false];
    const print = async (bytes) => {
      if (broken) throw new Error('EAGAIN');
      text += Buffer.from(bytes);
    };
    return {
      spec: { console: {} },
      context: { print },
      read: () =>
        text
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line).n),
      async interrupt() {
        broken = true;
        return () => (broken = false);
      },
    };
  },
  { keepsMarker: false },
);

test('large pieces of two sinks come out in order, in whole lines and small writes', async () => {
  const { writes, context } = output();
  const pieces = [
    await pieceOf("SELECT range AS n, 'é' AS s FROM range(150000)"),
    await pieceOf("SELECT range AS n, 'é' AS s FROM range(150000, 200000)"),
  ];
  const sinks = [await sinkOf({ console: {} }, context), await sinkOf({ console: {} }, context)];
  await Promise.all(sinks.map((sink, i) => sink.deliver(pieces[i])));

  const expected = Array.from({ length: 200_000 }, (_, n) => `{"n":${n},"s":"é"}\n`).join('');
  expect(writes.join('') === expected).toBe(true);
  expect(writes.every((text) => text.endsWith('\n') && text.length < 300_000)).toBe(true);
});

test('CSV has one header, and a repeated piece is printed once', async () => {
  const { writes, context } = output();
  const sink = await sinkOf({ console: {}, format: 'csv' }, context);
  for (const n of [1, 1, 2]) await sink.deliver(await pieceOf(`SELECT ${n} AS n, 'a,b' AS s`, n));
  expect(writes.join('')).toBe('n,s\n1,"a,b"\n2,"a,b"\n');
});

test('text is written as it is', async () => {
  const { writes, context } = output();
  const sink = await sinkOf({ console: {}, format: 'text' }, context);
  await sink.deliver(await pieceOf(`SELECT unnest(['a,"b"', '', NULL, '#c']) AS value`));
  expect(writes.join('')).toBe('a,"b"\n\n\n#c\n');
});

test('a terminal gets an aligned table with control characters escaped', async () => {
  const { writes, context } = output(true);
  const sink = await sinkOf({ console: {} }, context);
  await sink.deliver(
    await pieceOf("FROM (VALUES (chr(27) || '[2J' || chr(10), 1), ('東京', NULL)) t(city, n)"),
  );
  expect(writes.join('').split('\n')).toEqual([
    'out: batch 1, 2 rows',
    '┌─────────────┬──────┐',
    '│ city        │    n │',
    '├─────────────┼──────┤',
    '│ \\u001b[2J\\n │    1 │',
    '│ 東京        │ NULL │',
    '└─────────────┴──────┘',
    '',
  ]);
});

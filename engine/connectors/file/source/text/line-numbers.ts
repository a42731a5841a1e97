// Gives records their line numbers. To count the lines before a split means reading all of the file
// before it, so that is done only when a number is needed, and goes on from where the last count ended.
import type { Origin } from '../../../formats/json-decoder/block.ts';
import { countOf } from '../../../formats/splitters.ts';
import { type FileSplit, withSplitFile } from '../split.ts';
import { Contents } from './content.ts';
import { WINDOW_BYTES } from './records.ts';
import type { OpenSplit } from './split.ts';

export interface SplitLines {
  /** The number of the split's first line. */
  first(): Promise<number>;
  /** How many line ends the split has. It is complete before a later split needs its number. */
  count: number;
}

export class LineNumbers {
  readonly #folder: string;
  /** Counting goes over bytes that reading has passed, so it needs its own stream. */
  readonly #contents: Contents;
  #counted: { split: FileSplit; first: number; lines: SplitLines } | undefined;

  constructor(folder: string, encoding: string | undefined) {
    this.#folder = folder;
    this.#contents = new Contents(encoding);
  }

  of({ split, content, layout, start }: OpenSplit): SplitLines {
    const { newline, bodyStart } = layout;
    let first = start <= bodyStart ? 1 + countOf(newline, content.head.subarray(0, start)) : 0;
    const lines: SplitLines = {
      count: 0,
      first: async () => {
        first ||= await this.#lineAt(split, start, newline);
        this.#counted = { split, first, lines };
        return first;
      },
    };
    return lines;
  }

  #lineAt(split: FileSplit, offset: number, newline: number): Promise<number> {
    return withSplitFile(split, this.#folder, async (file) => {
      const content = await this.#contents.of(file, split.size);
      const counted = this.#counted;
      const isEarlier =
        counted?.split.name === split.name &&
        counted.split.end <= offset &&
        file.fingerprint(counted.split.size) === counted.split.fingerprint;
      let line = isEarlier ? counted.first + counted.lines.count : 1;
      for (let at = isEarlier ? counted.split.end : 0; at < offset; at += WINDOW_BYTES)
        line += countOf(newline, await content.read(at, Math.min(at + WINDOW_BYTES, offset)));
      return line;
    });
  }
}

/** For records whose ids are their lines within the split. */
export function recordsOrigin(name: string, lines: SplitLines): Origin {
  return { positionOf: async (line) => `${name}, line ${(await lines.first()) + line}` };
}

/** For runs of lines, which the decoder counts. Each has the id 0. */
export function runsOrigin(name: string, lines: SplitLines): Origin {
  const { positionOf } = recordsOrigin(name, lines);
  return {
    positionOf: (line) => positionOf(lines.count + line),
    passed: (count) => void (lines.count += count),
  };
}

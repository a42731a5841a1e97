// Generates the JavaScript that reads values. Code with no calls in it, whose types and limits are
// literals, runs several times as fast as functions that take those as arguments.
//
// Only numbers are ever printed into the code. Names, vectors and functions are bound as constants,
// so nothing in a schema or in the input can become syntax.
//
// V8 leaves a branch that has never run out of its machine code. So each rarer spelling, such as a
// quoted number, gets a branch of its own, and costs nothing in a column that does not have it.
import { FAILED, type Input, NULL_WORD, type Read } from './syntax.ts';

/** Gives the name by which code can use a value. */
export type Bind = (value: unknown) => string;

/**
 * Statements that read the value at `at` into a vector's `index`, and leave `at` after it. On a
 * null, or a spelling that they do not read, they store nothing and `break unusual`. They can also use
 * `input`, its `bytes` and `view`, and the value's `start`.
 */
export type Code = (bind: Bind) => string;

export interface ValueReader {
  readonly usual: Code;
  /** Takes any value but null that `usual` gave up on. */
  readonly unusual: Read;
}

const IS_NULL = `view.getInt32(start, true) === ${NULL_WORD}`;

export const noneUsual: Code = () => 'break unusual;';

/** Code that leaves the value to a function, which may return `UNUSUAL`. */
export function calling(read: Read): Code {
  return (bind) => `
    if (${IS_NULL}) break unusual;
    at = ${bind(read)}(input, start, index);
    if (at === ${FAILED}) return at;
    if (at < 0) break unusual;`;
}

/** Code that gives up if the expression is true. */
export function unless(condition: Code, code: Code): Code {
  return (bind) => `if (${condition(bind)}) break unusual; ${code(bind)}`;
}

/** Code that tries the second if the first gives up. */
export function either(first: Code, second: Code): Code {
  return (bind) => `
    either: {
      first: { ${first(bind).replaceAll('break unusual', 'break first')} break either; }
      at = start;
      ${second(bind)}
    }`;
}

/** Statements that read any value at `at`, or return `FAILED`. */
export function valueCode({ usual, unusual }: ValueReader, bind: Bind): string {
  return `value: {
    const start = at;
    unusual: { ${usual(bind)} break value; }
    if (${IS_NULL}) at = start + 4;
    else if ((at = ${bind(unusual)}(input, start, index)) < 0) return at;
  }`;
}

/** The last two arguments are for an object's members: the object's number, and where it starts. */
export type Compiled = (
  input: Input,
  at: number,
  index: number,
  object?: number,
  opening?: number,
) => number;

type Factory = (constants: readonly unknown[]) => Compiled;

/** By their source. Columns of one type share a function, which V8 then optimizes once. */
const valueFactories = new Map<string, Factory>();

export function compileValue(reader: ValueReader): Read {
  return compile((bind) => valueCode(reader, bind), valueFactories);
}

/** A function that runs the statements, and returns `at`. */
export function compile(statements: Code, factories?: Map<string, Factory>): Compiled {
  const constants: unknown[] = [];
  const body = statements((value) => `k${constants.push(value) - 1}`);
  const source = `'use strict';
    ${constants.map((_, index) => `const k${index} = constants[${index}];`).join(' ')}
    return function generated(input, at, index, object, opening) {
      const { bytes, view } = input;
      ${body}
      return at;
    };`;
  const factory: Factory =
    factories?.get(source) ?? new Function(`return (constants) => { ${source} }`)();
  factories?.set(source, factory);
  return factory(constants);
}

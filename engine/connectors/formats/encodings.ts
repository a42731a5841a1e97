// Character encodings. In all of these but UTF-16, an ASCII byte always stands for that character,
// so input can be split into records before it is decoded.
import { isUtf8 } from 'node:buffer';
import { StringDecoder } from 'node:string_decoder';
import { TextDecoder } from 'node:util';
import { invalidSpec } from '../../errors.ts';
import { BadRecord } from './decoding.ts';

const SUPPORTED = /^(utf-8|utf-16[lb]e|windows-\d+|iso-8859-.*|koi8-.|macintosh|ibm866)$/;

/** The standard name for one of an encoding's labels. */
export function encodingNamed(label: string): string {
  for (const spelling of [label, label.replace(/[-_ ]/g, ''), label.replaceAll('_', '-')]) {
    try {
      const { encoding } = new TextDecoder(spelling);
      if (SUPPORTED.test(encoding)) return encoding;
    } catch {
      // Another spelling may be known.
    }
  }
  throw invalidSpec(
    `encoding: "${label}" cannot be read. Use utf-8, utf-16le, utf-16be, or an encoding of one byte a character, such as windows-1252 or iso-8859-2`,
  );
}

export function isUtf16(label: string | undefined): boolean {
  return label !== undefined && encodingNamed(label).startsWith('utf-16');
}

export function byteOrderMarkBytes(head: Buffer): number {
  return head[0] === 0xef && head[1] === 0xbb && head[2] === 0xbf ? 3 : 0;
}

/** The encoding of a file's records. UTF-16 is transcoded to UTF-8 before it is split into records. */
export function encodingOf(head: Buffer, label = 'utf-8'): string {
  return isUtf16(label) || byteOrderMarkBytes(head) > 0 ? 'utf-8' : encodingNamed(label);
}

export function undecodable(encoding: string): string {
  return `not valid ${encoding.toUpperCase()}; if the input has another encoding, set encoding`;
}

/** Detects UTF-16, which would otherwise decode without error, with a NUL after each letter. */
export function startsAsUtf16(head: Buffer): boolean {
  return /^(fffe|feff|((?!00)..00){2}|(00(?!00)..){2})/.test(head.toString('hex', 0, 4));
}

const decoders = new Map<string, TextDecoder>();

/** Undefined when the bytes are not text in that encoding. */
export function textOf(bytes: Buffer, encoding: string): string | undefined {
  if (encoding === 'utf-8') return isUtf8(bytes) ? bytes.toString() : undefined;
  const decoder =
    decoders.get(encoding) ?? new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  decoders.set(encoding, decoder);
  try {
    // Without `stream`, some versions of Node take Windows-1252 for Latin-1, and lose the euro sign.
    return decoder.decode(bytes, { stream: true });
  } catch {
    return undefined;
  }
}

export function decodeText(bytes: Buffer, encoding: string): string {
  const text = textOf(bytes, encoding);
  if (text === undefined) throw new BadRecord(undecodable(encoding));
  return text;
}

/** Undefined if the bytes do not decode. UTF-8 passes unchecked, as its reader checks it. */
export function toUtf8(bytes: Buffer, encoding: string): Buffer | undefined {
  if (encoding === 'utf-8') return bytes;
  const text = textOf(bytes, encoding);
  return text === undefined ? undefined : Buffer.from(text);
}

/** Stands for half a surrogate pair. Not being UTF-8, it makes its record a bad one. */
const LONE_SURROGATE = Buffer.of(0xed, 0xa0, 0x80);

/** Turns UTF-16 into UTF-8, a piece at a time. A byte order mark at the `start` tells the order. */
export function utf16Transcoder(start: Buffer, label: string): (piece: Buffer) => Buffer {
  const mark = start.toString('hex', 0, 2);
  const bigEndian = mark === 'feff' || (mark !== 'fffe' && encodingNamed(label) === 'utf-16be');
  const decoder = new StringDecoder('utf16le');
  let oddByte = Buffer.of();
  return (piece) => {
    const bytes = Buffer.concat([oddByte, piece]);
    const units = bytes.subarray(0, bytes.length - (bytes.length % 2));
    oddByte = bytes.subarray(units.length);
    const parts = decoder.write(bigEndian ? units.swap16() : units).split(/\p{Surrogate}/u);
    return Buffer.concat(parts.flatMap((part) => [LONE_SURROGATE, Buffer.from(part)]).slice(1));
  };
}

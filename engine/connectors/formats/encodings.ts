// From bytes to text. In every encoding here but UTF-16, an ASCII byte is always that character, so
// records can be told apart before they are decoded.
import { isAscii, isUtf8 } from 'node:buffer';
import { TextDecoder } from 'node:util';
import { invalidSpec } from '../../errors.ts';
import { BadRecord } from './decoding.ts';

/** UTF-8 for each record that is valid as such, and Windows-1252 for the others. */
export const UNDECIDED = 'undecided';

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

/** Which UTF-16 the bytes start as, if any. */
export function utf16Of(head: Buffer, label: string | undefined): string | undefined {
  const [a, b, c, d] = head;
  if (a === 0xff && b === 0xfe) return 'utf-16le';
  if (a === 0xfe && b === 0xff) return 'utf-16be';
  if (label) return /^utf-16.*/.exec(encodingNamed(label))?.[0];
  if (a && b === 0 && c && d === 0) return 'utf-16le';
  if (a === 0 && b && c === 0 && d) return 'utf-16be';
  return undefined;
}

export function byteOrderMarkBytes(head: Buffer): number {
  return head[0] === 0xef && head[1] === 0xbb && head[2] === 0xbf ? 3 : 0;
}

/** The encoding of input that starts so, once any UTF-16 has been made UTF-8. */
export function encodingOf(head: Buffer, label: string | undefined): string {
  if (byteOrderMarkBytes(head) > 0) return 'utf-8';
  if (label) return encodingNamed(label).replace(/^utf-16.*/, 'utf-8');
  if (isAscii(head)) return UNDECIDED;
  if (isUtf8(head)) return 'utf-8';
  const text = head.toString();
  const broken = text.match(/\ufffd/g)?.length ?? 0;
  const sound = text.match(/[\x80-\ufffc]/g)?.length ?? 0;
  return sound >= broken ? 'utf-8' : UNDECIDED;
}

export function decodeText(bytes: Buffer, encoding: string): string {
  if (encoding !== 'utf-8' && encoding !== UNDECIDED) return decodeSingleBytes(bytes, encoding);
  const text = bytes.toString();
  if (!text.includes('\ufffd') || isUtf8(bytes)) return text;
  if (encoding === UNDECIDED) return decodeSingleBytes(bytes, 'windows-1252');
  throw new BadRecord('not valid UTF-8; if the input has another encoding, set encoding');
}

const decoders = new Map<string, TextDecoder>();

function decodeSingleBytes(bytes: Buffer, encoding: string): string {
  const decoder = decoders.get(encoding) ?? new TextDecoder(encoding);
  decoders.set(encoding, decoder);
  // Without `stream`, some versions of Node take Windows-1252 for Latin-1, and lose the euro sign.
  return decoder.decode(bytes, { stream: true });
}

/** The bytes as DuckDB should see them. What is undecided stays, for it to refuse if need be. */
export function toUtf8(bytes: Buffer, encoding: string): Buffer {
  if (encoding === 'utf-8' || encoding === UNDECIDED) return bytes;
  return Buffer.from(decodeSingleBytes(bytes, encoding));
}

// Values that came as text, each in a JSON string: the fields of CSV and of Redis entries, and the
// names of partition folders. A list, a struct or a map is JSON inside that text.
import { BadRecord, type DecodingSpec, nullValueHint } from '../decoding.ts';
import { syntaxErrorIn, unquote } from '../json.ts';
import { holdsText, typeOf } from '../shapes.ts';
import { noneUsual } from './code.ts';
import type { ValueEncoding } from './value-readers.ts';

export function textFields(spec: Pick<DecodingSpec, 'format' | 'csv'>): ValueEncoding {
  return {
    usual: ({ target }, plain) => (typeOf(target.shape) === 'JSON' ? noneUsual : plain),
    toPlain(json, { target: { name, shape, metadata } }) {
      const text = unquote(json);
      if (text.trim() === '' && !holdsText(shape)) return 'null';
      if (shape.kind === 'scalar' && shape.type !== 'JSON') return json;
      const error = syntaxErrorIn(text);
      if (error === undefined) return text.trim();
      const hint = metadata ? '' : nullValueHint(spec, text);
      throw new BadRecord(`${name}: not valid JSON: ${error}${hint}`);
    },
  };
}

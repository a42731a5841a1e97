// Records that a client library hands over one by one, such as the entries of a stream.
import type { ReadCounts, ReadTarget } from '../source.ts';
import type { CarefulPath } from './careful-path.ts';
import { Decoder } from './decoder.ts';
import { BadRecord, type Decoding, MAX_RECORD_BYTES, type Metadata } from './decoding.ts';
import { decodeText, encodingNamed } from './encodings.ts';
import { type Layout, layoutOf } from './layout.ts';
import { indexOfName } from './names.ts';
import { asJsonLine } from './splitters.ts';
import { Spool } from './spool.ts';

export interface Message {
  readonly position: string;
  /** A record in the source's format, or names and values by turns, which are its columns. */
  readonly body: Buffer | readonly Buffer[];
  readonly metadata?: Metadata;
  /** Set when it is already known to be a bad record. */
  readonly error?: string;
}

export class MessageDecoder {
  /** Whether any column wants it. */
  readonly needsMetadata: boolean;
  readonly #decoder: Decoder;
  readonly #layout: Layout;

  constructor(decoding: Decoding) {
    const { csv, encoding = 'utf-8' } = decoding.spec;
    const headless = { ...decoding, spec: { ...decoding.spec, csv: { ...csv, header: false } } };
    this.needsMetadata = decoding.fields.length < decoding.targets.length;
    this.#decoder = new Decoder(decoding);
    this.#layout = { ...layoutOf(Buffer.of(), true, headless), encoding: encodingNamed(encoding) };
  }

  /** A few megabytes at a time are best. */
  async decode(messages: readonly Message[], into: ReadTarget): Promise<ReadCounts> {
    const rows = await this.#insertFast(messages, into);
    if (rows !== undefined) return { rows, badRecords: 0, passedOver: messages.length - rows };

    const careful = this.#decoder.carefulPath(into);
    for (const message of messages) {
      const { body } = message;
      if (Buffer.isBuffer(body)) this.#decoder.addRecord(careful, body, this.#layout, message);
      else this.#addFields(careful, message, body);
      if (careful.full) await careful.flush();
    }
    await careful.flush();
    const passedOver = messages.length - careful.rows - careful.badRecords;
    return { rows: careful.rows, badRecords: careful.badRecords, passedOver };
  }

  async #insertFast(messages: readonly Message[], into: ReadTarget): Promise<number | undefined> {
    const layout = this.#layout;
    if (this.needsMetadata || layout.kind !== 'jsonLines' || layout.encoding !== 'utf-8') {
      return undefined;
    }
    const records = messages.map(({ body }) => body).filter((body) => Buffer.isBuffer(body));
    if (records.length === 0 || records.length < messages.length) return undefined;
    const spool = new Spool(into.connection.database);
    try {
      await spool.write(Buffer.concat(records.map(asJsonLine)));
      const file = { ...spool.finish(), hasHeader: false };
      return await this.#decoder.insertFast(file, layout, {}, into);
    } finally {
      spool.remove();
    }
  }

  #addFields(careful: CarefulPath, message: Message, body: readonly Buffer[]): void {
    const { position, metadata, error } = message;
    if (body.reduce((bytes, part) => bytes + part.length, 0) > MAX_RECORD_BYTES) {
      careful.rejectOversized(position, Buffer.concat(body, 1024));
      return;
    }
    const names = body.filter((_, index) => index % 2 === 0).map(String);
    const shown = names.map(
      (name, index) => `${JSON.stringify(name)}:${JSON.stringify(String(body[index * 2 + 1]))}`,
    );
    careful.add({ position, metadata, text: `{${shown.join()}}` }, () => {
      if (error) throw new BadRecord(error);
      const texts = this.#decoder.decoding.fields.map(({ name }) => {
        const value = body[indexOfName(names, name) * 2 + 1];
        return value && decodeText(value, this.#layout.encoding);
      });
      return this.#decoder.values.fromTexts(texts);
    });
  }
}

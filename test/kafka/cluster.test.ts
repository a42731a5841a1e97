// Two brokers, with listeners that want TLS, a client's certificate or a password.
import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { secret, sinkOf, usePieces } from '../engine/connectors/pieces.ts';
import { deliverPatiently, range } from '../engine/connectors/sink-contract.ts';
import { Run } from '../engine/connectors/source-harness.ts';
import { makeCertificates } from '../support/redis-tls.ts';
import { useKafka } from './broker.ts';

const pieceOf = usePieces();
const pem = {};
beforeAll(async () => {
  const { remove, ...files } = await makeCertificates();
  for (const [name, path] of Object.entries(files)) pem[name] = readFileSync(path, 'utf8');
  await remove();
});

const oneLine = (text) => text.replaceAll('\n', '\\n');
const login = (module, more = '') => `org.apache.kafka.common.security.${module} required ${more};`;

const kafka = useKafka({
  brokers: 2,
  listeners: { MUTUAL: 'SSL', LOGIN: 'SASL_SSL' },
  configure: async () => ({
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.key': oneLine(createPrivateKey(pem.key).export({ type: 'pkcs8', format: 'pem' })),
    'ssl.keystore.certificate.chain': oneLine(pem.cert),
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.certificates': oneLine(pem.ca),
    'listener.name.mutual.ssl.client.auth': 'required',
    'listener.name.login.sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
    'listener.name.login.plain.sasl.jaas.config': login(
      'plain.PlainLoginModule',
      'user_app="hunter2"',
    ),
    'listener.name.login.scram-sha-256.sasl.jaas.config': login('scram.ScramLoginModule'),
    'listener.name.login.scram-sha-512.sasl.jaas.config': login('scram.ScramLoginModule'),
  }),
});

const numbers = async (topic) =>
  (await kafka.consume(topic)).map(({ value }) => JSON.parse(value).n).sort((a, b) => a - b);
const readSecret = async ({ secretKeyRef }) => pem[secretKeyRef.key];

test("TLS works with a client's certificate from a Secret", async () => {
  const topic = await kafka.create();
  const tls = { caFrom: secret('ca'), certFrom: secret('cert'), keyFrom: secret('key') };
  const sink = await sinkOf(
    { kafka: { brokers: kafka.brokers('MUTUAL'), topic, tls } },
    { readSecret },
  );
  await deliverPatiently(sink, await pieceOf('SELECT 1 AS n'));
  expect(await numbers(topic)).toEqual([1]);
});

test.each([
  ['an unknown authority', () => ({}), /TLS handshake: .*certificate/],
  ["no client's certificate", () => ({ ca: pem.ca }), /tls/],
  ['no TLS', () => undefined, /requires TLS/],
  ["a file's name", () => ({ ca: 'ca.pem' }), /PEM text/],
])('with %s, the error says so', async (_, tls, message) => {
  const sink = await sinkOf({
    kafka: { brokers: kafka.brokers('MUTUAL'), topic: 't', tls: tls() },
  });
  await expect(sink.marker('one')).rejects.toThrow(message);
});

test.each(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'])(
  'with %s, delivery resumes when the Secret gets the right password, which no error shows',
  async (mechanism) => {
    let password = 'stale-password';
    if (mechanism !== 'PLAIN')
      await kafka.java('setPassword', { mechanism, user: 'app', password: 'hunter2' });
    const topic = await kafka.create();
    const sasl = { mechanism, username: 'app', passwordFrom: secret('password') };
    const sink = await sinkOf(
      { kafka: { brokers: kafka.brokers('LOGIN'), topic, tls: { ca: pem.ca }, sasl } },
      { readSecret: async () => password },
    );
    const piece = await pieceOf('SELECT 1 AS n');
    const error = await sink.deliver(piece).catch((thrown) => thrown);
    expect(error).toMatchObject({
      kind: 'waiting',
      message: expect.stringContaining('kafka.sasl'),
    });
    expect(error.message).not.toContain(password);

    password = 'hunter2\n';
    await deliverPatiently(sink, piece);
    expect(await numbers(topic)).toEqual([1]);
  },
);

test('a source reads from both brokers, by TLS and with a password', async () => {
  const topic = await kafka.create({ partitions: 4 });
  await kafka.produce(
    topic,
    range(0, 8).map((n) => ({ partition: n % 4, value: `{"n":${n}}` })),
  );
  const sasl = { mechanism: 'PLAIN', username: 'app', password: 'hunter2' };
  const settings = {
    brokers: kafka.brokers('LOGIN').slice(1),
    topics: [topic],
    tls: { ca: pem.ca },
    sasl,
  };
  const { rows } = await (await Run.start({ kafka: settings, schema: 'n INTEGER' })).drain();
  expect(rows.map(({ n }) => n)).toEqual([0, 4, 1, 5, 2, 6, 3, 7]);
});

test('when a broker dies, the other takes over with nothing lost or repeated', async () => {
  const topic = await kafka.create({ partitions: 4 });
  const sink = await sinkOf({ kafka: { brokers: kafka.brokers().reverse(), topic, keyBy: ['n'] } });
  for (const number of range(1, 5)) {
    const piece = await pieceOf(`SELECT ${1000 * (number - 1)} + range n FROM range(1000)`, number);
    await Promise.all([deliverPatiently(sink, piece), number === 2 && kafka.nodes[1].kill()]);
  }
  expect(await numbers(topic)).toEqual(range(0, 4000));
});

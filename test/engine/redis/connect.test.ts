import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectRedis } from '../../../engine/redis/connect.ts';
import { awaitDurability } from '../../../engine/redis/durability.ts';
import { startProxy } from '../../support/proxy.ts';
import { makeCertificates } from '../../support/redis-tls.ts';
import { freePort, startRedis } from '../../support/redis.ts';

let server;
beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server.stop());

function connect(url, role) {
  const redis = connectRedis(url, role);
  onTestFinished(() => redis.close());
  return redis;
}

async function proxied(options) {
  const proxy = await startProxy(server.port, options);
  onTestFinished(() => proxy.stop());
  return proxy;
}

const ping = (redis) => redis.run('key', (client) => client.ping());
const outage = { kind: 'transient', reason: 'StoreUnavailable' };
const refusal = (text) => ({
  kind: 'permanent',
  reason: 'StoreRefused',
  message: expect.stringContaining(text),
});

test('a server that is down is an outage, named after its role', async () => {
  const down = await startRedis({ password: 'hunter2' });
  onTestFinished(() => down.stop());
  const redis = connect(down.url, 'Sink');
  await down.kill();
  const error = await ping(redis).catch((caught) => caught);
  expect(error).toMatchObject({ kind: 'transient', reason: 'SinkUnavailable' });
  expect(error.message).toContain(`127.0.0.1:${down.port}`);
  expect(inspect(error)).not.toContain('hunter2');
  await down.restart();
  expect(await ping(redis)).toBe('PONG');
});

test('a write whose reply is lost fails, and is not sent again', async () => {
  const proxy = await proxied();
  const redis = connect(proxy.url);
  void proxy.cutAfter('incr');
  await expect(redis.run('n', (client) => client.incr('n'))).rejects.toMatchObject(outage);
  expect(await redis.run('n', (client) => client.get('n'))).toBe('1');
});

test('one timeout is enough to replace all sockets that fell silent', async () => {
  const proxy = await proxied();
  const redis = connect(`${proxy.url}?timeoutMs=1000`);
  const duplicate = redis.duplicate();
  onTestFinished(() => duplicate.close());
  await expect.poll(() => Promise.all([redis, duplicate].map(ping))).toEqual(['PONG', 'PONG']);
  proxy.blackHole();
  await expect(ping(redis)).rejects.toMatchObject(outage);
  proxy.heal();
  expect(await Promise.all([redis, duplicate].map(ping))).toEqual(['PONG', 'PONG']);
});

test('a slow network is no outage', async () => {
  const proxy = await proxied();
  proxy.delay(50);
  expect(await ping(connect(proxy.url))).toBe('PONG');
});

test('closing fails the calls under way, and later ones', async () => {
  const redis = connect(server.url);
  const blocked = redis.run('list', (client) => client.blpop('list', 0)).catch((error) => error);
  await expect.poll(() => server.client.info('clients')).toContain('blocked_clients:1');
  redis.close();
  expect(await blocked).toMatchObject(outage);
  await expect(ping(redis)).rejects.toMatchObject(outage);
});

test('writes that are answered together share one wait for the disk', async () => {
  const proxy = await proxied({ record: true });
  await connect(proxy.url).run('key', async (client) => {
    await Promise.all(['a', 'b', 'c'].map((key) => client.set(key, 'x')));
    await Promise.all([1, 2, 3].map(() => awaitDurability(client, 'fsync', 3000)));
    await client.set('d', 'x');
    await awaitDurability(client, 'fsync', 3000);
  });
  const commands = proxy.takeRequests().match(/set|waitaof/g);
  expect(commands).toEqual(['set', 'set', 'set', 'waitaof', 'set', 'waitaof']);
});

test('a write that queued behind a wait gets a wait of its own', async () => {
  const proxy = await proxied({ record: true });
  await connect(proxy.url).run('key', async (client) => {
    const write = (key) => client.set(key, 'x').then(() => awaitDurability(client, 'fsync', 3000));
    const held = proxy.hold('waitaof');
    const first = write('a');
    const release = await held;
    const second = write('b');
    release();
    await Promise.all([first, second]);
  });
  expect(proxy.takeRequests().match(/set|waitaof/g)).toEqual(['set', 'waitaof', 'set', 'waitaof']);
});

test("the caller's own mistake is not passed off as an outage", async () => {
  const run = connect(server.url).run('key', async () => JSON.parse('{'));
  await expect(run).rejects.toThrow(SyntaxError);
});

test('a database that does not exist is refused, and database 0 is not used instead', async () => {
  await expect(ping(connect(`${server.url}/99`))).rejects.toMatchObject(refusal('database number'));
});

test("a Cluster's URL for a single server is refused, naming the right form", async () => {
  const redis = connect(server.url.replace('redis:', 'redis+cluster:'));
  await expect(ping(redis)).rejects.toMatchObject(refusal('It is not a Cluster'));
});

test('a wrong or missing password is refused, and never shown', async () => {
  const guarded = await startRedis({ password: 'right' });
  onTestFinished(() => guarded.stop());
  for (const credentials of ['', ':hunter2@', 'nobody:hunter2@']) {
    const redis = connect(`redis://${credentials}127.0.0.1:${guarded.port}`);
    const error = await ping(redis).catch((caught) => caught);
    expect(error).toMatchObject(refusal('user and password'));
    expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
  }
});

test('a server that echoes the arguments of AUTH does not get the password into an error', async () => {
  const odd = await startRedis({ config: { 'rename-command': 'AUTH ""' } });
  onTestFinished(() => odd.stop());
  const call = ping(connect(`redis://:hunter2@127.0.0.1:${odd.port}`));
  await expect(call).rejects.toThrow("unknown command 'auth'");
  await expect(call).rejects.not.toThrow('hunter2');
});

describe('through Sentinels', () => {
  let sentinel;
  beforeAll(async () => {
    const config = { 'sentinel monitor': `main 127.0.0.1 ${server.port} 1` };
    sentinel = await startRedis({ server: 'sentinel', password: 'right', config });
  });
  afterAll(() => sentinel.stop());
  const through = (rest) => connect(`redis+sentinel://127.0.0.1:${sentinel.port}/${rest}`);

  test('a silent Sentinel is passed over', async () => {
    const silent = await proxied();
    silent.blackHole();
    const hosts = `127.0.0.1:${silent.port},127.0.0.1:${sentinel.port}`;
    const redis = connect(`redis+sentinel://${hosts}/main?sentinelPassword=right&timeoutMs=500`);
    await expect.poll(() => ping(redis)).toBe('PONG');
  });

  test('a wrong password or an unknown primary is named as the cause', async () => {
    await expect(ping(through('main?sentinelPassword=hunter2'))).rejects.toThrow('WRONGPASS');
    await expect(ping(through('main'))).rejects.toThrow('NOAUTH');
    await expect(ping(through('other?sentinelPassword=right'))).rejects.toThrow(
      'primary named other',
    );
  });
});

describe('with TLS', () => {
  let files, secure, url, config;
  beforeAll(async () => {
    files = await makeCertificates();
    config = async () => ({
      'tls-port': await freePort(),
      'tls-ca-cert-file': files.ca,
      'tls-cert-file': files.cert,
      'tls-key-file': files.key,
    });
    secure = await startRedis({ config });
    url = `rediss://127.0.0.1:${(await secure.client.config('GET', 'tls-port'))[1]}`;
  });
  afterAll(() => Promise.all([secure.stop(), files.remove()]));
  const identity = () => `cert=${files.cert}&key=${files.key}`;

  test('a private authority and a client certificate are accepted', async () => {
    expect(await ping(connect(`${url}?ca=${files.ca}&${identity()}`))).toBe('PONG');
    const named = `${url}?ca=${files.ca}&${identity()}&servername=redis.test`;
    expect(await ping(connect(named))).toBe('PONG');
  });

  test('an unknown authority, another name or a file that is no key is refused', async () => {
    for (const options of [
      identity(),
      `ca=${files.ca}&${identity()}&servername=other.test`,
      `ca=${files.ca}&cert=${files.cert}&key=${files.ca}`,
    ]) {
      await expect(ping(connect(`${url}?${options}`))).rejects.toMatchObject(refusal('TLS'));
    }
  });

  test('a file that is missing is named', async () => {
    await expect(ping(connect(`${url}?ca=${files.ca}.absent`))).rejects.toThrow('ca.pem.absent');
  });

  test('a Sentinel and its primary are both reached over it', async () => {
    let settings;
    const sentinel = await startRedis({
      server: 'sentinel',
      config: async () =>
        (settings = {
          ...(await config()),
          'tls-replication': 'yes',
          'sentinel monitor': `main 127.0.0.1 ${new URL(url).port} 1`,
        }),
    });
    onTestFinished(() => sentinel.stop());
    const place = `rediss+sentinel://127.0.0.1:${settings['tls-port']}/main`;
    expect(await ping(connect(`${place}?ca=${files.ca}&${identity()}`))).toBe('PONG');
  });

  test('the nodes of a Cluster are reached over it', async () => {
    const cluster = { 'cluster-enabled': 'yes', 'tls-cluster': 'yes' };
    const node = await startRedis({
      config: async () => ({ ...(await config()), ...cluster, 'cluster-port': await freePort() }),
    });
    onTestFinished(() => node.stop());
    await node.client.cluster('ADDSLOTSRANGE', 0, 16383);
    const [, port] = await node.client.config('GET', 'tls-port');
    const place = `rediss+cluster://127.0.0.1:${port}`;
    expect(await ping(connect(`${place}?ca=${files.ca}&${identity()}`))).toBe('PONG');
  });
});

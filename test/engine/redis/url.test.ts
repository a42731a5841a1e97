import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRedisUrl } from '../../../engine/redis/url.ts';

test.each([
  ['redis://cache', { endpoints: [{ host: 'cache', port: 6379 }], database: 0, tls: false }],
  [' REDIS://cache:7000/3\r\n', { endpoints: [{ host: 'cache', port: 7000 }], database: 3 }],
  ['redis://[::1]:7000/', { endpoints: [{ host: '::1', port: 7000 }] }],
  ['redis://:p@s/s:w#d@cache', { username: undefined, password: 'p@s/s:w#d' }],
  ['rediss://me:a%3Fb@cache?ca=/a+b.pem', { password: 'a?b', options: { ca: '/a+b.pem' } }],
  [
    'redis+sentinel://a,b:5000/main/2?timeoutMs=900',
    {
      topology: 'sentinel',
      endpoints: [
        { host: 'a', port: 26379 },
        { host: 'b', port: 5000 },
      ],
      primaryName: 'main',
      database: 2,
      timeoutMs: 900,
    },
  ],
  ['rediss+cluster://u:p@a,b', { topology: 'cluster', tls: true, place: 'rediss+cluster://a,b' }],
])('%j is understood', (url, expected) => {
  expect(parseRedisUrl(url)).toMatchObject(expected);
});

test.each([
  ['http://:hunter2@cache', 'must start with redis://'],
  ['redis://:hunter2@', 'HOST or HOST:PORT'],
  ['redis://:hunter2@cache:70000', 'HOST or HOST:PORT'],
  ['redis://user:hunter2', 'HOST or HOST:PORT'],
  ['redis://:hunter2?x@cache', '%3F'],
  ['redis://:hunter2%@cache', '%25'],
  ['redis://:hunter2@a,b', 'several hosts'],
  ['redis://cache/hunter2', 'database number'],
  ['redis://cache?password=hunter2', 'not one of ca,'],
  ['redis://:hunter2@cache?ca=/ca.pem', 'must start with rediss'],
  ['redis://cache?sentinelPassword=hunter2', 'redis+sentinel://'],
  ['redis://:hunter2@cache?timeoutMs=5s', 'whole number'],
  ['redis+sentinel://:hunter2@a', "primary's name"],
  ['redis+cluster://:hunter2@a/1', 'only database 0'],
])('%j is refused without being quoted', (url, cause) => {
  expect(() => parseRedisUrl(url)).toThrow(cause);
  expect(() => parseRedisUrl(url)).not.toThrow('hunter2');
});

test('any escaped user and password come back whole, and stay out of the place', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1 });
  const property = fc.property(text, text, (username, password) => {
    const url = `redis://${encodeURIComponent(username)}:${encodeURIComponent(password)}@cache/1`;
    expect(parseRedisUrl(url)).toMatchObject({ username, password, place: 'redis://cache/1' });
  });
  fc.assert(property, { seed: 1 });
});

import { once } from 'node:events';
import { get } from 'node:http';
import { expect, test } from 'vitest';
import { at, TestQuery } from '../../support/query.ts';
import { clicksSpec, monitor, VIEWS } from './monitored.ts';

test('the page is told of the graph, and nothing of the SQL or the addresses', async () => {
  const query = new TestQuery(
    clicksSpec({
      steps: [
        { name: 'kept', sql: "SELECT * FROM Clicks WHERE page <> 'hush'" },
        { ...VIEWS, sql: VIEWS.sql.replace('clicks', 'KEPT') },
      ],
      sinks: [{ name: 'views', file: { path: 'hush' }, outputMode: 'update' }],
    }),
  );
  query.add('clicks', [{ page: 'a', ts: at(0) }]);
  const { observer, status } = await monitor();
  query.start({ observer });
  await expect
    .poll(async () => (await status()).driving?.graph)
    .toMatchObject([
      { role: 'source', name: 'clicks', detail: 'file', reads: [], rows: 1, heldRows: 0 },
      { role: 'step', name: 'kept', detail: 'stateless', reads: [0] },
      { role: 'step', name: 'views', reads: [1], heldRows: 1 },
      { role: 'sink', name: 'views', detail: 'file, update', reads: [2], rows: 1, heldRows: 0 },
    ]);
  expect(JSON.stringify(await status())).not.toContain('hush');
});

test('the page can only be read, under a policy that allows nothing from elsewhere', async () => {
  const { url } = await monitor();
  const { headers } = await fetch(url);
  expect(headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(headers.get('content-security-policy')).not.toMatch(/unsafe|\*|http/);
  for (const path of ['/', '/status.json', '/metrics'])
    expect((await fetch(url + path, { method: 'POST' })).status).toBe(404);
});

test("over loopback, the page is refused under another site's name, and metrics are not", async () => {
  const { url } = await monitor();
  const statusOf = async (path, host) => {
    const [response] = await once(get(url + path, { headers: { host } }), 'response');
    return response.resume().statusCode;
  };
  expect(await statusOf('/status.json', 'localhost:1')).toBe(200);
  expect(await statusOf('/status.json', 'localhost.example')).toBe(403);
  expect(await statusOf('/metrics', 'localhost.example')).toBe(200);
});

test('an executor whose store is down still answers', async () => {
  const { status } = await monitor({ findDriver: () => Promise.reject(new Error('down')) });
  expect(await status()).toEqual({ namespace: 'shop', query: 'page-views' });
});

test('a port in use is an error that names it', async () => {
  const { port } = await monitor();
  await expect(monitor({ port })).rejects.toThrow(`cannot listen on port ${port}`);
});

import { once } from 'node:events';
import type { Server } from 'node:http';
import express from 'express';
import type { Registry } from 'prom-client';

/** Serves the health routes and /metrics. `obstacle` says why the operator is not ready. */
export async function serve(
  port: number,
  registry: Registry,
  obstacle: () => string | undefined,
): Promise<Server> {
  const app = express().disable('x-powered-by');
  app.get('/healthz', (_, response) => response.type('text').send('ok'));
  app.get('/readyz', (_, response) => {
    const reason = obstacle();
    response
      .status(reason ? 503 : 200)
      .type('text')
      .send(reason ?? 'ok');
  });
  app.get('/metrics', async (_, response) => {
    response.type(registry.contentType).send(await registry.metrics());
  });
  const server = app.listen(port);
  await once(server, 'listening');
  return server;
}

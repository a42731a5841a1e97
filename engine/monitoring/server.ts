import { once } from 'node:events';
import express from 'express';
import { messageOf, WeirError } from '../errors.ts';
import { queryMetrics } from './metrics.ts';
import { allOf, type Observer } from './observer.ts';
import { Present } from './present.ts';

export interface MonitorOptions {
  readonly namespace: string;
  readonly query: string;
  /** Undefined listens on every address. */
  readonly host: string | undefined;
  readonly port: number;
  readonly isReady: () => boolean;
}

export interface Monitor {
  readonly observer: Observer;
  /** The one that was asked for, unless that was 0. */
  readonly port: number;
  close(): Promise<void>;
}

/** Serves the health routes and /metrics. */
export async function startMonitor({
  namespace,
  query,
  host,
  port,
  isReady,
}: MonitorOptions): Promise<Monitor> {
  const present = new Present();
  const metrics = queryMetrics({ namespace, query }, present);
  const observer = allOf([present, metrics.observer]);
  const app = express().disable('x-powered-by');
  app.get('/healthz', (_, response) => response.sendStatus(200));
  app.get('/readyz', (_, response) => response.sendStatus(isReady() ? 200 : 503));
  app.get('/metrics', async (_, response) =>
    response.type(metrics.contentType).send(await metrics.scrape()),
  );

  try {
    const server = app.listen({ host, port });
    await once(server, 'listening');
    const close = async (): Promise<void> => {
      server.close().closeAllConnections();
      await once(server, 'close');
    };
    const address = server.address();
    return { observer, port: typeof address === 'object' && address ? address.port : port, close };
  } catch (error) {
    throw new WeirError(
      'invalid',
      'PortUnavailable',
      `cannot listen on port ${port}: ${messageOf(error)}`,
    );
  }
}

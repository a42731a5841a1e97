// A TCP proxy on loopback that breaks in the ways a network does.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

export interface Proxy {
  readonly port: number;
  /** `redis://127.0.0.1:PORT` */
  readonly url: string;
  /** Closes every connection. New ones work. */
  drop(): void;
  /** Holds all traffic back by this long, each way. */
  delay(ms: number): void;
  /** Passes nothing, and closes nothing. Connections that it catches stay dead after `heal`. */
  blackHole(): void;
  /** Passes the next request that holds `text`, and closes its connection in place of the reply. */
  cutAfter(text: string): Promise<void>;
  /** Holds back the next request that holds `text`. Resolves then, with what lets it go. */
  hold(text: string): Promise<() => void>;
  /** Ends the delay, and lets new connections work. */
  heal(): void;
  /** What clients have sent since the last call, if the proxy was started with `record`. */
  takeRequests(): string;
  stop(): Promise<void>;
}

interface Link {
  readonly sockets: readonly Socket[];
  dead: boolean;
  onReply?: () => void;
}

interface Trap {
  readonly text: string;
  /** The request goes on once this has resolved. */
  spring(link: Link): Promise<void> | void;
}

export async function startProxy(targetPort: number, { record = false } = {}): Promise<Proxy> {
  const links = new Set<Link>();
  const traps = new Set<Trap>();
  let requests = '';
  let delayMs = 0;
  let swallowing = false;

  function close(link: Link) {
    for (const socket of link.sockets) socket.destroy();
    links.delete(link);
  }

  /** Chunks and the end go through one queue, so that no delay reorders them. */
  function relay(link: Link, from: Socket, pass: (chunk: Buffer) => unknown) {
    let queue = Promise.resolve();
    function enqueue(action: () => unknown) {
      const due = delayMs > 0 && new Promise((resolve) => setTimeout(resolve, delayMs));
      queue = queue.then(() => due).then(() => link.dead || action());
    }
    from.setNoDelay(true);
    from.on('error', () => {});
    from.on('data', (chunk) => enqueue(() => pass(chunk)));
    from.on('close', () => enqueue(() => close(link)));
  }

  const server = createServer((client) => {
    const target = connect(targetPort, '127.0.0.1');
    const link: Link = { sockets: [client, target], dead: swallowing };
    links.add(link);
    relay(link, client, async (chunk) => {
      if (record) requests += chunk.toString('latin1');
      const trap = [...traps].find(({ text }) => chunk.includes(text));
      traps.delete(trap);
      await trap?.spring(link);
      target.write(chunk);
    });
    relay(link, target, (chunk) => (link.onReply ? link.onReply() : client.write(chunk)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();

  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    drop: () => links.forEach(close),
    delay(ms) {
      delayMs = ms;
    },
    blackHole() {
      swallowing = true;
      for (const link of links) link.dead = true;
    },
    cutAfter: (text) =>
      new Promise((resolve) => {
        const spring = (link: Link) => {
          link.onReply = () => resolve(close(link));
        };
        traps.add({ text, spring });
      }),
    hold: (text) =>
      new Promise((resolve) => {
        traps.add({ text, spring: () => new Promise((release) => resolve(release)) });
      }),
    heal() {
      swallowing = false;
      delayMs = 0;
    },
    takeRequests() {
      const taken = requests;
      requests = '';
      return taken;
    },
    async stop() {
      links.forEach(close);
      await once(server.close(), 'close');
    },
  };
}

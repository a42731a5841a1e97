// A Postgres on this machine that pods can reach, since local-cluster has no image of one.
import { once } from 'node:events';
import { BlockList, connect, createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { pipeline } from 'node:stream';
import { startPostgres } from '../../support/postgres.ts';
import { list } from './kubectl.ts';

export async function startPostgresForPods() {
  const address = await addressInNodesNetwork();
  const postgres = await startPostgres();
  const relay = createServer((socket) =>
    pipeline(socket, connect(postgres.port, '127.0.0.1'), socket, () => {}),
  ).listen(0, address ?? '127.0.0.1');
  await once(relay, 'listening');
  const url = new URL(postgres.url);
  // Docker Desktop keeps its network in a virtual machine, and has a name for this one's loopback.
  url.host = `${address ?? 'host.docker.internal'}:${relay.address().port}`;
  return {
    /** For pods. */
    url: url.href,
    query: postgres.query,
    async stop() {
      relay.close();
      await postgres.stop();
    },
  };
}

/** This machine's address on the bridge of local-cluster, or of Docker. */
async function addressInNodesNetwork(): Promise<string | undefined> {
  const [{ status }] = await list('nodes');
  const node = status.addresses.find(({ type }) => type === 'InternalIP').address;
  const own = Object.values(networkInterfaces()).flat();
  return own.find(({ family, address, cidr }) => {
    if (family !== 'IPv4') return false;
    const subnet = new BlockList();
    subnet.addSubnet(address, Number(cidr.split('/')[1]));
    return subnet.check(node);
  })?.address;
}

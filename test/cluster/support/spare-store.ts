// A second checkpoint store, which a test may flush and stop without harming any other.
import { apply, createNamespace, kubectl } from './kubectl.ts';
import { SYSTEM } from './release.ts';

export async function startSpareStore() {
  const metadata = { name: 'spare', namespace: await createNamespace(SYSTEM) };
  const labels = { app: 'spare' };
  const container = {
    name: 'redis',
    image: 'redis:8',
    command: ['redis-server', '--protected-mode', 'no', '--appendonly', 'yes', '--dir', '/tmp'],
    securityContext: {
      runAsUser: 999,
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
  const url = `redis://spare.${SYSTEM}.svc:6379`;
  await apply(
    ...[
      { kind: 'Pod', metadata: { ...metadata, labels }, spec: { containers: [container] } },
      { kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 6379 }] } },
      { kind: 'Secret', metadata, stringData: { url } },
    ].map((object) => ({ apiVersion: 'v1', ...object })),
  );
  const urlFrom = { secretKeyRef: { name: 'spare', key: 'url' } };
  return {
    values: { name: 'spare', urlFrom, namespaces: ['*'] },
    flush: () => kubectl(`exec -n ${SYSTEM} spare -- redis-cli flushall`),
    stop: () => kubectl(`delete pod -n ${SYSTEM} spare`),
  };
}

// Runs the cluster tests on a cluster of their own: kind where Docker runs, else local-cluster.
// Arguments go to vitest.
import { execFileSync, spawnSync } from 'node:child_process';
import { createViteServer } from 'vitest/node';
import { withReleasedTree } from './support/released.js';

const LOCAL_CLUSTER = 'test/cluster/local-cluster';
const vitest = [
  'node_modules/vitest/vitest.mjs',
  ...['run', '--config', 'test/cluster/vitest.config.ts', ...process.argv.slice(2)],
];

const files = process.argv.slice(2).filter((word) => word.endsWith('.test.ts'));
const testsUpgrade = files.length === 0 || files.some((file) => file.endsWith('upgrade.test.ts'));

const local = (...words) => execFileSync(LOCAL_CLUSTER, words, { stdio: 'inherit' });
const build = (image, folder) =>
  local('build', image, folder, '--file', `${folder}/deploy/Dockerfile`, '--layers', '--quiet');

function onKind() {
  const env = { ...process.env, WEIR_TEST_CLUSTER: 'kind' };
  return spawnSync(process.execPath, vitest, { stdio: 'inherit', env });
}

/** Node 20 cannot import the TypeScript that finds or installs Postgres, so Vite loads it. */
async function installPostgres() {
  const vite = await createViteServer({
    configFile: false,
    server: { middlewareMode: true, ws: false, watch: null },
    optimizeDeps: { noDiscovery: true },
  });
  try {
    const { postgresProgram } = await vite.ssrLoadModule('/test/support/postgres.ts');
    await postgresProgram('initdb');
  } finally {
    await vite.close();
  }
}

// The tests run inside this cluster's network, from where nothing can be installed.
async function onLocalCluster() {
  await installPostgres();
  local('install');
  local('up');
  // Ctrl-C ends the tests, and must leave this process to take the cluster down.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {});
  try {
    build('weir:test', '.');
    if (testsUpgrade) await withReleasedTree((folder) => build('weir:released', folder));
    return spawnSync(LOCAL_CLUSTER, ['exec', process.execPath, ...vitest], { stdio: 'inherit' });
  } finally {
    local('down');
  }
}

const dockerRuns = spawnSync('docker', ['info'], { stdio: 'ignore' }).status === 0;
process.exitCode = (dockerRuns ? onKind() : await onLocalCluster()).status ?? 1;

// Certificates from a private authority, for servers that speak TLS.
import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from './programs.ts';

/** Paths of the authority's certificate, and of one that it signed for 127.0.0.1 and redis.test. */
export async function makeCertificates() {
  const program = await findProgram('openssl', {
    conda: 'openssl',
    apt: 'openssl',
    brew: 'openssl',
  });
  const folder = await mkdtemp(join(tmpdir(), 'weir-tls-'));
  const openssl = (line: string) => promisify(execFile)(program, line.split(' '), { cwd: folder });

  await writeFile(join(folder, 'names.cnf'), 'subjectAltName=IP:127.0.0.1,DNS:redis.test\n');
  for (const name of ['ca', 'own'])
    await openssl(`ecparam -name prime256v1 -genkey -out ${name}.key`);
  await openssl('req -x509 -key ca.key -subj /CN=authority -days 2 -out ca.pem');
  await openssl('req -new -key own.key -subj /CN=redis -out own.csr');
  await openssl(
    'x509 -req -in own.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 2 -extfile names.cnf -out own.pem',
  );
  return {
    ca: join(folder, 'ca.pem'),
    cert: join(folder, 'own.pem'),
    key: join(folder, 'own.key'),
    remove: () => rm(folder, { recursive: true }),
  };
}

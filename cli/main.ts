#!/usr/bin/env node
// Each command imports what it needs when it runs, so that none pays for another's start-up.
import { Command } from 'commander';

const program = new Command('weir').description('Streaming SQL, exactly once.');

program
  .command('operator')
  .description('Runs the Kubernetes operator. The Helm chart starts it.')
  .requiredOption('--config <file>', 'its configuration')
  .option('--port <port>', 'where /healthz, /readyz and /metrics are served', '8080')
  .action(async (options) => (await import('./operator.ts')).operator(options));

await program.parseAsync();

#!/usr/bin/env node
// Each command imports what it needs when it runs, so that none pays for another's start-up.
import { Command } from 'commander';

const program = new Command('weir').description('Streaming SQL, exactly once.');

await program.parseAsync();

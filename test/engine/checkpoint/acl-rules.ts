import { readFileSync } from 'node:fs';

const manual = readFileSync(new URL('../../../docs/redis.md', import.meta.url), 'utf8');

/** Taken from the manual, so that what it tells users to grant is what is tested. */
export const documentedRules = /^ACL SETUSER weir on >PASSWORD (.*)$/m.exec(manual)[1].split(' ');

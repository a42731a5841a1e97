import { explain } from '../engine/plan/explain.ts';
import { Preparer } from '../engine/runtime/preparer.ts';
import { loadManifest } from './manifest.ts';
import { localSurroundings, print } from './surroundings.ts';

export async function check(file: string): Promise<void> {
  const manifest = await loadManifest(file);
  const plan = await new Preparer(localSurroundings(manifest)).plan(manifest.query.spec, undefined);
  await print(`${explain(plan)}\n\n${manifest.query.metadata.name} is valid.\n`);
}

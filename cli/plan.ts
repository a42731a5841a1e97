import type { RestoreFrom } from '../crds/snapshot.ts';
import { readLastCommit } from '../engine/checkpoint/commit-log.ts';
import type { CommitRecord } from '../engine/checkpoint/commit-record.ts';
import { withStore } from '../engine/checkpoint/open.ts';
import { findRestore, locateSnapshot, pendingRestore } from '../engine/checkpoint/restore.ts';
import type { Checkpoint, CheckpointStore } from '../engine/checkpoint/store.ts';
import { at, invalidSpec, WeirError } from '../engine/errors.ts';
import { planChange } from '../engine/migration/change.ts';
import { describeChange } from '../engine/migration/describe.ts';
import { withMixedDefinitions } from '../engine/migration/mixed-definitions.ts';
import type { Plan } from '../engine/plan/plan.ts';
import { readPlan } from '../engine/runtime/stored-plan.ts';
import { planManifest } from './check.ts';
import { Kubectl } from './cluster/kubectl.ts';
import { findSnapshot } from './cluster/queries.ts';
import { LOCAL_FOLDER } from './flags.ts';
import {
  type LocationFlags,
  mayBeLocal,
  type OpenCheckpoint,
  withCheckpointIfAny,
} from './location.ts';
import { checkpointNameOf, loadManifest, type Manifest } from './manifest.ts';
import { print } from './output.ts';

export interface PlanFlags extends LocationFlags {
  readonly from?: string;
}

export async function plan(file: string, flags: PlanFlags): Promise<void> {
  if (flags.from !== undefined && flags.checkpoint !== undefined)
    throw invalidSpec('give --from or --checkpoint, not both');
  const manifest = await loadManifest(file);
  const report =
    flags.from === undefined
      ? await againstStored(manifest, flags)
      : await againstFile(manifest, flags.from);
  await print(`${report}\n`);
}

async function againstFile(manifest: Manifest, file: string): Promise<string> {
  const old = await loadManifest(file);
  return reportChange(`Against ${file}`, manifest, await at(file, () => planManifest(old)));
}

/** Compares with the stored checkpoint: at `--checkpoint`, on the cluster, or else in `.weir`. */
async function againstStored(manifest: Manifest, flags: PlanFlags): Promise<string> {
  const { metadata } = manifest.query;
  const namespace = flags.namespace ?? metadata.namespace;
  const name = checkpointNameOf({ ...manifest.query, metadata: { ...metadata, namespace } });
  const within = (location: string): Promise<string> =>
    withStore(location, async (store) => {
      const id = await store.find(name);
      return againstStore(manifest, store, id, name, (from) => locateSnapshot(store, id, from));
    });
  if (flags.checkpoint !== undefined) return within(flags.checkpoint);

  const report = await withCheckpointIfAny(
    metadata.name,
    { ...flags, namespace },
    async (opened) => opened && againstCluster(manifest, opened, { ...flags, namespace }),
  ).catch((error: unknown) => {
    if (mayBeLocal(flags) && error instanceof WeirError && error.reason === 'ClusterUnreachable')
      return undefined;
    throw error;
  });
  if (report) return report;
  if (mayBeLocal(flags))
    return `No cluster in reach runs ${metadata.name}, so this looks in ${LOCAL_FOLDER}.\n${await within(LOCAL_FOLDER)}`;
  const heading = `The cluster does not run ${metadata.name}. Unless a deleted query left checkpoint ${name}`;
  return reportChange(heading, manifest);
}

/** Finds a snapshot through its QuerySnapshot, as a namespace may not list a store's checkpoints. */
function againstCluster(
  manifest: Manifest,
  { store, checkpoint, checkpointName }: OpenCheckpoint,
  flags: LocationFlags,
): Promise<string> {
  return againstStore(manifest, store, checkpoint.id, checkpointName, async ({ snapshot }) => {
    const status = (await findSnapshot(new Kubectl(flags), snapshot))?.status;
    const holder = status?.phase === 'Ready' && status.checkpoint;
    return holder ? store.open(holder.id, { durability: 'memory' }) : checkpoint;
  });
}

async function againstStore(
  manifest: Manifest,
  store: CheckpointStore,
  id: string | undefined,
  name: string,
  holderOf: (from: RestoreFrom) => Promise<Checkpoint>,
): Promise<string> {
  const { spec } = manifest.query;
  let checkpoint = id === undefined ? undefined : store.open(id, { durability: 'memory' });
  let head = checkpoint && (await readLastCommit(checkpoint));
  let heading = head ? `Against checkpoint ${name}` : `Checkpoint ${name} holds nothing yet`;
  const from = pendingRestore(spec.restoreFrom, head);
  if (from) {
    checkpoint = await holderOf(from);
    head = (await findRestore(checkpoint, from)).commit;
    heading = `Against snapshot ${from.snapshot}, which is restored first`;
  }
  const stored = checkpoint && head?.plan && (await readPlan(checkpoint, head.plan.segment));
  return reportChange(heading, manifest, stored, head);
}

async function reportChange(
  heading: string,
  manifest: Manifest,
  stored?: Plan,
  head?: CommitRecord,
): Promise<string> {
  const next = await planManifest(manifest, stored);
  const change = await planChange(stored, next, head);
  const noted = stored ? await withMixedDefinitions(stored, next, change) : change;
  return `${heading}:\n\n${describeChange(next, noted)}`;
}

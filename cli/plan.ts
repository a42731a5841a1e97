import type { RestoreFrom } from '../crds/snapshot.ts';
import { readLastCommit } from '../engine/checkpoint/commit-log.ts';
import type { CommitRecord } from '../engine/checkpoint/commit-record.ts';
import { readDesired } from '../engine/checkpoint/control.ts';
import { isStoreUrl, withStore } from '../engine/checkpoint/open.ts';
import { findRestore, locateSnapshot, pendingRestore } from '../engine/checkpoint/restore.ts';
import type { Checkpoint } from '../engine/checkpoint/store.ts';
import { at, invalidSpec, WeirError } from '../engine/errors.ts';
import { type Change, planChange } from '../engine/migration/change.ts';
import { describeChange } from '../engine/migration/describe.ts';
import { withMixedDefinitions } from '../engine/migration/mixed-definitions.ts';
import type { Plan } from '../engine/plan/plan.ts';
import type { PlannedRebuild } from '../engine/runtime/driver/rebuild/replays.ts';
import { fromOneCommit } from '../engine/runtime/state-rows.ts';
import { readPlan } from '../engine/runtime/stored-plan.ts';
import { planManifest } from './check.ts';
import { Kubectl } from './cluster/kubectl.ts';
import { findSnapshot } from './cluster/queries.ts';
import { terminalEnvironment } from './environment.ts';
import { LOCAL_FOLDER } from './flags.ts';
import {
  type LocationFlags,
  mayBeLocal,
  type OpenCheckpoint,
  withCheckpointIfAny,
} from './location.ts';
import { checkpointNameOf, loadManifest, type Manifest } from './manifest.ts';
import { print } from './output.ts';
import {
  checkReached,
  describeInput,
  inputWithoutCheckpoint,
  measureInput,
} from './preview/rebuild-input.ts';
import type { Original } from './preview/scratch-checkpoint.ts';

export interface PlanFlags extends LocationFlags {
  readonly from?: string;
  readonly preview?: boolean;
}

interface Request {
  readonly manifest: Manifest;
  readonly flags: PlanFlags;
  readonly write: (text: string) => Promise<void>;
}

export async function plan(
  file: string,
  flags: PlanFlags,
  write: Request['write'] = print,
): Promise<void> {
  if (flags.from !== undefined && flags.checkpoint !== undefined)
    throw invalidSpec('give --from or --checkpoint, not both');
  if (flags.from !== undefined && flags.preview)
    throw invalidSpec(
      '--preview needs the stored state, which --from does not reach. Leave one out',
    );
  const request = { manifest: await loadManifest(file), flags, write };
  await (flags.from === undefined ? againstStored(request) : againstFile(request, flags.from));
}

async function againstFile({ manifest, write }: Request, file: string): Promise<void> {
  const old = await loadManifest(file);
  const stored = await at(file, () => planManifest(old));
  const { text, planned } = await reportChange(`Against ${file}`, manifest, stored);
  await write(planned ? text + describeInput(planned, inputWithoutCheckpoint(planned)) : text);
}

/** Compares with the stored checkpoint: at `--checkpoint`, on the cluster, or else in `.weir`. */
async function againstStored(request: Request): Promise<void> {
  const { manifest, flags, write } = request;
  const { metadata } = manifest.query;
  const namespace = flags.namespace ?? metadata.namespace;
  const name = checkpointNameOf({ ...manifest.query, metadata: { ...metadata, namespace } });
  const within = (location: string): Promise<void> =>
    withStore(location, async (store) => {
      const id = await store.find(name);
      const checkpoint = id === undefined ? undefined : store.open(id, { durability: 'memory' });
      await againstCheckpoint(request, {
        name,
        checkpoint,
        url: isStoreUrl(location) ? location : undefined,
        isOnCluster: (checkpoint && (await readDesired(checkpoint)))?.owner !== undefined,
        holderOf: (from) => locateSnapshot(store, id, from),
      });
    });
  if (flags.checkpoint !== undefined) return within(flags.checkpoint);

  const isFound = await withCheckpointIfAny(
    metadata.name,
    { ...flags, namespace },
    async (opened) => {
      if (opened) await againstCheckpoint(request, onCluster(opened, { ...flags, namespace }));
      return opened !== undefined;
    },
  ).catch((error: unknown) => {
    if (mayBeLocal(flags) && error instanceof WeirError && error.reason === 'ClusterUnreachable')
      return false;
    throw error;
  });
  if (isFound) return;
  if (mayBeLocal(flags)) {
    await write(`No cluster in reach runs ${metadata.name}, so this looks in ${LOCAL_FOLDER}.\n`);
    return within(LOCAL_FOLDER);
  }
  const heading = `The cluster does not run ${metadata.name}. Unless a deleted query left checkpoint ${name}`;
  await write((await reportChange(heading, manifest)).text + (flags.preview ? NO_PREVIEW : ''));
}

const RESTORE_NOTE =
  "The restore itself also changes sinks, which is not counted here: mirrors go back to the snapshot's rows, and output since then is written again.\n";
const NO_PREVIEW = '\nThere is no stored state, and so no change to preview.\n';

/** Where a query's checkpoint is, or would be. */
interface Place {
  readonly name: string;
  readonly checkpoint: Checkpoint | undefined;
  /** The store's address, if it is a Redis that `--checkpoint` names. */
  readonly url: string | undefined;
  readonly isOnCluster: boolean;
  readonly holderOf: (from: RestoreFrom) => Promise<Checkpoint>;
}

/** Finds a snapshot through its QuerySnapshot, as a namespace may not list a store's checkpoints. */
function onCluster(
  { store, checkpoint, checkpointName }: OpenCheckpoint,
  flags: LocationFlags,
): Place {
  const holderOf: Place['holderOf'] = async ({ snapshot }) => {
    const status = (await findSnapshot(new Kubectl(flags), snapshot))?.status;
    const holder = status?.phase === 'Ready' && status.checkpoint;
    return holder ? store.open(holder.id, { durability: 'memory' }) : checkpoint;
  };
  return { name: checkpointName, checkpoint, url: undefined, isOnCluster: true, holderOf };
}

async function againstCheckpoint({ manifest, flags, write }: Request, place: Place): Promise<void> {
  const { heading, original, isRestore } = await originalAt(place, manifest);
  const environment = terminalEnvironment(manifest, place.url);
  const reach = !place.isOnCluster ? 'local' : flags.preview ? 'clusterWithAccess' : 'cluster';
  const report = await fromOneCommit(
    async () => original?.commit(),
    async (head) => {
      if (!original || !head?.plan)
        return { ...(await reportChange(heading, manifest)), isFirst: true, input: undefined };
      const { checkpoint } = original;
      const stored = await readPlan(checkpoint, head.plan.segment);
      const report = await reportChange(heading, manifest, stored, head);
      const { planned } = report;
      const input =
        planned && (await measureInput(planned, { checkpoint, head }, environment, reach));
      return { ...report, isFirst: false, input };
    },
  );
  const { text, next, change, planned, input } = report;
  await write(planned && input ? text + describeInput(planned, input) : text);
  if (isRestore) await write(RESTORE_NOTE);
  if (!flags.preview) return;
  if (!original || report.isFirst) return write(NO_PREVIEW);
  if (input) checkReached(input);
  const { preview } = await import('./preview/preview.ts');
  await write(`\n${await preview(original, next, change, environment)}`);
}

/** The commit that the change starts from: the head, or a snapshot that is restored first. */
async function originalAt(
  { name, checkpoint, holderOf }: Place,
  { query }: Manifest,
): Promise<{ heading: string; original: Original | undefined; isRestore?: boolean }> {
  const head = checkpoint && (await readLastCommit(checkpoint));
  const from = pendingRestore(query.spec.restoreFrom, head);
  if (from) {
    const holder = await holderOf(from);
    return {
      heading: `Against snapshot ${from.snapshot}, which is restored first`,
      isRestore: true,
      original: {
        checkpoint: holder,
        commit: async () => (await findRestore(holder, from)).commit,
      },
    };
  }
  return {
    heading: head ? `Against checkpoint ${name}` : `Checkpoint ${name} holds nothing yet`,
    original: checkpoint && { checkpoint, commit: () => readLastCommit(checkpoint) },
  };
}

interface ChangeReport {
  readonly text: string;
  readonly next: Plan;
  readonly change: Change;
  /** Set if the change needs a replay. */
  readonly planned: PlannedRebuild | undefined;
}

async function reportChange(
  heading: string,
  manifest: Manifest,
  stored?: Plan,
  head?: CommitRecord,
): Promise<ChangeReport> {
  const next = await planManifest(manifest, stored);
  const change = await planChange(stored, next, head);
  const noted = stored ? await withMixedDefinitions(stored, next, change) : change;
  const { rebuild } = change;
  const planned = stored && rebuild && { stored, plan: next, change, rebuild };
  return { text: `${heading}:\n\n${describeChange(next, noted)}\n`, next, change, planned };
}

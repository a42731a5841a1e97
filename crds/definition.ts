// The CustomResourceDefinitions. `npm run crds` writes them to the files named here.
import { stringify } from 'yaml';
import type { z } from 'zod';
import { openApiSchema, type OpenApiSchema } from './open-api.ts';
import { snapshotName, snapshotSpec, snapshotStatus } from './snapshot.ts';
import { queryStatus } from './status.ts';
import { GROUP, queryName, querySpec, VERSION } from './streaming-query.ts';

export function querySchema(): OpenApiSchema {
  return resourceSchema(
    'A streaming SQL query that runs exactly once, from sources to sinks.',
    queryName,
    querySpec.describe('What to compute, and how to run it.'),
    queryStatus,
  );
}

export function snapshotSchema(): OpenApiSchema {
  return resourceSchema(
    "A query's offsets and state at one moment, kept until this is deleted.",
    snapshotName,
    snapshotSpec.describe('What to take a snapshot of.'),
    snapshotStatus,
  );
}

function resourceSchema(
  description: string,
  name: z.ZodType,
  spec: z.ZodType,
  status: z.ZodType,
): OpenApiSchema {
  return {
    description,
    type: 'object',
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object', properties: { name: openApiSchema(name) } },
      spec: openApiSchema(spec),
      status: {
        ...openApiSchema(status.describe('What the operator last saw.')),
        // Without this, kstatus takes an object that no operator has seen for a healthy one.
        default: { observedGeneration: -1 },
      },
    },
  };
}

function column(name: string, type: string, jsonPath: string, priority?: number): object {
  return { name, type, jsonPath, priority };
}

function condition(type: string, field: string): string {
  return `.status.conditions[?(@.type=="${type}")].${field}`;
}

const WIDE = 1;

const COLUMNS = [
  column('Phase', 'string', '.status.phase'),
  column('Ready', 'string', condition('Ready', 'status')),
  column('Reason', 'string', condition('Ready', 'reason')),
  column('Executors', 'integer', '.status.executors'),
  column('Batch', 'integer', '.status.lastBatch.id'),
  column('Keeping-Up', 'string', condition('KeepingUp', 'status')),
  column('Rebuild', 'string', '.status.rebuild.progress'),
  column('Age', 'date', '.metadata.creationTimestamp'),
  column('Utilization', 'number', '.status.lastBatch.utilization', WIDE),
  column('Watermark', 'string', '.status.watermark.time', WIDE),
  column('Next-Run', 'string', '.status.schedule.nextRun', WIDE),
  column('Message', 'string', condition('Ready', 'message'), WIDE),
];

const SNAPSHOT_COLUMNS = [
  column('Query', 'string', '.spec.query'),
  column('Phase', 'string', '.status.phase'),
  column('Batches', 'integer', '.status.batches'),
  column('Bytes', 'integer', '.status.bytes'),
  column('Age', 'date', '.metadata.creationTimestamp'),
  column('Message', 'string', condition('Ready', 'message'), WIDE),
];

function definition(kind: string, plural: string, shortName: string, version: object): object {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${plural}.${GROUP}`,
      // Removing a definition removes every object of its kind with it.
      annotations: { 'helm.sh/resource-policy': 'keep' },
    },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: {
        kind,
        listKind: `${kind}List`,
        singular: kind.toLowerCase(),
        plural,
        shortNames: [shortName],
        categories: ['weir'],
      },
      versions: [{ name: VERSION, served: true, storage: true, ...version }],
    },
  };
}

function definitions(): Record<string, object> {
  const scale = {
    specReplicasPath: '.spec.executors',
    statusReplicasPath: '.status.executors',
    labelSelectorPath: '.status.selector',
  };
  return {
    streamingqueries: definition('StreamingQuery', 'streamingqueries', 'sq', {
      subresources: { status: {}, scale },
      additionalPrinterColumns: COLUMNS,
      schema: { openAPIV3Schema: querySchema() },
    }),
    querysnapshots: definition('QuerySnapshot', 'querysnapshots', 'qs', {
      subresources: { status: {} },
      additionalPrinterColumns: SNAPSHOT_COLUMNS,
      schema: { openAPIV3Schema: snapshotSchema() },
    }),
  };
}

/** Each generated file's text, by its path. A chart can read only the files inside it. */
export function generatedFiles(): Map<string, string> {
  const files = Object.entries(definitions()).flatMap(([plural, value]) => {
    // Kubernetes reads YAML 1.1, where words such as `on` need quotes.
    const yaml = stringify(value, { version: '1.1', aliasDuplicateObjects: false });
    const text = `# Written by \`npm run crds\` from the schemas in crds/. Do not edit.\n${yaml}`;
    return ['crds', 'helm/weir/definitions'].map((folder): [string, string] => [
      `${folder}/${plural}.yaml`,
      text,
    ]);
  });
  return new Map(files);
}

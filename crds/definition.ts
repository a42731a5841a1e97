// The CustomResourceDefinition. `npm run crds` writes it to the files named here.
import { stringify } from 'yaml';
import { openApiSchema, type OpenApiSchema } from './open-api.ts';
import { queryStatus } from './status.ts';
import { GROUP, queryName, querySpec, VERSION } from './streaming-query.ts';

export const DEFINITION_FILE = 'crds/streamingqueries.yaml';

export function querySchema(): OpenApiSchema {
  return {
    description: 'A streaming SQL query that runs exactly once, from sources to sinks.',
    type: 'object',
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object', properties: { name: openApiSchema(queryName) } },
      spec: openApiSchema(querySpec.describe('What to compute, and how to run it.')),
      status: {
        ...openApiSchema(queryStatus.describe('What the operator last saw.')),
        // Without this, kstatus takes a query that no operator has seen for a healthy one.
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
  column('Age', 'date', '.metadata.creationTimestamp'),
  column('Utilization', 'number', '.status.lastBatch.utilization', WIDE),
  column('Watermark', 'string', '.status.watermark.time', WIDE),
  column('Message', 'string', condition('Ready', 'message'), WIDE),
];

function definition(): object {
  const scale = {
    specReplicasPath: '.spec.executors',
    statusReplicasPath: '.status.executors',
    labelSelectorPath: '.status.selector',
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `streamingqueries.${GROUP}`,
      // Removing a definition removes every query with it.
      annotations: { 'helm.sh/resource-policy': 'keep' },
    },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: {
        kind: 'StreamingQuery',
        listKind: 'StreamingQueryList',
        singular: 'streamingquery',
        plural: 'streamingqueries',
        shortNames: ['sq'],
        categories: ['weir'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {}, scale },
          additionalPrinterColumns: COLUMNS,
          schema: { openAPIV3Schema: querySchema() },
        },
      ],
    },
  };
}

/** Each generated file's text, by its path. A chart can read only the files inside it. */
export function generatedFiles(): Map<string, string> {
  // Kubernetes reads YAML 1.1, where words such as `on` need quotes.
  const yaml = stringify(definition(), { version: '1.1', aliasDuplicateObjects: false });
  const text = `# Written by \`npm run crds\` from the schemas in crds/. Do not edit.\n${yaml}`;
  return new Map([
    [DEFINITION_FILE, text],
    ['helm/weir/definitions/streamingqueries.yaml', text],
  ]);
}

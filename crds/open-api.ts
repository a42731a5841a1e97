// From zod to the "structural" subset of OpenAPI that the API server takes.
import { z } from 'zod';

type JsonSchema = z.core.JSONSchema._JSONSchema;

export interface OpenApiSchema {
  readonly properties?: Readonly<Record<string, OpenApiSchema>>;
  readonly items?: OpenApiSchema;
  readonly [keyword: string]: unknown;
}

const ANYTHING = { 'x-kubernetes-preserve-unknown-fields': true };

export function openApiSchema(schema: z.ZodType): OpenApiSchema {
  return structural(z.toJSONSchema(schema, { io: 'input', target: 'openapi-3.0' }));
}

function structural(schema: JsonSchema): OpenApiSchema {
  if (typeof schema === 'boolean') return ANYTHING;
  const { properties, additionalProperties, items, propertyNames: _, ...rest } = schema;
  const { default: fallback, description, minimum, maximum, anyOf, oneOf, ...keywords } = rest;
  const described = { description: withDefault(description, fallback) };
  // A structural schema has one type for each field, so a choice of types is left to zod.
  if (anyOf ?? oneOf ?? !schema.type) return { ...described, ...ANYTHING };

  const fields = Object.entries(properties ?? {});
  return {
    ...described,
    ...keywords,
    minimum: minimum === Number.MIN_SAFE_INTEGER ? undefined : minimum,
    maximum: maximum === Number.MAX_SAFE_INTEGER ? undefined : maximum,
    ...(items && !Array.isArray(items) && { items: structural(items) }),
    ...(fields.length > 0 && {
      properties: Object.fromEntries(fields.map(([name, field]) => [name, structural(field)])),
    }),
    ...(additionalProperties &&
      (properties ? ANYTHING : { additionalProperties: structural(additionalProperties) })),
  };
}

// Defaults are described, not declared. The API server would add a new release's defaults to every
// stored query, and executors of an older release would refuse them as unknown fields.
function withDefault(description: string | undefined, fallback: unknown): string | undefined {
  if (fallback === undefined || typeof fallback === 'object') return description;
  return `${description ?? ''} Default: ${String(fallback)}.`.trimStart();
}

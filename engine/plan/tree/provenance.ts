// Provenance: which rows reach a node, and what their values are made of, back to the sources. It is made
// of digests that no name, alias or layout enters, so two versions of a query can be compared by it.
import { createHash } from 'node:crypto';
import type { SourceSpec, TableSpec } from '../../../crds/source.ts';
import { findNamed, foldName } from '../../sql/columns.ts';
import type { Expression } from '../../sql/syntax.ts';
import { conjunctsOf, expressionsIn, isExpression, isTable } from '../../sql/tree.ts';
import { isUnnest } from '../traits.ts';
import { ref } from './make.ts';
import type { Definition, Rel } from './nodes.ts';
import { idOf, itemsOf, readsStream, relsIn } from './walk.ts';

/** One thing that decides which rows a relation has. */
export interface RowFactor {
  readonly kind: 'source' | 'lookup' | 'filter' | 'join' | 'windows' | 'operation';
  /** The source or step that it is written in. */
  readonly owner: string;
  readonly digest: string;
}

export class Provenance {
  readonly #definitions: readonly Definition[];
  readonly #tables: readonly TableSpec[];
  /** By a field's id: the first node that has it. */
  readonly #producers = new Map<string, Rel>();
  readonly #values = new Map<string, string>();
  readonly #factors = new Map<string, RowFactor[]>();

  constructor(definitions: readonly Definition[], tables: readonly TableSpec[]) {
    this.#definitions = definitions;
    this.#tables = tables;
    for (const node of definitions.flatMap(({ root }) => relsIn(root)))
      for (const { id } of node.fields) if (!this.#producers.has(id)) this.#producers.set(id, node);
  }

  /**
   * A digest of a syntax tree, with each field's definition in its place. With `withinStep`, a column of
   * an earlier step is known by its name alone.
   */
  digestOf(syntax: object, withinStep = false): string {
    const id = idOf(syntax);
    if (id) return this.#valueOf(id, withinStep);
    const parts = Object.entries(syntax).map(([key, value]: [string, unknown]) => {
      if (key === 'alias' && (isExpression(syntax) || isTable(syntax))) return '';
      if (key === 'qualified_name' && isTable(syntax)) return '';
      if (key === 'table_name' && typeof value === 'string') return this.#tableNamed(value);
      return typeof value === 'object' && value ? this.digestOf(value, withinStep) : value;
    });
    const isSymmetric = 'type' in syntax && syntax.type === 'COMPARE_EQUAL';
    return digest(isSymmetric ? parts.map(String).sort() : parts);
  }

  /** Of the node and all under it, earlier steps included. `owner` is the node's step. */
  factorsOf(root: Rel, owner: string): RowFactor[] {
    const all = relsIn(root).flatMap((node) =>
      node.kind === 'scan' ? this.#factorsNamed(node.definition) : this.#ownFactors(node, owner),
    );
    return [...new Map(all.map((factor) => [factor.digest, factor])).values()];
  }

  filtersOf(conditions: readonly Expression[], owner: string): RowFactor[] {
    return conditions.map((each) => ({ kind: 'filter', owner, digest: this.digestOf(each) }));
  }

  #factorsNamed(name: string): RowFactor[] {
    const definition = findNamed(this.#definitions, name);
    const factors =
      this.#factors.get(name) ??
      (definition ? this.factorsOf(definition.root, definition.step?.name ?? name) : []);
    this.#factors.set(name, factors);
    return factors;
  }

  #ownFactors(node: Rel, owner: string): RowFactor[] {
    const factor = (kind: RowFactor['kind'], ...parts: unknown[]): RowFactor[] => [
      { kind, owner, digest: digest([node.kind, parts]) },
    ];
    const unordered = (all: readonly object[]): string[] =>
      all.map((each) => this.digestOf(each)).sort();
    switch (node.kind) {
      case 'source':
        return factor('source', settingsOf(node.spec));
      case 'lookup':
        return factor('lookup', this.digestOf(node.table));
      case 'filter':
        return this.filtersOf(conjunctsOf(node.condition), owner);
      case 'join': {
        const kind = node.inputs.every(readsStream) ? 'join' : 'lookup';
        const conditions = this.filtersOf(conjunctsOf(node.condition), owner);
        const type = node.type === 'RIGHT' ? 'LEFT' : node.type;
        return [
          ...factor(kind, type, node.isAsOf),
          ...conditions.map((each): RowFactor => ({ ...each, kind })),
        ];
      }
      case 'windows':
        return factor('windows', node.shape);
      case 'unnest':
        return factor('operation', unordered(expressionsIn(node.expressions).filter(isUnnest)));
      case 'aggregate':
        return factor('operation', unordered(node.keys.map(({ expression }) => expression)));
      case 'distinct':
        return factor('operation', unordered(node.on ?? node.items.map((each) => each.expression)));
      case 'sort':
        return node.limit ? factor('operation', this.digestOf([node.orders, node.limit])) : [];
      case 'union':
        return factor('operation', node.inputs.length);
      case 'opaque':
        return factor('operation', this.digestOf(node.query));
      case 'process':
        return factor('operation', unordered(node.keys.map(ref)), node.script.replace(/\s/g, ''));
      case 'reassemble':
        return factor('operation', unordered(node.keys.map(ref)), node.spec.delimiter);
      default:
        return [];
    }
  }

  #valueOf(id: string, withinStep: boolean): string {
    const key = `${id} ${withinStep}`;
    const value = this.#values.get(key) ?? this.#derive(id, withinStep);
    this.#values.set(key, value);
    return value;
  }

  #derive(id: string, withinStep: boolean): string {
    const node = this.#producers.get(id);
    if (!node) return id;
    const index = node.fields.findIndex((field) => field.id === id);
    const name = foldName(node.fields[index]?.name ?? '');
    const item = itemsOf(node).find(({ field }) => field.id === id);
    if (item) return this.digestOf(item.expression, withinStep);
    switch (node.kind) {
      case 'scan': {
        const { root, step } = findNamed(this.#definitions, node.definition) ?? {};
        const inner = root?.fields[index];
        const isCommonTable = step !== undefined && step.name !== node.definition;
        return inner && (isCommonTable || !withinStep)
          ? this.#valueOf(inner.id, withinStep)
          : foldName(inner?.name ?? name);
      }
      case 'source':
        return digest([foldName(node.spec.name), name]);
      case 'lookup':
        return digest([withinStep ? '' : this.digestOf(node.table), name]);
      case 'windows':
        return digest([this.#valueOf(node.time.id, withinStep), name]);
      case 'union': {
        const parts = node.columns.map(({ [index]: part }) => part?.id ?? '');
        return digest(parts.map((part) => this.#valueOf(part, withinStep)).sort());
      }
      case 'unnest': {
        const isOneEach = node.expressions.length === node.fields.length;
        const expression = isOneEach ? node.expressions[index] : undefined;
        return expression ? this.digestOf(expression, withinStep) : name;
      }
      default:
        return digest([node.kind, name]);
    }
  }

  /** What a FROM item's name stands for: a table's settings, or the SQL of a step that reads only tables. */
  #tableNamed(name: string): string {
    const table = findNamed(this.#tables, name);
    if (table) return digest(settingsOf(table));
    const { root } = findNamed(this.#definitions, name) ?? {};
    if (!root || readsStream(root)) return '';
    const factors = this.#factorsNamed(name).map((factor) => factor.digest);
    return digest([factors.sort(), this.digestOf(root.fields.map(ref))]);
  }
}

/** The settings that say which records an input has and how they are decoded. Addresses and limits do not. */
function settingsOf(spec: SourceSpec | TableSpec): unknown[] {
  const { format, csv, encoding, timestampFormat, file } = spec;
  const own =
    'startFrom' in spec
      ? [spec.kafka?.topics.toSorted(), spec.redis?.streams.toSorted(), spec.redis?.field]
      : [spec.postgres?.sql.replace(/\s+/g, ' ').trim()];
  return [format, csv, encoding, timestampFormat, file?.path, own];
}

function digest(parts: readonly unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('base64');
}

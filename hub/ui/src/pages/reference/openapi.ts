/** As much of OpenAPI as the reference shows. */

export interface Schema {
  $ref?: string;
  type?: string | string[];
  description?: string;
  enum?: string[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  allOf?: Schema[];
  oneOf?: Schema[];
}

interface Body {
  description?: string;
  content?: Record<string, { schema?: Schema }>;
}

export interface Operation {
  method: string;
  path: string;
  summary?: string;
  description?: string;
  parameters?: {
    name: string;
    in: string;
    required?: boolean;
    description?: string;
    schema: Schema;
  }[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

export interface Document {
  paths: Record<string, Record<string, Omit<Operation, 'method' | 'path'>>>;
  components: { schemas: Record<string, Schema> };
}

export interface Member {
  name: string;
  required: boolean;
  description?: string;
  schema: Schema;
}

export function operations({ paths }: Document): Operation[] {
  return Object.entries(paths).flatMap(([path, item]) =>
    Object.entries(item).map(([method, it]) => ({ ...it, method: method.toUpperCase(), path })),
  );
}

/** A tenant's apps are a subject of their own. */
export const subject = ({ path }: Operation) =>
  /^\/api\/v1\/(?:tenants\/\{tenant\}\/)?([^/]+)/.exec(path)?.[1] ?? 'hub';

const nameOf = (schema: Schema) => schema.$ref?.split('/').at(-1);

export function typeOf(schema: Schema): string {
  if (schema.items) return `${typeOf(schema.items)}[]`;
  const choices = schema.enum ?? schema.oneOf?.map(typeOf) ?? [schema.type ?? 'object'].flat();
  return nameOf(schema) ?? choices.join(' | ');
}

function resolve(schema: Schema, document: Document): Schema {
  return document.components.schemas[nameOf(schema) ?? ''] ?? schema;
}

export const valuesOf = (schema: Schema, document: Document) => resolve(schema, document).enum;

/** The fields of an object, or of the objects in a list. */
export function members(given: Schema, document: Document): Member[] {
  const { items, allOf, oneOf, properties = {}, required } = resolve(given, document);
  const parts = items ? [items] : (allOf ?? oneOf ?? []);
  const own = Object.entries(properties).map(([name, schema]) => ({
    name,
    required: required?.includes(name) ?? false,
    description: schema.description ?? schema.oneOf?.find((it) => it.description)?.description,
    schema,
  }));
  return [...parts.flatMap((part) => members(part, document)), ...own];
}

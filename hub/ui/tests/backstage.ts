/**
 * The exported catalog, read and judged by Backstage's own code: its JSON schemas, and its rules
 * for names, labels and links, which the schemas leave open. No browser and no cluster is needed.
 */

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as backstage from '@backstage/catalog-model';
import { parseAllDocuments } from 'yaml';
import { call, setting } from './browser';

const [hub, admin] = [setting('NOMADPAAS_ADDR'), setting('NOMADPAAS_TOKEN')];

const POLICY = backstage.EntityPolicies.allOf([
  new backstage.SchemaValidEntityPolicy(),
  new backstage.NoForeignRootFieldsEntityPolicy(),
  new backstage.FieldFormatEntityPolicy(),
]);

const KINDS: Record<string, backstage.KindValidator> = {
  Component: backstage.componentEntityV1alpha1Validator,
  Domain: backstage.domainEntityV1alpha1Validator,
  Group: backstage.groupEntityV1alpha1Validator,
  Resource: backstage.resourceEntityV1alpha1Validator,
  System: backstage.systemEntityV1alpha1Validator,
};

/** A group of the company's own, which the hub does not export. */
const TEAM = 'group:default/payments';
const PROSE = `--- $text: "a" # b: {c} \\ 'd' \u001b[2J \u202e é ${'long '.repeat(30)}end`;

/** Each entity by its reference, once it is valid and all that it refers to is there. */
async function read(key: string) {
  const env = { NOMADPAAS_ADDR: hub, NOMADPAAS_TOKEN: key };
  const printed = execFileSync(setting('CLI'), ['catalog', '--backstage'], { env }).toString();
  const url = `${hub}/api/v1/catalog/backstage.yaml`;
  const response = await fetch(url, { headers: { 'X-API-Key': key } });
  assert.equal(response.headers.get('content-type'), 'application/yaml');
  const text = await response.text();
  const all = parse(text);
  assert.deepEqual(parse(printed), all);

  const entities = new Map(all.map((entity) => [backstage.stringifyEntityRef(entity), entity]));
  assert.equal(entities.size, all.length, 'two entities have one name');
  for (const [name, entity] of entities) {
    assert((await POLICY.enforce(entity)) && (await KINDS[entity.kind]?.check(entity)), name);
    const { owner, domain, system, dependsOn } = entity.spec ?? {};
    for (const other of [owner, domain, system, dependsOn].flat().filter(Boolean))
      assert(other === TEAM || entities.has(String(other)), `${name} refers to ${other}`);
  }
  return { entities, text };
}

function parse(text: string): backstage.Entity[] {
  return parseAllDocuments(text).map((document) => {
    assert.deepEqual(document.errors, []);
    return document.toJS();
  });
}

const post = (path: string, body: object) => call(hub, admin, `POST ${path}`, body);

function deploy(place: string, components: object[], annotations = {}) {
  const [tenant, env, name] = place.split('/');
  return post(`/tenants/${tenant}/apps?env=${env}`, {
    apiVersion: 'core.oam.dev/v1beta1',
    kind: 'Application',
    metadata: { name, annotations },
    spec: { components },
  });
}

function claim(place: string) {
  const [tenant, env, name] = place.split('/');
  return post(`/tenants/${tenant}/resources?env=${env}`, {
    apiVersion: 'nomadpaas/v1',
    kind: 'Resource',
    metadata: { name },
    spec: { class: 'postgresql', cluster: 'aws' },
  });
}

const component = (name: string, ...traits: object[]) => ({
  name,
  type: 'webservice',
  targetClusters: ['aws'],
  properties: { image: 'lab/web:1', port: 80 },
  traits,
});
const binding = (resource: string, variable = 'URL') => ({
  type: 'binding',
  properties: { resource, env: { [variable]: 'url' } },
});
const ingress = (host: string) => ({ type: 'ingress', properties: { host } });
const mesh = (upstream: object) => ({
  type: 'mesh',
  properties: { upstreams: [{ ...upstream, port: 9000 }] },
});

const longest = (end: string, length = 63) => end.padStart(length, 'a');
const [LONG_TENANT, LONG_ENV] = [longest('t', 24), longest('e', 12)];

await post('/clusters', { name: 'aws' });
for (const [index, name] of ['acme', 'billing', 'null', LONG_TENANT].entries())
  await post('/tenants', { name, domain: `t${index}.example` });

await claim('acme/prod/db');
await deploy('billing/prod/ledger', [component('api')], { 'backstage.io/owner': 'payments' });
await deploy(
  'acme/prod/shop',
  [
    { ...component('web', ingress('shop.t0.example')), dependsOn: ['api'] },
    component('any', ingress('*.any.t0.example')),
    component(
      'api',
      binding('db'),
      binding('not-yet', 'OTHER'),
      mesh({ tenant: 'billing', app: 'ledger', name: 'api' }),
    ),
  ],
  { description: `${PROSE}\nThe second line.`, 'backstage.io/owner': 'not a name' },
);

// YAML would take these for numbers, dates and booleans, and hyphens would make them one name.
const AWKWARD = ['1/5/0', '0/1e3/true', '0x1f/2001-01-01/no', 'a-b/c/d', 'a/b-c/d', 'a/b/c-d'];
for (const [env, app, name = ''] of AWKWARD.map((it) => it.split('/')))
  await deploy(`null/${env}/${app}`, [component(name)]);

// These differ only after more characters than a name may have.
for (const end of ['1', '2']) {
  const place = `${LONG_TENANT}/${LONG_ENV}`;
  await claim(`${place}/${longest(`r${end}`)}`);
  const parts = ['1', '2'].map((it) => component(longest(it), binding(longest(`r${end}`))));
  await deploy(`${place}/${longest(end)}`, parts);
}

const { entities } = await read(admin);
const counted = Object.keys(KINDS).map((kind) => [
  kind,
  [...entities.values()].filter((it) => it.kind === kind).length,
]);
assert.deepEqual(Object.fromEntries(counted), {
  Component: 14,
  Domain: 4,
  Group: 4,
  Resource: 3,
  System: 10,
});
assert.deepEqual(entities.get('component:acme/prod.shop.web'), {
  apiVersion: 'backstage.io/v1alpha1',
  kind: 'Component',
  metadata: {
    namespace: 'acme',
    name: 'prod.shop.web',
    title: 'shop/web (prod)',
    description: PROSE,
    labels: {
      'nomadpaas/tenant': 'acme',
      'nomadpaas/env': 'prod',
      'nomadpaas/name': 'shop',
      'nomadpaas/component': 'web',
    },
    links: [
      { url: `${hub}/ui/apps/acme/prod/shop`, title: 'NomadPaaS', icon: 'dashboard' },
      { url: 'http://shop.t0.example/', title: 'http://shop.t0.example/', icon: 'web' },
    ],
  },
  spec: {
    type: 'webservice',
    lifecycle: 'prod',
    owner: 'group:acme/acme',
    system: 'system:acme/prod.shop',
    dependsOn: ['component:acme/prod.shop.api'],
  },
});
assert.deepEqual(entities.get('component:acme/prod.shop.api')?.spec?.dependsOn, [
  'resource:acme/prod.db',
  'component:billing/prod.ledger.api',
]);
assert.equal(entities.get('component:acme/prod.shop.any')?.metadata.links?.length, 1);
assert.equal(entities.get('resource:acme/prod.db')?.spec?.type, 'postgresql');
assert.equal(entities.get('component:billing/prod.ledger.api')?.spec?.owner, TEAM);

const { key } = await post('/tenants/acme/keys', { name: 'backstage', role: 'viewer' });
const own = await read(key);
assert.deepEqual(
  [...own.entities.keys()],
  [...entities.keys()].filter((name) => name.includes(':acme/')),
);
assert.doesNotMatch(own.text, /billing|ledger/);

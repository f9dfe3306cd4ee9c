/** The part of the journey in which an app and its resource come from Git. */

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Page } from 'playwright-core';
import { call, link, look, MARKUP, row, sees, seesMarkupAsText, setting, submit } from './browser';

const [hub, key] = [setting('NOMADPAAS_ADDR'), setting('NOMADPAAS_TOKEN')];
const repository = setting('REPOSITORY');

const server = { image: 'lab/web:1', port: 8080, cpu: '50m', memory: '32Mi' };

const CLASS = {
  apiVersion: 'nomadpaas/v1',
  kind: 'ResourceClass',
  metadata: { name: 'cache' },
  spec: {
    parameters: { motto: { type: 'string' } },
    job: { passwordEnv: 'PASSWORD', properties: server },
    connection: { url: 'http://{{ address }}' },
  },
};

const CLAIM = {
  apiVersion: 'nomadpaas/v1',
  kind: 'Resource',
  metadata: { name: 'pages' },
  spec: { class: 'cache', cluster: 'gcp', parameters: { motto: MARKUP } },
};

const blog = (memory = server.memory) => ({
  apiVersion: 'core.oam.dev/v1beta1',
  kind: 'Application',
  metadata: { name: 'blog', annotations: { description: MARKUP } },
  spec: {
    components: [
      {
        name: 'web',
        type: 'webservice',
        targetClusters: ['gcp'],
        properties: { ...server, memory },
        traits: [{ type: 'binding', properties: { resource: 'pages', env: { URL: 'url' } } }],
      },
    ],
  },
});

/** Returns the commit, as the dashboard shortens it. */
function commit(files: Record<string, object>): string {
  for (const [file, document] of Object.entries(files)) {
    mkdirSync(dirname(`${repository}/${file}`), { recursive: true });
    writeFileSync(`${repository}/${file}`, JSON.stringify(document, null, 2));
  }
  const git = (line: string) => execFileSync(setting('GIT'), line.split(' '), { cwd: repository });
  git('init --initial-branch=main');
  git('add --all');
  git('-c user.name=lab -c user.email=lab@lab.test commit --message=Change');
  return git('rev-parse HEAD').toString().slice(0, 7);
}

const openCatalog = (page: Page) => link(page.getByLabel('Main'), 'Catalog').click();
const service = (page: Page, name: string) =>
  page.getByRole('row').filter({ has: page.getByRole('rowheader', { name }) });

export async function followAnAppFromGitToItsResource(page: Page) {
  const first = commit({ 'apps/prod/blog.json': blog(), 'resources/prod/pages.json': CLAIM });
  await call(hub, key, 'POST /classes', CLASS);
  const source = { name: 'deploy', url: `file://${repository}`, interval: '24h' };
  await call(hub, key, 'POST /tenants/acme/sources', source);

  await openCatalog(page);
  for (const cluster of ['aws', 'gcp']) await sees(service(page, 'shop'), `${cluster} healthy`);
  for (const name of ['blog', 'pages']) {
    await sees(service(page, name), 'gcp healthy');
    await sees(service(page, name), `synced · deploy at ${first}`);
  }
  await sees(service(page, 'pages'), /^ready · synced$/);
  await seesMarkupAsText(service(page, 'blog'));
  await look(page, 'catalog');

  await link(page.getByRole('columnheader', { name: 'prod' }), 'Graph').click();
  await sees(page.getByTitle('blog · web'), 'needs pages');
  assert.equal(await page.locator('path[marker-end]').count(), 1);
  await look(page, 'catalog-graph');
  await page.getByTitle('pages', { exact: true }).click();
  await seesMarkupAsText(page.locator('dl', { hasText: 'Parameters' }));
  await look(page, 'resource');
  await link(page, 'blog').click();
  await sees(page, 'Environments by cluster');
  await sees(page, `synced · deploy at ${first}`);

  await link(page, 'acme').click();
  await link(page.getByLabel('Sections'), 'Sources').click();
  await sees(row(page, 'file://'), first);
  await look(page, 'tenant-sources');
  await link(page, 'deploy').click();
  const second = commit({ 'apps/prod/blog.json': blog(MARKUP) });
  await submit(page, 'Sync now', 'Sync');
  await sees(page, second);
  await sees(page.getByLabel('Problems'), /apps\/prod\/blog\.json:\d+/);
  await seesMarkupAsText(page.getByLabel('Problems'));
  await sees(page.getByLabel('Objects').getByRole('row', { name: 'blog' }), 'failed');
  await look(page, 'source');

  await openCatalog(page);
  await sees(service(page, 'blog'), `failed · deploy at ${first}`);
  await link(page, 'The fleet’s sources').click();
  await sees(page, 'No Git sources');
}

/** After `gcp` has been cut off. */
export async function seeThatALostResourceIsNotCalledReady(page: Page) {
  await openCatalog(page);
  await sees(service(page, 'pages'), 'ready? · synced?');
  await sees(service(page, 'shop'), 'gcp unknown');
  await sees(service(page, 'shop'), 'aws healthy');
  await look(page, 'catalog-offline');
}

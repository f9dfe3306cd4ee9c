/** An admin's first hour, on two real clusters, without ever loading the page again. */

import assert from 'node:assert/strict';
import type { Page } from 'playwright-core';
import {
  askLab,
  button,
  call,
  inBrowser,
  link,
  look,
  MARKUP,
  row,
  sees,
  seesMarkupAsText,
  setting,
  signIn,
  submit,
} from './browser';
import { followAnAppFromGitToItsResource, seeThatALostResourceIsNotCalledReady } from './catalog';

const [hub, key] = [setting('NOMADPAAS_ADDR'), setting('NOMADPAAS_TOKEN')];

const shop = (version: number, memory = '32Mi') => `\
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: lab/web:${version}
        cmd: [sh, -c, 'echo "version ${version} ${MARKUP}"; exec serve']
        ports: [{name: http, port: 8080}]
        cpu: 50m
        memory: ${memory}
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
      traits:
        - {type: ingress, properties: {host: shop.acme.example}}
  policies:
    - {name: all, type: topology, properties: {clusters: [aws, gcp]}}
`;

const APPROVAL = `\
    - {name: first, type: topology, properties: {clusters: [aws]}}
  workflow:
    steps:
      - {name: canary, type: deploy, properties: {policies: [first]}}
      - {name: approval, type: suspend}
      - {name: everywhere, type: deploy, properties: {policies: [all]}}
`;

const tab = (page: Page, name: string) => link(page.getByLabel('Sections'), name).click();
const section = (page: Page, name: string) => link(page.getByLabel('Main'), name).click();

async function runsEverywhere(page: Page, revision: number) {
  await tab(page, 'Overview');
  for (const cluster of ['aws', 'gcp']) await sees(row(page, cluster), `healthy r${revision}`);
  await sees(page, '2 of 2 healthy');
}

async function review(page: Page, document: string) {
  await page.getByLabel('Application').fill(document);
  await button(page, 'Review plan').click();
}

async function createTenant(page: Page) {
  await section(page, 'Tenants');
  await sees(page, 'No tenants yet');
  const fields = { Name: 'Not a name', Domain: 'acme.example', CPU: '1000', Memory: '512' };
  const dialog = await submit(page, 'New tenant', 'Create', fields);
  await dialog.getByRole('alert').waitFor();
  await look(page, 'new-tenant');
  await dialog.getByLabel('Name').fill('acme');
  await page.keyboard.press('Enter');
  await sees(page, 'No apps yet');
  // A cluster makes no plan until it has the tenant.
  while ((await call(hub, key, 'GET /tenants/acme', undefined)).phase !== 'healthy') {
    await page.waitForTimeout(100);
  }
}

async function deployFromTheEditor(page: Page) {
  await link(page, 'New app').click();
  await review(page, shop(1, MARKUP));
  await button(page, 'Line 13').waitFor();
  await seesMarkupAsText(page.getByRole('alert'));
  await look(page, 'editor-error');

  await review(page, shop(1));
  await sees(page.getByLabel('Plan'), 'aws, gcp');
  await sees(page.getByLabel('Plan'), 'start 1');
  await look(page, 'editor-plan');
  await button(page, 'Deploy').click();
  await runsEverywhere(page, 1);
}

async function readLogs(page: Page) {
  await tab(page, 'Logs');
  const log = page.getByRole('log');
  for (const cluster of ['aws', 'gcp'])
    await sees(log.locator('p', { hasText: cluster }), 'version 1');
  await seesMarkupAsText(log);
  await look(page, 'app-logs');
}

async function updateWithApproval(page: Page) {
  await link(page, 'Edit').click();
  await review(page, shop(2) + APPROVAL);
  await sees(page.getByLabel('Plan'), /^\+ +image: lab\/web:2/);
  await sees(page.getByLabel('Plan'), 'aws, gcp');
  await look(page, 'editor-update');
  await button(page, 'Deploy').click();
  await button(page, 'Approve').waitFor();
  await sees(row(page, 'aws'), 'healthy r2');
  await sees(row(page, 'gcp'), 'r1');
  await look(page, 'app-rollout');
  await button(page, 'Approve').click();
  await runsEverywhere(page, 2);
}

async function rollBack(page: Page) {
  await tab(page, 'Revisions');
  await sees(page.getByLabel('Changes'), /^- +image: lab\/web:1/);
  await seesMarkupAsText(page.getByLabel('Changes'));
  await look(page, 'app-revisions');
  await submit(page, 'Roll back to 1', 'Roll back');
  await runsEverywhere(page, 3);
  await sees(page.getByLabel('Components'), 'lab/web:1');
  await look(page, 'app');
}

async function visitTheOtherPages(page: Page) {
  const visit = async (prefix: string, tabs: Record<string, string>) => {
    for (const [name, text] of Object.entries(tabs)) {
      await tab(page, name);
      await sees(page.locator('nav ~ .card'), text);
      await look(page, `${prefix}-${name.toLowerCase()}`);
    }
  };
  await sees(await submit(page, 'Scale', 'Scale', { Replicas: '1', Cluster: 'aws' }), 'aws:');
  await page.keyboard.press('Escape');
  await visit('app', { Instances: 'running', Placement: 'Yes', Events: 'app.deploy' });

  await call(hub, key, 'PUT /tenants/acme/secrets/db', { data: { password: 'hunter2' } });
  await link(page, 'acme').click();
  await visit('tenant', {
    Apps: 'shop',
    Secrets: 'password',
    Certificates: 'No uploaded',
    Keys: 'No keys',
  });

  await page.keyboard.press('/');
  await page.keyboard.type('aws');
  await sees(page.getByRole('option', { selected: true }), 'aws');
  await look(page, 'jump');
  await page.keyboard.press('Enter');
  await submit(page, 'Edit labels', 'Save', { Labels: 'cloud=aws, region=us-east-1' });
  await sees(page, 'region=us-east-1');
  await visit('cluster', {
    Agents: 'writer',
    Nodes: 'ready',
    Jobs: 'shop--web',
    Allocations: 'running',
  });

  for (const [name, text] of Object.entries({
    Apps: 'shop',
    Tenants: 'acme.example',
    Events: 'app.healthy',
  })) {
    await section(page, name);
    await sees(page.getByRole('table'), text);
    await look(page, name.toLowerCase());
  }
  await section(page, 'API');
  await page.getByText('Create or update an app').click();
  await sees(page, 'dryRun');
  await look(page, 'api');
}

async function watchAClusterGoOffline(page: Page) {
  await section(page, 'Fleet');
  const dialog = await submit(page, 'Enrol a cluster', 'Get the command', {
    Name: 'edge',
    Labels: 'cloud=metal, region=oslo',
  });
  await sees(dialog, /nomadpaas-agent run .* --join \S{40}/);
  await look(page, 'enrol');
  await button(dialog, 'Done').click();
  await sees(row(page, 'edge'), 'pending');
  await sees(row(page, 'gcp'), 'online');
  await askLab('cut off gcp');
  await sees(row(page, 'gcp'), 'offline');
  await sees(row(page, 'aws'), 'online');
  await look(page, 'fleet');
}

await inBrowser([hub], async (page) => {
  const response = await page.goto('/');
  assert.match(
    response?.headers()['content-security-policy'] ?? '',
    /^default-src 'none'; script-src 'self';/,
  );
  page.on('load', () => assert.fail('the page was loaded again'));
  await signIn(page, key);
  await createTenant(page);
  await deployFromTheEditor(page);
  await readLogs(page);
  await updateWithApproval(page);
  await rollBack(page);
  await visitTheOtherPages(page);
  await followAnAppFromGitToItsResource(page);
  await watchAClusterGoOffline(page);
  await seeThatALostResourceIsNotCalledReady(page);
});

/** Signing in, roles, a fleet of many pages and a hub that goes away. No cluster is needed. */

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import type { Page } from 'playwright-core';
import {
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
import { CLIENT, ISSUER, startProvider } from './provider';

/** The lab's loopback is its own, so the ports are free. */
const HUB = 'http://127.0.0.1:4800';
const CLUSTERS = Number(process.env.CLUSTERS ?? 120);

const folder = mkdtempSync(`${tmpdir()}/hub-`);
writeFileSync(
  `${folder}/hub.toml`,
  `dataDir = "."
listen = "127.0.0.1:4800"
quicListen = "127.0.0.1:4800"

[oidc]
issuer = "${ISSUER}"
audience = "${CLIENT}"
clientId = "${CLIENT}"
nameClaim = "name"
roles = [{ group = "shop", role = "owner", tenant = "acme" }]`,
);

async function startHub() {
  const log = openSync(`${setting('LAB_LOGS')}/hub.hub.log`, 'a');
  const hub = spawn(setting('HUB'), ['serve', '--config', 'hub.toml'], {
    cwd: folder,
    stdio: ['ignore', log, log],
  });
  while (!(await fetch(`${HUB}/readyz`).catch(() => undefined))?.ok) {
    assert.equal(hub.exitCode, null, 'the hub has ended');
    await setTimeout(100);
  }
  return hub;
}

const provider = await startProvider({ sub: '1', name: MARKUP, groups: ['shop'] });
let hub = await startHub();
const admin = readFileSync(`${folder}/admin.key`, 'utf8').trim();

for (const name of ['acme', 'other'])
  await call(HUB, admin, 'POST /tenants', { name, domain: `${name}.example` });
for (let n = 0; n < CLUSTERS; n++) {
  const labels = { cloud: ['aws', 'azure', 'gcp'][n % 3], region: `region-${n % 4}` };
  await call(HUB, admin, 'POST /clusters', { name: `site-${String(n).padStart(5, '0')}`, labels });
}

async function anOwnerComesByOidcAndMakesAKey(page: Page) {
  await page.goto('/ui/callback?code=stray&state=stray');
  await sees(page, 'did not begin in this tab');
  await look(page, 'sign-in');

  await page.goto('/ui/tenants/acme/keys');
  await button(page, 'Continue with single sign-on').click();
  await sees(page, 'No keys');
  assert.equal(page.url(), `${HUB}/ui/tenants/acme/keys`);
  assert.equal(provider.renewals, 1);
  assert.equal(await link(page, 'Fleet').or(button(page, 'Delete')).count(), 0);

  const dialog = await submit(page, 'New key', 'Create', { Name: 'reader' });
  const key = await dialog.locator('code').innerText();
  await button(dialog, 'Done').click();
  await seesMarkupAsText(row(page, 'reader'));
  await look(page, 'keys');
  await link(page, 'Events').click();
  await seesMarkupAsText(page.getByRole('table'));
  await button(page, 'Sign out').click();
  return key;
}

async function aViewerChangesNothingAndIsThrownOutWithItsKey(page: Page, key: string) {
  await signIn(page, 'wrong');
  await sees(page, 'the API key is not valid');
  await signIn(page, key);
  await sees(page, 'viewer of acme');
  await page.goto('/ui/tenants/other');
  await sees(page, 'Not allowed');
  await look(page, 'forbidden');
  await page.goto('/ui/tenants/acme');
  await sees(page, 'No apps yet');
  assert.equal(
    await link(page, 'New app')
      .or(link(page, 'Keys'))
      .or(page.getByRole('main').getByRole('button'))
      .count(),
    0,
  );

  await call(HUB, admin, 'DELETE /tenants/acme/keys/reader', undefined);
  await sees(page, 'was revoked');
}

async function anAdminPagesAndFiltersTheFleet(page: Page) {
  await signIn(page, admin);
  await link(page, 'Fleet').click();
  await link(page, 'site-00049').waitFor();
  await look(page, 'fleet-large');
  await button(page, 'Next').click();
  await link(page, 'site-00050').waitFor();
  assert.equal(await row(page, 'site-').count(), 50);

  await page.getByRole('button', { name: 'region-1' }).first().click();
  await link(page, 'site-00009').waitFor();
  await page.getByLabel('Name').fill('0011');
  await page.waitForURL(/name=0011/);
  await page.reload();
  await link(page, 'site-00117').waitFor();
  assert.equal(await link(page, 'site-00110').or(link(page, 'site-00009')).count(), 0);
}

async function whatWasShownStaysWhileTheHubIsAway(page: Page) {
  hub.kill();
  await once(hub, 'exit');
  await sees(page, 'the hub cannot be reached');
  await sees(page, 'Connecting');
  await link(page, 'site-00117').waitFor();
  await look(page, 'stale');
  hub = await startHub();
  await sees(page, 'Live');
  await page.getByRole('alert').first().waitFor({ state: 'detached' });
}

try {
  await inBrowser([HUB, ISSUER], async (page) => {
    const key = await anOwnerComesByOidcAndMakesAKey(page);
    await aViewerChangesNothingAndIsThrownOutWithItsKey(page, key);
    await anAdminPagesAndFiltersTheFleet(page);
    await whatWasShownStaysWhileTheHubIsAway(page);
  });
} finally {
  hub.kill();
}

/** What the scripts share. `tests/e2e/dashboard.rs` runs them in a lab. */

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { chromium, type Locator, type Page } from 'playwright-core';

export const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';

export function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

/** Fails if the page throws, breaks its content security policy or asks anyone but `origins`. */
export async function inBrowser(origins: string[], play: (page: Page) => Promise<void>) {
  const browser = await chromium.launch({
    executablePath: setting('CHROMIUM'),
    args: [
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      '--disable-quic',
      '--disable-gpu',
      '--no-proxy-server',
    ],
  });
  const page = await browser.newPage({
    baseURL: origins[0],
    reducedMotion: 'reduce',
    viewport: { width: 1360, height: 820 },
  });
  page.setDefaultTimeout(90_000);

  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
  page.on('dialog', (dialog) => faults.push(`a script opened ${dialog.message()}`));
  page.on('console', (line) => {
    const isRefusal = line.text().startsWith('Failed to load resource');
    if (line.type() === 'error' && !isRefusal) faults.push(line.text());
  });
  page.on('request', (request) => {
    if (!origins.includes(new URL(request.url()).origin)) faults.push(`asked ${request.url()}`);
  });

  try {
    await play(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    await page.screenshot({ path: `${setting('LAB_LOGS')}/page.png`, fullPage: true });
    console.error(faults, page.url(), await page.locator('body').innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

type Scope = Page | Locator;

export const button = (scope: Scope, name: string) =>
  scope.getByRole('button', { name, exact: true });
export const link = (scope: Scope, name: string) =>
  scope.getByRole('link', { name, exact: true }).first();
export const sees = (scope: Scope, text: string | RegExp) =>
  scope.getByText(text).first().waitFor();
export const row = (page: Page, hasText: string) => page.getByRole('row').filter({ hasText });

export async function signIn(page: Page, key: string) {
  await page.getByLabel('API key').fill(key);
  await page.keyboard.press('Enter');
}

/** Opens a dialog, fills it in and sends it. */
export async function submit(
  page: Page,
  opener: string,
  verb: string,
  fields: Record<string, string> = {},
) {
  await button(page, opener).click();
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields))
    await dialog.getByLabel(new RegExp(`^${label}`)).fill(value);
  await button(dialog, verb).click();
  return dialog;
}

export async function seesMarkupAsText(scope: Locator) {
  await sees(scope, MARKUP);
  assert.equal(await scope.locator('img[src=x], b:text-is("bold")').count(), 0);
}

/** Calls the API beside the page. */
export async function call(hub: string, key: string, route: string, body: unknown) {
  const [method, path] = route.split(' ');
  const headers = { 'X-API-Key': key };
  const response = await fetch(`${hub}/api/v1${path}`, {
    method,
    headers,
    body: JSON.stringify(body),
  });
  assert(response.ok, `${route}: ${await response.clone().text()}`);
  return response.status === 204 ? undefined : response.json();
}

export async function askLab(request: string) {
  console.log(request);
  await once(process.stdin, 'data');
  process.stdin.unref();
}

/**
 * Checks that the page has loaded and fits a phone. With `SCREENSHOTS`, saves it in that folder:
 * light, dark and narrow.
 */
export async function look(page: Page, name: string) {
  const wide = page.viewportSize() ?? assert.fail();
  const save = async (variant: string, colorScheme: 'light' | 'dark') => {
    if (!process.env.SCREENSHOTS) return;
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.${variant}.png` });
  };
  await page.getByLabel('Loading').first().waitFor({ state: 'detached' });
  assert.equal(await page.getByText('This cannot be shown').count(), 0, name);
  await save('dark', 'dark');
  await save('light', 'light');
  await page.setViewportSize({ width: 390, height: wide.height });
  await save('narrow', 'light');
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert(width <= 390, `${name} is ${width} pixels wide on a phone`);
  await page.setViewportSize(wide);
}

/** The browser's half of OpenID Connect's code flow with PKCE. */

import { api, Failure, ok } from './client';

export const CALLBACK = '/ui/callback';
const STORED = 'nomadpaas.flow.1';

interface Flow {
  state: string;
  verifier: string;
  returnTo: string;
}

function base64url(bytes: Uint8Array): string {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

export async function leaveForProvider(authorizationUrl: string) {
  if (!isSecureContext) throw new Failure('single sign-on needs the hub to be served over HTTPS');
  const returnTo = location.pathname + location.search;
  const flow: Flow = { state: random(), verifier: random(), returnTo };
  sessionStorage.setItem(STORED, JSON.stringify(flow));

  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(flow.verifier));
  const url = new URL(authorizationUrl);
  url.searchParams.set('redirect_uri', location.origin + CALLBACK);
  url.searchParams.set('state', flow.state);
  url.searchParams.set('code_challenge', base64url(new Uint8Array(digest)));
  location.assign(url);
}

export async function returnFromProvider(query: URLSearchParams) {
  const flow: Flow | null = JSON.parse(sessionStorage.getItem(STORED) ?? 'null');
  sessionStorage.removeItem(STORED);
  if (!flow || flow.state !== query.get('state')) {
    throw new Failure('that sign-in did not begin in this tab; try again');
  }
  const code = query.get('code');
  if (!code) {
    const why = query.get('error_description') ?? query.get('error') ?? 'it gave no code';
    throw new Failure(`the provider refused: ${why}`);
  }
  const body = { code: { code, verifier: flow.verifier, redirectUri: location.origin + CALLBACK } };
  return { issued: await ok(api.POST('/auth/oidc/token', { body })), returnTo: flow.returnTo };
}

/** Who is signed in. The credential stays in this tab, and goes when it closes. */

import { api, Failure, ok, type Schemas } from '../api/client';
import { CALLBACK, returnFromProvider } from '../api/oidc';
import { route } from './route.svelte';

type Credential = Schemas['IssuedToken'];
type Role = Schemas['Role'];

const STORED = 'nomadpaas.credential.1';
const RANK: Record<Role, number> = {
  planner: 0,
  viewer: 1,
  deployer: 2,
  operator: 3,
  owner: 4,
  admin: 5,
};

/** A token is renewed once it has less than this left. */
const RENEW_MS = 60_000;

class Session {
  identity = $state.raw<Schemas['Identity']>();
  /** Why the last session ended, or did not begin. */
  notice = $state('');
  #credential: Credential | null = JSON.parse(sessionStorage.getItem(STORED) ?? 'null');
  #renewal: Promise<void> | undefined;

  /** Whether the user holds `role` in `tenant`, or without one across the fleet. */
  may(role: Role, tenant?: string): boolean {
    const grants = this.identity?.grants ?? [];
    return grants.some((it) => RANK[it.role] >= RANK[role] && (!it.tenant || it.tenant === tenant));
  }

  maySomewhere(role: Role): boolean {
    return this.identity?.grants.some((it) => RANK[it.role] >= RANK[role]) ?? false;
  }

  async resume() {
    try {
      if (location.pathname === CALLBACK) {
        const query = new URLSearchParams(location.search);
        route.replace('/ui/');
        const { issued, returnTo } = await returnFromProvider(query);
        route.replace(returnTo);
        await this.begin(issued);
      } else if (this.#credential) {
        await this.begin(this.#credential);
      }
    } catch (thrown) {
      this.notice = Failure.of(thrown).message;
    }
  }

  async begin(credential: Credential) {
    if (!/^[!-~]+$/.test(credential.token)) throw new Failure('that is no API key or token');
    this.#credential = credential;
    this.identity = await ok(api.GET('/api/v1/whoami'));
    this.notice = '';
    sessionStorage.setItem(STORED, JSON.stringify(this.#credential));
  }

  /** Keeps the editor's drafts, for whoever signs in again. */
  end(notice = '') {
    if (this.identity) this.notice = notice;
    this.identity = undefined;
    this.#credential = null;
    sessionStorage.removeItem(STORED);
  }

  signOut() {
    this.end();
    sessionStorage.clear();
  }

  async token(): Promise<string | undefined> {
    const { refreshToken, expiresAt } = this.#credential ?? {};
    if (refreshToken && expiresAt && Date.parse(expiresAt) - Date.now() < RENEW_MS) {
      // A provider may take each refresh token only once.
      await (this.#renewal ??= this.#renew(refreshToken));
    }
    return this.#credential?.token;
  }

  async #renew(refreshToken: string) {
    const old = this.#credential;
    try {
      const issued = await ok(api.POST('/auth/oidc/token', { body: { refreshToken } }));
      if (this.#credential !== old) return;
      this.#credential = { ...issued, refreshToken: issued.refreshToken ?? refreshToken };
      sessionStorage.setItem(STORED, JSON.stringify(this.#credential));
    } catch (thrown) {
      // The old token serves until the hub refuses it.
      if (old && Failure.of(thrown).isFinal) old.refreshToken = null;
    } finally {
      this.#renewal = undefined;
    }
  }
}

export const session = new Session();

api.use({
  async onRequest({ request, schemaPath }) {
    const token = schemaPath.startsWith('/api/') && (await session.token());
    if (token) request.headers.set('Authorization', `Bearer ${token}`);
  },
  onResponse({ response, schemaPath }) {
    if (response.status === 401 && schemaPath.startsWith('/api/')) {
      session.end('your key or token has expired, or was revoked');
    }
  },
});

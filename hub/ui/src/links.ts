import type { AppId } from './api/client';

type Query = Record<string, string | number | undefined>;

export function href(segments: string[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const path = segments.filter(Boolean).map(encodeURIComponent).join('/');
  return `/ui/${path}${search.size ? `?${search}` : ''}`;
}

export const toCluster = (name: string, tab = '') => href(['fleet', name, tab]);
export const toTenant = (name: string, tab = '') => href(['tenants', name, tab]);

export const toApp = ({ tenant, env, name }: AppId, tab = '', query: Query = {}) =>
  href(['apps', tenant, env, name, tab], query);

export const toResource = ({ tenant, env, name }: AppId) => href(['resources', tenant, env, name]);
export const toGraph = (tenant: string, env: string) => href(['catalog', tenant, env]);

/** With no tenant it is the fleet's, and with no name the list. */
export const toSource = (tenant?: string, name = '') =>
  href([...(tenant ? ['tenants', tenant] : []), 'sources', name]);

export const toEditor = ({ tenant, env, name }: Partial<AppId>) =>
  href(['deploy'], { tenant, env, app: name });

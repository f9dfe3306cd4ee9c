/** A source is a tenant's, or with no tenant the fleet's. Each has routes of its own. */

import { api, ok } from '../../api/client';

export function listSources(tenant: string | undefined, query: object) {
  return tenant
    ? ok(api.GET('/api/v1/tenants/{tenant}/sources', { params: { path: { tenant }, query } }))
    : ok(api.GET('/api/v1/sources', { params: { query } }));
}

export function readSource(tenant: string | undefined, name: string) {
  return tenant
    ? ok(api.GET('/api/v1/tenants/{tenant}/sources/{name}', { params: { path: { tenant, name } } }))
    : ok(api.GET('/api/v1/sources/{name}', { params: { path: { name } } }));
}

export function syncSource(tenant: string | undefined, name: string, force: boolean) {
  const body = { force };
  if (!tenant)
    return ok(api.POST('/api/v1/sources/{name}/sync', { params: { path: { name } }, body }));
  const params = { path: { tenant, name } };
  return ok(api.POST('/api/v1/tenants/{tenant}/sources/{name}/sync', { params, body }));
}

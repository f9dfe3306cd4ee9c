/** A deploy in two steps, of which the second does just what the first showed. */

import { createPatch } from 'diff';
import { api, type AppId, at, ok, type Schemas } from '../../api/client';

export interface Draft {
  tenant: string;
  env: string;
  text: string;
}

export interface Review {
  draft: Draft;
  deployment: Schemas['Deployment'];
  /** The author has seen what the deploy would hurt, and goes ahead. */
  force: boolean;
  /** Against the newest revision, if there is one. */
  diff?: string;
  /** The headers that refuse the deploy if someone else's has come in between. */
  unmoved: Record<string, string>;
}

export async function documentOf(id: AppId) {
  const answer = await api.GET('/api/v1/tenants/{tenant}/apps/{app}', at(id));
  if (answer.response.status === 404) return undefined;
  const { path, query } = at(id).params;
  const params = { path: { ...path, revision: (await ok(answer)).revision }, query };
  const revision = await ok(
    api.GET('/api/v1/tenants/{tenant}/apps/{app}/revisions/{revision}', { params }),
  );
  return { text: revision.document ?? '', tag: answer.response.headers.get('ETag') ?? '*' };
}

function submit(
  { tenant, env, text }: Draft,
  options: { dryRun: boolean; force: boolean },
  headers = {},
) {
  return ok(
    api.POST('/api/v1/tenants/{tenant}/apps', {
      params: { path: { tenant }, query: { env, ...options } },
      headers: { 'Content-Type': 'application/yaml', ...headers },
      body: text,
      bodySerializer: (body) => body,
    }),
  );
}

export async function review(draft: Draft, force: boolean): Promise<Review> {
  const deployment = await submit(draft, { dryRun: true, force });
  const current = await documentOf(deployment.app);
  if (!current) return { draft, deployment, force, unmoved: { 'If-None-Match': '*' } };
  const diff = createPatch('', current.text, draft.text, '', '', { context: 2 });
  return {
    draft,
    deployment,
    force,
    diff: diff.includes('\n@@') ? diff : undefined,
    unmoved: { 'If-Match': current.tag },
  };
}

export const deploy = ({ draft, force, unmoved }: Review) =>
  submit(draft, { dryRun: false, force }, unmoved);

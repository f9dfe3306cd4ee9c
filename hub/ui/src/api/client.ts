import createClient from 'openapi-fetch';
import type { components, paths } from './schema';

export type Schemas = components['schemas'];

/** The hub's refusal, or with status 0 its silence. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly status = 0,
    readonly notes: Schemas['FieldNote'][] = [],
  ) {
    super(message);
  }

  static of(thrown: unknown): Failure {
    if (thrown instanceof Failure) return thrown;
    return new Failure(thrown instanceof Error ? thrown.message : String(thrown));
  }

  /** The hub would go ahead with `?force=true`, and says so. */
  get isForceable(): boolean {
    return this.status === 409 && this.message.includes('?force=true');
  }

  /** Asking again would only add to the audit log. */
  get isFinal(): boolean {
    return [400, 401, 403].includes(this.status);
  }
}

export const api = createClient<paths>({
  querySerializer(query) {
    // An empty filter is no filter.
    const given = Object.entries(query).filter(([, value]) => (value ?? '') !== '');
    return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  },
});

api.use({ onError: () => new Failure('the hub cannot be reached') });

interface Answer<T> {
  data?: T;
  error?: Partial<Schemas['Problem']>;
  response: Response;
}

/** The body of a successful answer. Any other throws a {@link Failure}. */
export async function ok<T>(request: Answer<T> | Promise<Answer<T>>): Promise<NonNullable<T>> {
  const { data, error, response } = await request;
  if (response.ok) return data as NonNullable<T>;
  // A proxy's error page is no problem document.
  const detail = error?.detail ?? `the hub answered ${response.status}`;
  throw new Failure(detail, response.status, error?.errors);
}

/** The lines of a stream, as many at a time as have arrived. */
export async function* lines(stream: ReadableStream<BufferSource>): AsyncGenerator<string[]> {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = (rest + chunk.value).split('\n');
    rest = parts.pop() ?? '';
    yield parts.filter(Boolean);
  }
}

export interface AppId {
  tenant: string;
  env: string;
  name: string;
}

/** The parameters that name an app, with more of the query. */
export function at<Query extends object>({ tenant, env, name }: AppId, query?: Query) {
  return { params: { path: { tenant, app: name }, query: { env, ...(query as Query) } } };
}

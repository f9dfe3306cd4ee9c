/** A small OpenID Connect provider on loopback, which signs in whoever comes. */

import { createHash, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

export const ISSUER = 'http://127.0.0.1:4801';
export const CLIENT = 'dashboard';

export async function startProvider(claims: object) {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const codes = new Map<string, URLSearchParams>();
  const refreshTokens = new Set<string>();
  const seen = { renewals: 0 };

  function issue(seconds: number) {
    const exp = Math.floor(Date.now() / 1000) + seconds;
    const parts = [{ alg: 'EdDSA' }, { iss: ISSUER, aud: CLIENT, exp, ...claims }];
    const message = parts
      .map((it) => Buffer.from(JSON.stringify(it)).toString('base64url'))
      .join('.');
    const signature = sign(null, Buffer.from(message), privateKey).toString('base64url');
    const refresh_token = randomUUID();
    refreshTokens.add(refresh_token);
    return { id_token: `${message}.${signature}`, access_token: 'opaque', refresh_token };
  }

  function redeem(form: URLSearchParams) {
    if (form.get('client_id') !== CLIENT) return undefined;
    if (form.get('grant_type') === 'refresh_token') {
      if (!refreshTokens.delete(form.get('refresh_token') ?? '')) return undefined;
      seen.renewals++;
      return issue(3600);
    }
    const asked = codes.get(form.get('code') ?? '');
    codes.delete(form.get('code') ?? '');
    const challenge = createHash('sha256')
      .update(form.get('code_verifier') ?? '')
      .digest('base64url');
    const isSame =
      asked?.get('code_challenge') === challenge &&
      asked.get('code_challenge_method') === 'S256' &&
      asked.get('redirect_uri') === form.get('redirect_uri');
    // So brief that the page has to renew it at once.
    return isSame ? issue(20) : undefined;
  }

  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', ISSUER);
    const json = (body: object, status = 200) =>
      response.writeHead(status).end(JSON.stringify(body));
    if (pathname === '/authorize') {
      const code = `a+b/${randomUUID()}`;
      codes.set(code, searchParams);
      const query = new URLSearchParams({ code, state: searchParams.get('state') ?? '' });
      response.writeHead(302, { location: `${searchParams.get('redirect_uri')}?${query}` }).end();
    } else if (pathname === '/token') {
      const tokens = redeem(new URLSearchParams(await text(request)));
      json(tokens ?? { error: 'invalid_grant' }, tokens ? 200 : 400);
    } else if (pathname === '/keys') {
      json({ keys: [publicKey.export({ format: 'jwk' })] });
    } else {
      json({
        issuer: ISSUER,
        jwks_uri: `${ISSUER}/keys`,
        authorization_endpoint: `${ISSUER}/authorize`,
        token_endpoint: `${ISSUER}/token`,
      });
    }
  });
  await once(server.listen(Number(new URL(ISSUER).port), '127.0.0.1').unref(), 'listening');
  return seen;
}

//! The hub's part in the authorization code flow. The browser holds the PKCE verifier and the
//! tokens. The hub only relays them, so the provider needs no CORS rule and the page no second
//! origin.

use nomadpaas_shared::api::sign_in::{AuthorizationCode, IssuedToken, TokenRequest};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use tokio::sync::Semaphore;
use url::form_urlencoded;

use super::{Provider, jwks};
use crate::model::{Refusal, Result};
use crate::state::State;

/// The route is public, so this bounds the requests that a flood sends on to the provider.
static PERMITS: Semaphore = Semaphore::const_new(8);

pub struct CodeFlow<'a> {
    provider: &'a Provider,
    client_id: &'a str,
}

#[derive(Deserialize)]
struct TokenResponse {
    id_token: Option<String>,
    access_token: Option<String>,
    refresh_token: Option<String>,
    error: Option<String>,
}

impl Provider {
    pub fn code_flow(&self) -> Option<CodeFlow<'_>> {
        Some(CodeFlow { provider: self, client_id: self.settings.client_id.as_deref()? })
    }
}

impl CodeFlow<'_> {
    pub async fn authorization_url(&self) -> Result<Url> {
        let mut url = self.provider.jwks.endpoints().await?.authorization;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", self.client_id),
            ("scope", &self.provider.settings.scopes.join(" ")),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Trades a code or a refresh token for a token, and checks that the hub would accept it.
    pub async fn redeem(&self, state: &State, request: &TokenRequest) -> Result<IssuedToken> {
        let busy = |_| {
            Refusal::TooFrequent.because("too many sign-ins are in progress; try again shortly")
        };
        let _permit = PERMITS.try_acquire().map_err(busy)?;
        let endpoint = self.provider.jwks.endpoints().await?.token;
        let answer = self.ask(endpoint, request).await.map_err(|error| {
            tracing::warn!("cannot ask the OIDC provider for a token: {error:#}");
            Refusal::Unavailable.because("the hub cannot reach the OIDC provider")
        })?;
        // An ID token's audience is the client. Any other is that of an access token.
        let is_for_client = self.provider.settings.audience == self.client_id;
        let token = if is_for_client { answer.id_token } else { answer.access_token };
        let token = token.ok_or_else(|| {
            let why = answer.error.as_deref().unwrap_or("it gave no token");
            Refusal::Unauthenticated.because(format!("the OIDC provider refused: {why}"))
        })?;
        let expires_at = self.provider.identify(state, &token).await?.expires_at;
        Ok(IssuedToken { token, expires_at, refresh_token: answer.refresh_token })
    }

    async fn ask(&self, endpoint: Url, request: &TokenRequest) -> anyhow::Result<TokenResponse> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", self.client_id)
            .extend_pairs(match request {
                TokenRequest::Code(AuthorizationCode { code, verifier, redirect_uri }) => vec![
                    ("grant_type", "authorization_code"),
                    ("code", code),
                    ("code_verifier", verifier),
                    ("redirect_uri", redirect_uri),
                ],
                TokenRequest::RefreshToken(token) => {
                    vec![("grant_type", "refresh_token"), ("refresh_token", token)]
                }
            })
            .finish();
        let request = (self.provider.jwks.client.post(endpoint))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form);
        jwks::read(request.send().await?).await
    }
}

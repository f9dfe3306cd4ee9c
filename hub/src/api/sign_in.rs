//! The dashboard's OIDC sign-in. These routes are public, since their callers have no token yet.

use std::sync::Arc;

use axum::{Extension, Json};
use nomadpaas_shared::api::sign_in::{IssuedToken, SignInOptions, TokenRequest};

use super::Middleware;
use super::extract::Body;
use crate::model::{Refusal, Result};

router! { get_sign_in_options; redeem_grant }

/// Read the OIDC provider's sign-in address
#[utoipa::path(get, path = "/auth/oidc", tag = "sign-in", security(()), responses((status = OK, body = SignInOptions)))]
async fn get_sign_in_options(
    Extension(middleware): Extension<Arc<Middleware>>,
) -> Result<Json<SignInOptions>> {
    let authorization_url = match middleware.authenticator.load().code_flow() {
        Some(flow) => Some(flow.authorization_url().await?.into()),
        None => None,
    };
    Ok(Json(SignInOptions { authorization_url }))
}

/// Exchange an authorization code or a refresh token for a token
///
/// The hub forwards the request to its OIDC provider, and stores nothing.
#[utoipa::path(
    post,
    path = "/auth/oidc/token",
    tag = "sign-in",
    security(()),
    request_body = TokenRequest,
    responses((status = OK, body = IssuedToken)),
)]
async fn redeem_grant(
    Extension(middleware): Extension<Arc<Middleware>>,
    Body(request): Body<TokenRequest>,
) -> Result<Json<IssuedToken>> {
    let unset = || {
        Refusal::NotFound.because(
            "single sign-on is not set up on this hub (it has no oidc.clientId); use an API key",
        )
    };
    let authenticator = middleware.authenticator.load();
    let flow = authenticator.code_flow().ok_or_else(unset)?;
    flow.redeem(&middleware.hub.state, &request).await.map(Json)
}

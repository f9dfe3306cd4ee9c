//! The push webhook of a Git source. It only triggers a sync, and its payload is not parsed. The
//! route is public: callers sign their request in place of sending a key.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use uuid::Uuid;

use super::HubState;
use super::extract::{Path, RawBody};
use crate::model::{Draft, Refusal, Result};
use crate::rules::gitops::sources;

/// Deliveries per source. Anyone who saw one can replay it, and each costs a write to the store.
const ALLOWANCE: Quota = Quota::per_second(NonZeroU32::MIN)
    .allow_burst(NonZeroU32::new(60).expect("the burst is not 0"));

static DELIVERIES: LazyLock<DefaultKeyedRateLimiter<Uuid>> =
    LazyLock::new(|| RateLimiter::keyed(ALLOWANCE));

router! { take_webhook }

/// Receive a Git server's push webhook
///
/// This starts a sync of the source. The body must be signed with the source's webhook secret in
/// `X-Hub-Signature-256` or `X-Hub-Signature`, or the secret itself must be in `X-Gitlab-Token`.
#[utoipa::path(post, path = "/hooks/git/{id}", tag = "sources", security(()), responses((status = NO_CONTENT, description = "The source will be synced")))]
async fn take_webhook(
    State(hub): HubState,
    Path(id): Path<Uuid>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<StatusCode> {
    let world = hub.state.world();
    let source = world.sources.values().find(|it| it.hook == id).filter(|source| {
        source.secrets(&hub.keys).is_ok_and(|it| is_signed(it.webhook.as_bytes(), &headers, &body))
    });
    let Some(source) = source else {
        let detail = "no source has this webhook, or the request is not signed with its secret";
        return Err(Refusal::Unauthenticated.because(detail));
    };
    if DELIVERIES.check_key(&id).is_err() {
        return Err(Refusal::TooFrequent
            .because("too many webhook deliveries; the source's next poll will find the commit"));
    }
    let wake = |draft: &mut Draft| {
        if let Some(source) = draft.sources.get(&source.id).cloned() {
            sources::request_sync(draft, &source, false);
        }
    };
    hub.state.update(wake).await.map(|()| StatusCode::NO_CONTENT)
}

/// GitHub, Gitea and Forgejo use the first header, and Bitbucket the second. GitLab signs nothing,
/// and sends the secret itself.
fn is_signed(secret: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let signature = ["x-hub-signature-256", "x-hub-signature"]
        .into_iter()
        .find_map(|name| hex::decode(headers.get(name)?.as_bytes().strip_prefix(b"sha256=")?).ok());
    let token = headers.get("x-gitlab-token");
    signature
        .is_some_and(|it| hmac::verify(&hmac::Key::new(HMAC_SHA256, secret), body, &it).is_ok())
        || token.is_some_and(|it| verify_slices_are_equal(it.as_bytes(), secret).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_servers_header_is_taken_only_with_the_secret() {
        let tag = hmac::sign(&hmac::Key::new(HMAC_SHA256, b"secret"), b"pushed");
        let signature = format!("sha256={}", hex::encode(tag));
        for (name, value) in [
            ("x-hub-signature-256", signature.as_str()),
            ("x-hub-signature", signature.as_str()),
            ("x-gitlab-token", "secret"),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert!(is_signed(b"secret", &headers, b"pushed"), "{name}");
            assert!(!is_signed(b"another", &headers, b"pushed"), "{name}");
        }
        assert!(!is_signed(b"secret", &HeaderMap::new(), b"pushed"));
    }
}

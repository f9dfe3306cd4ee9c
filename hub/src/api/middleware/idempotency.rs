//! `Idempotency-Key`: a request that is sent again gets its first answer, and changes nothing.
//!
//! A receipt is stored in the change's own transaction, and the answer is added to it afterwards.
//! So a crash between the two loses an answer, but never repeats a change.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use chrono::Utc;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::{Blob, Hash};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::{Middleware, attach};
use crate::api::extract;
use crate::model::{Caller, ChangeHook, Draft, Error, Refusal, Result, World};
use crate::state::{KeyWatch, Receipt};

pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// How long a receipt is kept: longer than any retry loop.
const KEPT: Duration = Duration::from_hours(24);

const MAX_KEY_BYTES: usize = 255;

/// A larger answer is a download, and is passed on without being kept.
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// What a receipt holds. It is encrypted, since a response may contain a secret, and a request's
/// hash would allow guessing a weak secret in the request.
#[derive(Serialize, Deserialize)]
struct Exchange {
    request: Hash,
    answer: Option<StoredResponse>,
}

impl Stored for Exchange {}

#[derive(Serialize, Deserialize)]
struct StoredResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: Blob,
}

/// The receipt ids of the requests that this replica is handling now.
pub type InFlight = Mutex<HashSet<Hash>>;

/// A lock on a receipt id, held while its request is handled.
struct Reservation {
    middleware: Arc<Middleware>,
    id: Hash,
    request: Hash,
    /// Fires if another replica stores the same receipt, which [`InFlight`] cannot see.
    other_replica: Arc<KeyWatch>,
}

pub async fn apply(
    State(middleware): State<Arc<Middleware>>,
    Extension(caller): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let key = if request.method().is_safe() { None } else { key(request.headers())? };
    let Some(id) = key.map(|key| Hash::of(&(&caller.credential, key))) else {
        return Ok(next.run(request).await);
    };
    let body = extract::peek(&mut request).await?;
    let reservation =
        Arc::new(Reservation::take(middleware, id, fingerprint(&request, &body)).await?);
    if let Some(response) = reservation.replay().await? {
        return Ok(response);
    }
    attach(&mut request, Arc::clone(&reservation) as Arc<dyn ChangeHook>);
    // Spawned, so that the response is stored even if the caller hangs up. That caller will retry.
    let handling = async move { reservation.keep(next.run(request).await).await };
    tokio::spawn(handling.in_current_span()).await.unwrap_or_else(|error| {
        match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_cancelled) => Err(Refusal::Unavailable.because("the hub is stopping")),
        }
    })
}

fn key(headers: &HeaderMap) -> Result<Option<&str>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    let key = key.to_str().ok().map(|key| key.trim_matches('"'));
    key.filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len())).map(Some).ok_or_else(|| {
        let detail = format!("an Idempotency-Key is 1 to {MAX_KEY_BYTES} characters of ASCII");
        Refusal::Invalid.because(detail)
    })
}

fn fingerprint(request: &Request, body: &[u8]) -> Hash {
    let target = request.uri().path_and_query().map(ToString::to_string);
    let conditions = [IF_MATCH, IF_NONE_MATCH]
        .map(|name| request.headers().get(name).map(HeaderValue::as_bytes));
    Hash::of(&(request.method().as_str(), target, conditions, Hash::of_bytes(body)))
}

impl Reservation {
    async fn take(middleware: Arc<Middleware>, id: Hash, request: Hash) -> Result<Self> {
        let other_replica = middleware.hub.state.watch_receipt(id).await;
        if !middleware.in_flight.lock().insert(id) {
            return Err(still_running());
        }
        Ok(Self { middleware, id, request, other_replica })
    }

    /// The stored response, if this request has been handled before.
    async fn replay(&self) -> Result<Option<Response>> {
        let hub = &self.middleware.hub;
        let receipt = hub.state.receipt(self.id).await?;
        let now = hub.state.trusted_now().await;
        let Some(receipt) = receipt.filter(|it| it.expires_at > now) else {
            return Ok(None);
        };
        let exchange: Exchange =
            hub.keys.at_rest.decrypt(self.id, &receipt.encrypted).ok_or_else(lost)?;
        if exchange.request != self.request {
            let detail = "this Idempotency-Key was used for another request; use a new one";
            return Err(Refusal::Reused.because(detail));
        }
        let StoredResponse { status, headers, body } = exchange.answer.ok_or_else(lost)?;
        let response = Response::builder().status(status).header(REPLAYED, "true");
        let response =
            headers.into_iter().fold(response, |it, (name, value)| it.header(name, value));
        response.body(body.0.into()).map(Some).map_err(|_| lost())
    }

    /// Adds a successful answer to the receipt. A refusal changed nothing, and may be tried again.
    async fn keep(&self, response: Response) -> Result<Response> {
        let is_small = response.body().size_hint().upper().is_some_and(|it| it <= MAX_ANSWER_BYTES);
        // `no-store` marks a cluster's credential, which the hub must not keep even encrypted.
        let may_keep = response.headers().get(CACHE_CONTROL).is_none_or(|it| it != "no-store");
        if !(response.status().is_success() && is_small && may_keep) {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(|_| lost())?;
        let headers = head.headers.iter();
        let headers = headers
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        let answer = StoredResponse {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: Blob(body.to_vec()),
        };
        let receipt = self.receipt(Some(answer));
        let put = |draft: &mut Draft| draft.put_receipt(self.id, &receipt);
        if let Err(error) = self.middleware.hub.state.update(put).await {
            tracing::error!("cannot keep the answer for an Idempotency-Key: {error}");
        }
        Ok(Response::from_parts(head, body.into()))
    }

    fn receipt(&self, answer: Option<StoredResponse>) -> Receipt {
        let exchange = Exchange { request: self.request, answer };
        let encrypted = self.middleware.hub.keys.at_rest.encrypt(self.id, &exchange);
        Receipt { expires_at: Utc::now() + KEPT, encrypted }
    }
}

impl ChangeHook for Reservation {
    fn before(&self, _: &World) -> Result<()> {
        if self.other_replica.has_fired() { Err(still_running()) } else { Ok(()) }
    }

    fn after(&self, draft: &mut Draft) {
        if !draft.is_empty() {
            draft.put_receipt(self.id, &self.receipt(None));
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.middleware.in_flight.lock().remove(&self.id);
    }
}

fn still_running() -> Error {
    Refusal::Conflict
        .because("a request with this Idempotency-Key is still running; try again shortly")
}

fn lost() -> Error {
    Refusal::Conflict.because(
        "a request with this Idempotency-Key has been acted on, but its answer was not kept; \
         read the result, or use a new key to send it again",
    )
}

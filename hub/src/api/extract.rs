//! Extractors that reject a bad request with a problem document, where axum's use plain text.

use std::borrow::Cow;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use nomadpaas_shared::{oam, text};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use tokio::time::timeout;

use super::rejection;
use crate::model::{Error, Refusal, Result, note};

/// Enough for the largest document at 10 KiB a second.
const BODY_DEADLINE: Duration = Duration::from_secs(30);

/// The same limit as on the files of a Git source.
const MAX_LARGE_BODY_BYTES: usize = 8 << 20;

/// The body as it was sent, of at most `LIMIT` bytes.
pub struct RawBody<const LIMIT: usize = { oam::MAX_DOCUMENT_BYTES }>(pub Bytes);

/// A body that holds many documents.
pub type LargeBody = RawBody<MAX_LARGE_BODY_BYTES>;

impl<const LIMIT: usize, S: Send + Sync> FromRequest<S> for RawBody<LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read_body(request, LIMIT).await.map(Self)
    }
}

async fn read_body(mut request: Request, limit: usize) -> Result<Bytes> {
    DefaultBodyLimit::max(limit).apply(&mut request);
    let body = timeout(BODY_DEADLINE, Bytes::from_request(request, &())).await;
    let late = |_| Refusal::TooSlow.because(format!("the body took over {BODY_DEADLINE:?}"));
    body.map_err(late)?.map_err(|failure| {
        if failure.status() == StatusCode::PAYLOAD_TOO_LARGE {
            Refusal::TooLarge.because(format!("the body is larger than {} KiB", limit / 1024))
        } else {
            Refusal::Invalid.because("the body did not arrive whole; send the request again")
        }
    })
}

/// Reads the body, and leaves it in the request for the handler.
pub async fn peek(request: &mut Request) -> Result<Bytes> {
    let has_many = request.uri().path().ends_with("/deployments");
    let reading = Request::new(std::mem::take(request.body_mut()));
    let limit = if has_many { MAX_LARGE_BODY_BYTES } else { oam::MAX_DOCUMENT_BYTES };
    let bytes = read_body(reading, limit).await?;
    *request.body_mut() = bytes.clone().into();
    Ok(bytes)
}

/// A JSON body, whatever its `Content-Type`. No body at all reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // An ignored `?dryRun=true` would do just what its sender meant to avoid.
        if request.uri().query().is_some_and(|query| !query.is_empty()) {
            return Err(Refusal::Invalid.because("this route takes no query parameters"));
        }
        json(&read_body(request, oam::MAX_DOCUMENT_BYTES).await?).map(Self)
    }
}

pub fn json_text(body: &[u8]) -> Result<Cow<'_, str>> {
    text::decode(body)
        .map_err(|error| Refusal::Invalid.because(format!("the body is not JSON: {error}")))
}

pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = json_text(bytes)?;
    let json = if json.trim_ascii().is_empty() { "{}" } else { &json };
    let mut reader = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| invalid_json(pointer(error.path()), error.inner()))?;
    reader.end().map_err(|error| invalid_json(String::new(), &error))?;
    Ok(value)
}

fn pointer(path: &serde_path_to_error::Path) -> String {
    let segments = path.iter().filter_map(|segment| match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.replace('~', "~0").replace('/', "~1")),
        Segment::Enum { .. } | Segment::Unknown => None,
    });
    segments.fold(String::new(), |pointer, segment| pointer + "/" + &segment)
}

fn invalid_json(mut pointer: String, error: &serde_json::Error) -> Error {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _position)| cause);
    // Serde blames the object for a missing field, but the caller is looking for the field.
    if let Some(field) = cause.strip_prefix("missing field ") {
        pointer = format!("{pointer}/{}", field.trim_matches('`'));
    }
    let detail = if error.is_data() {
        let field = pointer.trim_start_matches('/').replace('/', ".");
        rejection::of_value("field", &field, cause)
    } else {
        format!("the body is not JSON: {text}")
    };
    let location = oam::Location { pointer, line: u32::try_from(error.line()).ok() };
    Error::Refused(Refusal::Invalid, vec![note(location, detail)])
}

/// Reads the text after a URL's `?`.
pub fn query<T: DeserializeOwned>(text: &str) -> Result<T> {
    let uri = Uri::try_from(format!("/?{text}"));
    let uri =
        uri.map_err(|error| Refusal::Invalid.because(format!("cannot read the query: {error}")))?;
    let query = extract::Query::try_from_uri(&uri);
    query.map(|query| query.0).map_err(|failure| rejection::of_query(&failure))
}

/// Declares an extractor that works as axum's of the same name.
macro_rules! refusing {
    ($name:ident, $explain:path) => {
        pub struct $name<T>(pub T);

        impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for $name<T> {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
                match extract::$name::from_request_parts(parts, state).await {
                    Ok(extract::$name(value)) => Ok(Self(value)),
                    Err(failure) => Err($explain(&failure)),
                }
            }
        }
    };
}

refusing!(Query, rejection::of_query);
refusing!(Path, rejection::of_path);

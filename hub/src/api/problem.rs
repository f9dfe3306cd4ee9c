//! Errors as RFC 9457 problem documents.

use std::any::Any;

use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use nomadpaas_shared::api::{FieldNote, Problem};

use crate::model::{Error, Refusal, StoreError};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused, in words that may be logged.
#[derive(Clone)]
pub struct Reason(pub String);

impl Reason {
    fn of(refusal: Refusal, detail: &str, notes: &[FieldNote]) -> Self {
        if refusal != Refusal::Invalid {
            return Self(detail.to_owned());
        }
        // The detail may quote the body, and so a secret.
        Self(match notes.first().filter(|note| !note.pointer.is_empty()) {
            Some(note) => format!("{} is not valid", note.pointer),
            None => "the request is not valid".into(),
        })
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let detail = self.to_string();
        match self {
            Self::Refused(refusal, notes) => {
                let reason = Reason::of(refusal, &detail, &notes);
                (Extension(reason), problem(status(refusal), detail, notes)).into_response()
            }
            Self::Store(error) => {
                tracing::error!("{error}");
                let detail = match error {
                    StoreError::Full => detail,
                    _ => "the hub cannot use its store; try again later".into(),
                };
                problem(StatusCode::SERVICE_UNAVAILABLE, detail, Vec::new())
            }
        }
    }
}

fn status(refusal: Refusal) -> StatusCode {
    match refusal {
        Refusal::Invalid => StatusCode::BAD_REQUEST,
        Refusal::Unauthenticated => StatusCode::UNAUTHORIZED,
        Refusal::Forbidden => StatusCode::FORBIDDEN,
        Refusal::NotFound => StatusCode::NOT_FOUND,
        Refusal::Conflict => StatusCode::CONFLICT,
        Refusal::Stale => StatusCode::PRECONDITION_FAILED,
        Refusal::Reused => StatusCode::UNPROCESSABLE_ENTITY,
        Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
        Refusal::TooFrequent => StatusCode::TOO_MANY_REQUESTS,
        Refusal::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn problem(status: StatusCode, detail: String, errors: Vec<FieldNote>) -> Response {
    let title = status.canonical_reason().unwrap_or_default().to_owned();
    let problem =
        Problem { r#type: "about:blank".into(), title, status: status.as_u16(), detail, errors };
    let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(problem)).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// The panic's own text has gone to standard error, and is not for the caller.
pub fn panicked(_: Box<dyn Any + Send>) -> Response {
    tracing::error!("the request ended in a panic; this is a bug in the hub");
    let detail =
        "the hub had an internal error; an admin can find it in the hub's log by this request's id"
            .into();
    problem(StatusCode::INTERNAL_SERVER_ERROR, detail, Vec::new())
}

pub async fn no_route(uri: Uri) -> Error {
    let path = uri.path();
    Refusal::NotFound.because(format!("there is no route {path}; /api/v1/openapi.json lists them"))
}

pub async fn no_method(method: Method, uri: Uri) -> Response {
    let detail = format!("{} does not take {method}", uri.path());
    problem(StatusCode::METHOD_NOT_ALLOWED, detail, Vec::new())
}

//! One request to a server, and the ways to read its answer.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Result;
use super::http::Http;
use super::json_stream::JsonStream;
use crate::model::error::{ApiError, Fault};

/// A request that has not been sent yet. Each `async` method sends it.
#[must_use]
pub struct Call<'a> {
    pub http: &'a Http,
    pub request: RequestBuilder,
}

impl Call<'_> {
    pub fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), ..self }
    }

    pub fn query(self, pairs: &impl Serialize) -> Self {
        self.with(|request| request.query(pairs))
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.with(|request| request.json(body))
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|request| request.timeout(timeout))
    }

    /// The response, whatever its status.
    pub fn send(self) -> impl Future<Output = Result<Response>> {
        self.http.send(self.request)
    }

    /// The response, if its status is a success.
    pub async fn success(self) -> Result<Response> {
        self.http.check(self.send().await?).await
    }

    /// Expects a success, and ignores the body.
    pub async fn done(self) -> Result<()> {
        self.success().await.map(drop)
    }

    /// Reads the body as JSON.
    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        self.http.read(self.success().await?).await
    }

    /// Reads one part of the body, such as `/data/version`: see [`Http::read_at`].
    pub async fn read_at<T: DeserializeOwned>(self, pointer: &str) -> Result<T> {
        self.http.read_at(self.success().await?, pointer).await
    }

    /// Passes on each item of a JSON list as it arrives, so that a long list is never in memory.
    pub async fn for_each<T: DeserializeOwned>(self, take: impl FnMut(T)) -> Result<()> {
        JsonStream::new(self.http, self.success().await?).for_each(take).await
    }

    /// Reads a JSON list, which Go writes as `null` if it is empty.
    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.read().await.map(Option::unwrap_or_default)
    }
}

/// Turns a 404 into `None`.
pub fn optional<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(ApiError { fault: Fault::Refused { status: StatusCode::NOT_FOUND, .. }, .. }) => {
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

/// Turns a refusal whose reason contains `words` into `None`.
pub fn unless_says<T>(words: &str, answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.says(words) => Ok(None),
        answer => answer.map(Some),
    }
}

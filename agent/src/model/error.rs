//! The errors of a reconcile and of a call to a server, and how each is reported.

use std::borrow::Cow;

use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::wire::Rejection;
use reqwest::StatusCode;

/// Why a reconcile did not finish. The variant decides the status, and `failed` can make the hub
/// roll a revision back. So there is no conversion from `anyhow::Error`: each caller has to choose.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    /// A call to a server failed. Its [`Fault`] says whether another try may help.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// What the pass read has changed since, or this agent may no longer be the writer.
    #[error("something else changed the cluster at the same time; trying again")]
    Conflict,
    /// A later pass may succeed with no one's help.
    #[error("{0}")]
    Retry(Cow<'static, str>),
    /// Trying again will not help: a person has to fix the cause.
    #[error("{0}")]
    Terminal(String),
}

pub type Result<T, E = ReconcileError> = std::result::Result<T, E>;

impl ReconcileError {
    pub const fn retry(reason: &'static str) -> Self {
        Self::Retry(Cow::Borrowed(reason))
    }
}

impl From<ReconcileError> for Condition {
    fn from(error: ReconcileError) -> Self {
        let phase = match &error {
            ReconcileError::Api(ApiError { fault: Fault::Unreachable(..), .. }) => Phase::Unknown,
            // Nomad was restored or wiped, and the namespace is about to be made again.
            ReconcileError::Api(error) if error.says("nonexistent namespace") => Phase::Progressing,
            ReconcileError::Conflict | ReconcileError::Retry(_) => Phase::Progressing,
            ReconcileError::Api(_) | ReconcileError::Terminal(_) => Phase::Failed,
        };
        Self::new(phase, error.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{server} {fault}")]
pub struct ApiError {
    pub server: &'static str,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The server could not be reached or is in an outage, so the same request may work later.
    #[error("is unreachable: {1}")]
    Unreachable(Outage, String),
    #[error("denied {request} to the agent's token: {reason}")]
    Denied { request: String, reason: String },
    #[error("refused {request}: {reason}")]
    Refused { request: String, status: StatusCode, reason: String },
    #[error("gave an answer that cannot be read: {0}")]
    Unreadable(String),
}

/// How far a request got before it failed with [`Fault::Unreachable`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outage {
    /// The connection failed, broke or timed out.
    Connection,
    /// The server was reached, and TLS failed.
    Tls,
    /// The server answered that it cannot serve now, for example because it has no leader.
    Server,
}

impl ApiError {
    /// Whether the server refused or denied the request, with `words` in its reason.
    pub fn says(&self, words: &str) -> bool {
        matches!(&self.fault, Fault::Denied { reason, .. } | Fault::Refused { reason, .. }
            if reason.contains(words))
    }
}

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Self {
        match error.fault {
            Fault::Refused { .. } => Self::Conflict(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<ReconcileError> for Rejection {
    fn from(error: ReconcileError) -> Self {
        match error {
            ReconcileError::Api(error) => error.into(),
            ReconcileError::Terminal(reason) => Self::Conflict(reason),
            ReconcileError::Conflict | ReconcileError::Retry(_) => {
                Self::Unavailable(error.to_string())
            }
        }
    }
}

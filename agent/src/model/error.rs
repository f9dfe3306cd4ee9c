//! Why a pass, or one step of it, did not get through.

use nomadpaas_shared::model::status::{Condition, Phase};

use crate::clients::{ApiError, Fault};

#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// Nothing was changed, and the next pass starts from what is there now.
    #[error("the cluster changed meanwhile; trying again")]
    Overtaken,
    #[error("waiting for {0}")]
    Waiting(&'static str),
    /// It takes a person to put this right.
    #[error("{0}")]
    Blocked(String),
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(|error| Self::Blocked(format!("{error:#}")), Self::Api)
    }
}

impl From<Setback> for Condition {
    fn from(setback: Setback) -> Self {
        let phase = match &setback {
            Setback::Api(ApiError { fault: Fault::Unreachable(_), .. }) => Phase::Unknown,
            // Nomad was restored or wiped, and the namespace is about to be made again.
            Setback::Api(error) if error.says("nonexistent namespace") => Phase::Progressing,
            Setback::Overtaken | Setback::Waiting(_) => Phase::Progressing,
            Setback::Api(_) | Setback::Blocked(_) => Phase::Failed,
        };
        Self::new(phase, setback.to_string())
    }
}

//! [`Call`], the extractor that most handlers start with.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::oam::Manifest;
use uuid::Uuid;

use super::middleware::IsPlanner;
use crate::model::{Actor, Caller, Draft, EventKind, Result, World};
use crate::rules::guards::Guard;
use crate::state::Hub;

/// A request that the middleware has admitted.
pub struct Call {
    pub hub: Arc<Hub>,
    pub caller: Caller,
    /// The author of the request's changes. It carries the middleware's hooks into their transaction.
    pub actor: Actor,
    is_planner: IsPlanner,
}

impl FromRequestParts<Arc<Hub>> for Call {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, Infallible> {
        let found = &parts.extensions;
        let call = || {
            let (caller, actor) = (found.get().cloned()?, found.get().cloned()?);
            Some(Self { hub: Arc::clone(hub), caller, actor, is_planner: *found.get()? })
        };
        Ok(call().expect("admission comes first"))
    }
}

impl Call {
    /// Runs `decide` on a draft and stores the result, in the caller's name.
    pub async fn change<T>(&self, decide: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        self.hub.state.change(self.actor.clone(), decide).await
    }

    /// Stores an event about `app`, and nothing else.
    pub async fn record(&self, kind: EventKind, app: &AppId, message: &str) -> Result<()> {
        self.hub
            .state
            .update_as(self.actor.clone(), |it| it.event(kind.clone(), app, message))
            .await
    }

    /// A plan says whether anything would change, so a planner could test guesses at a secret's value
    /// with it. Its file's inline values are therefore replaced by one that no secret has.
    pub fn hide_secrets_from_planner(&self, file: Manifest) -> Manifest {
        if self.is_planner.0 { file.with_inline_values(&Uuid::new_v4().to_string()) } else { file }
    }

    pub fn guard<'a>(&'a self, before: &'a World, after: &'a Draft, force: bool) -> Guard<'a> {
        Guard { keys: &self.hub.keys, before, after, force: force.into() }
    }
}

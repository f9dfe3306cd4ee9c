//! Answers the hub's requests about overrides and reverts.

use anyhow::ensure;
use nomadpaas_shared::api::site::{OverrideView, Proposal, SiteRequest};
use nomadpaas_shared::wire::{Answer, Rejection};
use serde::Serialize;

use crate::model::error::ReconcileError;
use crate::model::local::{Override, Replacement};
use crate::store::Store;
use crate::store::cluster::local;
use crate::store::cluster::operator::{NotFound, Operator};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Overrides(Vec<OverrideView>),
    Proposal(Proposal),
    Done,
}

pub async fn answer(store: &Store, request: SiteRequest) -> Answer<Reply> {
    reply(store, request).await.map_err(|error| {
        let reason = format!("{error:#}");
        match error.downcast_ref() {
            None if error.is::<NotFound>() => Rejection::NotFound(reason),
            None | Some(ReconcileError::Terminal(_)) => Rejection::Conflict(reason),
            Some(_) => Rejection::Unavailable(reason),
        }
    })
}

async fn reply(store: &Store, request: SiteRequest) -> anyhow::Result<Reply> {
    let intents = store.intents();
    let override_of = |app| match intents.replacement(app) {
        Some(Replacement::Override(it)) => Some(it),
        _ => None,
    };
    match &request {
        SiteRequest::Overrides => {
            let overrides = intents.overlay.apps().filter_map(override_of);
            return Ok(Reply::Overrides(overrides.map(Override::view).collect()));
        }
        SiteRequest::Proposal(app) => {
            let it =
                override_of(app).ok_or_else(|| NotFound(format!("{app} is not overridden")))?;
            let (id, note, document) = (it.id(), it.note.clone(), it.document.clone());
            return Ok(Reply::Proposal(Proposal { id, note, document }));
        }
        SiteRequest::Accept { app, id, version } => {
            local::update(store, Some(app), |decisions| {
                if let Some(it) = &mut decisions.r#override {
                    ensure!(
                        it.id() == *id,
                        "the override was replaced meanwhile, {}; review the new one with \
                         `nomadpaas override list`",
                        it.note
                    );
                    it.accepted = Some(*version);
                }
                Ok(())
            })
            .await??;
        }
        SiteRequest::Revert { app, by } => {
            Operator::new(store, by.clone(), "")?.withdraw(app).await?;
        }
        SiteRequest::Retry { app, by } => {
            Operator::new(store, by.clone(), "")?.retry(app).await?;
        }
    }
    Ok(Reply::Done)
}

//! Provisions claims, and writes the secrets that their apps connect with.
//!
//! A claim arrives as an app of one component. Its resource is that component's [`job`], or what an
//! OpenTofu module makes in a [`cloud`]. Passwords and outputs never leave the cluster: they are in
//! its secret store, and encrypted in the claim's [`record`].

mod cloud;
mod job;
mod record;

pub use job::changing_keys;
use nomadpaas_shared::model::app::{Claim, Component, DeletionPolicy, Provider};
use nomadpaas_shared::model::intent::Cause;
use nomadpaas_shared::model::status::Condition;
use nomadpaas_shared::names::AppId;
use record::ClaimEntry;
pub use record::{Record, all_retained, connection, forget_retained};

use crate::model::intents::ClaimApp;
use crate::store::cluster::Entry;
use crate::writer::jobs::{AppRecord, DesiredApp, Observed, Outcome};
use crate::writer::{Result, Term};

/// One pass over a claim.
struct Pass<'a> {
    term: &'a Term<'a>,
    desired: DesiredApp<'a>,
    component: &'a Component,
    claim: &'a Claim,
}

/// Does for a claim what [`jobs::reconcile`](super::jobs::reconcile) does for an ordinary app.
pub async fn reconcile(
    term: &Term<'_>,
    desired: DesiredApp<'_>,
    ClaimApp { component, claim }: ClaimApp<'_>,
    seen: Observed,
) -> Result<Outcome> {
    let pass = Pass { term, desired, component, claim };
    match &claim.provider {
        Provider::Job(connection) => Box::pin(job::reconcile(&pass, connection, seen)).await,
        Provider::Module(module) => Box::pin(cloud::reconcile(&pass, module)).await,
    }
}

/// Removes what a claim has besides jobs and volumes. Returns a condition until that is done.
pub async fn release<'a>(
    term: &'a Term<'a>,
    entry: &mut Entry<'a, AppRecord>,
    id: &AppId,
    cause: Cause,
) -> Result<Option<Condition>> {
    // To erase retained data, a claim is made and deleted again. This cluster may have seen only
    // the deletion.
    let record = match record::current(entry) {
        None if cause == Cause::Destroyed => record::retained(term.store, id).await?,
        current => current,
    };
    let Some(record) = record else { return Ok(None) };
    let destroys = destroys(cause, record.policy);
    let mut claim_entry = ClaimEntry { term, id, record, entry };
    if let Some(condition) = Box::pin(cloud::release(&mut claim_entry, destroys)).await? {
        return Ok(Some(condition));
    }
    Box::pin(claim_entry.conclude(destroys)).await.map(|()| None)
}

fn destroys(cause: Cause, policy: DeletionPolicy) -> bool {
    match cause {
        Cause::Destroyed => true,
        // The tenant was deleted, and the hub has not taken the claim's policy into account.
        Cause::Purged => policy == DeletionPolicy::Delete,
        Cause::Deleted | Cause::Moved => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_removal_destroys_only_what_a_claim_does_not_retain() {
        assert!(destroys(Cause::Purged, DeletionPolicy::Delete));
        assert!(!destroys(Cause::Purged, DeletionPolicy::Retain));
        assert!(!destroys(Cause::Moved, DeletionPolicy::Delete));
    }
}

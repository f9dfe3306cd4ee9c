//! Recovering CA rotations and revocations, so that a restore lets nobody back in.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::tls::{Epoch, Pin};
use serde::{Deserialize, Serialize};

use super::carrier::Payload;
use super::roll_call;
use crate::model::{About, Draft, EventKind, Revocations, Trust};
use crate::rules::access::revocation;
use crate::rules::authority::{edit, is_complete, stop_awaiting};
use crate::rules::{clusters, enrolment, members, rekey};

/// CA rotation state, and the revoked agents, API keys and clusters. The hub stores an encrypted
/// copy on every agent, to get it back after a restore. Merging an old copy undoes nothing, because
/// `awaited` only shrinks and the rest only grows.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct RecoveryData {
    epoch: Epoch,
    oldest: Epoch,
    awaited: BTreeSet<Pin>,
    revoked: Vec<(Pin, DateTime<Utc>)>,
    #[serde(default, skip_serializing_if = "Revocations::is_empty")]
    revocations: Revocations,
}

impl Stored for RecoveryData {}

impl Payload for RecoveryData {}

impl RecoveryData {
    /// The owner that its encryption names. It belongs to no one app or cluster.
    pub const OWNER: &str = "trust";

    /// The limit of each list, which makes at most 310 KiB. The newest revocations are kept, as a
    /// backup is likeliest to lack them.
    pub const MAX_KEYS: usize = 1000;

    pub fn of(trust: &Trust) -> Self {
        let mut revoked: Vec<_> = trust.revoked.iter().map(|(id, at)| (*id, *at)).collect();
        revoked.sort_unstable_by_key(|(_, at)| Reverse(*at));
        revoked.truncate(Self::MAX_KEYS);
        let awaited = trust.awaited.iter().take(Self::MAX_KEYS).copied().collect();
        let Trust { epoch, oldest, .. } = *trust;
        Self { epoch, oldest, awaited, revoked, revocations: trust.revocations.clone() }
    }

    /// The part that only admins and agents can change.
    #[must_use]
    pub fn without_tenants_keys(mut self) -> Self {
        self.revocations.keys.retain(|_, key| key.tenant.is_none());
        self
    }

    /// What a certificate from the CA of `epoch` proves: that the hub once rotated to that CA.
    pub fn of_epoch(epoch: Epoch) -> Self {
        Self { epoch, ..Self::of(&Trust::default()) }
    }
}

/// Recovers what an agent shows that the hub decided and then lost.
pub fn recover(draft: &mut Draft, recovery_data: &RecoveryData) {
    // If an agent connects to a hub that knows of none, the hub's store was lost.
    if draft.members.is_empty() && draft.roll_call().is_none() {
        roll_call::begin(draft, true);
    }
    merge(draft, recovery_data, "an agent");
}

/// Recovers what `recovery_data` has and the hub lacks. `origin` is where it was kept, for events.
pub fn merge(draft: &mut Draft, recovery_data: &RecoveryData, origin: &str) {
    merge_certificates(draft, recovery_data, origin);
    let keys = revocation::merge(draft, &recovery_data.revocations).keys.len();
    let clusters = clusters::merge_deletions(draft, &recovery_data.revocations);
    if keys + clusters > 0 {
        let message = format!(
            "recovered from {origin} the revocation of {keys} API keys and the deletion of \
             {clusters} clusters"
        );
        draft.event(EventKind::HubMerge, About::Hub, message);
    }
}

fn merge_certificates(draft: &mut Draft, recovery_data: &RecoveryData, origin: &str) {
    let RecoveryData { epoch, oldest, awaited, revoked, .. } = recovery_data;
    if *oldest == draft.trust().oldest && is_complete(awaited) {
        stop_awaiting(draft, |key| !awaited.contains(key));
    }
    let known = draft.trust();
    let lost: Vec<_> = revoked.iter().filter(|(id, _)| !known.revoked.contains_key(id)).collect();
    if *epoch <= known.epoch && *oldest <= known.oldest && lost.is_empty() {
        return;
    }
    let (epoch, oldest) = (known.epoch.max(*epoch), known.oldest.max(*oldest));
    edit(draft, |trust| {
        if oldest > trust.oldest {
            trust.awaited.clone_from(awaited);
        }
        (trust.epoch, trust.oldest) = (epoch, oldest);
        trust.revoked.extend(lost.iter().map(|&&revocation| revocation));
    });
    for (id, revoked_at) in &lost {
        if let Some(member) = draft.members.get(id).cloned() {
            members::void_token(draft, &member);
            // The rotation that followed the revocation may have been lost with it.
            rekey::mark_exposed(draft, member.cluster_id);
        } else {
            let why = "an agent that the backup lacks was revoked, and may have used it";
            enrolment::void_tokens(draft, why, |token| token.issued_at < Some(*revoked_at));
        }
    }
    let message = format!(
        "recovered from {origin} that CAs {oldest} to {epoch} are in use, and {} revocations",
        lost.len()
    );
    draft.event(EventKind::HubMerge, About::Hub, message);
}

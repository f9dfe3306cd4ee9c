//! Which agents may connect.
//!
//! A certificate says who an agent is, whatever its age. That the hub has no record of an agent is
//! no reason to refuse it, since the hub may have been restored.

use std::sync::Arc;

use nomadpaas_shared::api::EnrolledAgent;
use nomadpaas_shared::tls::Epoch;

use super::recovery::recovery_data::{self, RecoveryData};
use super::{authority, enrolment, rekey};
use crate::model::{
    AgentCert, AgentId, Cluster, Draft, Error, EventKind, Member, Refusal, Result, Validity, World,
};

/// Refuses an agent that may not be connected, or may no longer be.
pub fn check(world: &World, cert: &AgentCert) -> Result<()> {
    enrolment::cluster_of(world, &cert.agent)?;
    let trust = world.trust();
    if let Some(at) = trust.revoked.get(&cert.agent.key) {
        return Err(must_rejoin(&format!("it was revoked at {}", enrolment::seconds(*at))));
    }
    match world.members.get(&cert.agent.key) {
        Some(member) if cert.key != member.current_key && cert.epoch <= member.epoch => {
            Err(must_rejoin(
                "its key has been replaced, so there is another copy of its data directory",
            ))
        }
        _ if cert.epoch >= trust.oldest || trust.awaited.contains(&cert.key) => Ok(()),
        // The member's record is from a backup, and its CA was retired after that.
        Some(member)
            if cert.key == member.current_key && authority::is_complete(&trust.awaited) =>
        {
            Err(must_rejoin("its CA is retired, and the hub no longer accepts its key"))
        }
        Some(_) => Ok(()),
        None => Err(Refusal::Forbidden.because(
            "its CA is retired, and the hub has no record of its key; join with a new token",
        )),
    }
}

/// Refuses a certificate that could have been made with a stolen, earlier `hub.key`. That is one
/// from a CA before `base`, unless it is for the recorded key of an agent that has yet to renew.
/// Check this before believing the agent's recovery data, which the thief could encrypt too.
pub fn check_issuer(world: &World, base: Epoch, cert: &AgentCert) -> Result<()> {
    // The hub may have been restored or rebuilt since, and know the key only as an awaited one.
    let is_awaited = || world.trust().awaited.contains(&cert.key);
    let is_known = || match world.members.get(&cert.agent.key) {
        Some(it) if it.cluster_id != cert.agent.cluster_id => false,
        Some(it) if it.current_key == cert.key => true,
        _ => is_awaited() && world.members.values().all(|it| it.current_key != cert.key),
    };
    if cert.epoch >= base || is_known() {
        return Ok(());
    }
    Err(Refusal::Forbidden.because(
        "hub.key has been rotated, and the hub has no record of its key; join with a new token",
    ))
}

pub(super) fn must_rejoin(why: &str) -> Error {
    Refusal::Forbidden.because(format!("{why}; empty the data directory and join with a new token"))
}

/// Checks an agent that has proved its key, and records whatever that tells the hub. From its first
/// use of a new key, the old one is void.
pub fn admit(draft: &mut Draft, cert: &AgentCert) -> Result<()> {
    check(draft, cert)?;
    recovery_data::recover(draft, &RecoveryData::of_epoch(cert.epoch));
    // A restored hub may have forgotten that the cluster is in use.
    draft.put(Cluster { enrolled: true, ..enrolment::cluster_of(draft, &cert.agent)?.clone() });
    let AgentId { cluster, cluster_id, node, key: id } = cert.agent.clone();
    let member = if let Some(known) = draft.members.get(&id).cloned() {
        if known.current_key != cert.key {
            authority::stop_awaiting(draft, |key| *key == known.current_key);
        }
        // It may have joined again since the backup, with another cluster id or node name.
        let (current_key, epoch) = (cert.key, cert.epoch.max(known.epoch));
        Member { cluster_id, node, current_key, epoch, ..Member::clone(&known) }
    } else {
        let message = format!("recovered the enrolment of the node {node}");
        draft.event(EventKind::HubMerge, &cluster, message);
        new(draft, cert)
    };
    draft.put(member);
    rekey::advance(draft, &cluster);
    Ok(())
}

/// Like [`admit`], for an agent that is connecting. The hub records a new key as it renews one, so
/// any other key is from before a restore or a lost answer, or was made with a stolen `hub.key`.
pub fn admit_on_connection(draft: &mut Draft, cert: &AgentCert) -> Result<()> {
    let known = draft.members.get(&cert.agent.key).filter(|it| it.current_key != cert.key);
    if let Some(known) = known.cloned() {
        draft.put(Member { had_unknown_key: true, ..Member::clone(&known) });
    }
    admit(draft, cert)
}

/// Revokes an agent at its own request. It deletes its keys itself, so no key is rotated and its
/// join token stays valid.
pub fn depart(draft: &mut Draft, cert: &AgentCert) -> Result<()> {
    let (AgentId { cluster, node, key, .. }, now) = (&cert.agent, draft.now);
    if !draft.trust().revoked.contains_key(key) {
        admit(draft, cert)?;
        authority::edit(draft, |trust| _ = trust.revoked.insert(*key, now));
        let message = format!("revoked the agent {key:.16} of the node {node}, which has left");
        draft.event(EventKind::AgentRevoke, cluster, message);
    }
    Ok(())
}

/// The record of a new agent. A node that joins again may have kept its journal, so it continues
/// from the journal position of the last agent on that node.
pub(super) fn new(draft: &Draft, AgentCert { agent, key, epoch, .. }: &AgentCert) -> Member {
    let same_name =
        draft.members.values().filter(|it| it.cluster == agent.cluster && it.node == agent.node);
    let predecessor = same_name.max_by_key(|it| it.enrolled_at);
    Member {
        id: agent.key,
        cluster: agent.cluster.clone(),
        cluster_id: agent.cluster_id,
        node: agent.node.clone(),
        current_key: *key,
        epoch: *epoch,
        token: None,
        had_unknown_key: false,
        enrolled_at: draft.now,
        journal: predecessor.map(|it| it.journal.clone()).unwrap_or_default(),
    }
}

/// The cluster's agents, including revoked ones.
pub fn of<'a>(world: &'a World, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Member>> {
    world.members.values().filter(|member| member.cluster_id == cluster.id)
}

/// Every agent of the fleet that could connect.
pub fn active(world: &World) -> impl Iterator<Item = &Arc<Member>> {
    let trust = world.trust();
    world.members.values().filter(move |member| {
        let cluster = world.clusters.get(&member.cluster);
        cluster.is_some_and(|it| it.id == member.cluster_id)
            && !trust.revoked.contains_key(&member.id)
    })
}

/// `validity` is that of its certificate, if it is connected.
pub fn view(world: &World, member: &Member, validity: Option<Validity>) -> EnrolledAgent {
    EnrolledAgent {
        id: member.short_id(),
        node: member.node.clone(),
        epoch: member.epoch,
        enrolled_at: member.enrolled_at,
        connected: validity.is_some(),
        certificate_expires_at: validity.map(|validity| validity.end),
        revoked_at: world.trust().revoked.get(&member.id).copied(),
    }
}

/// Revokes the agent with this id or node name. Whoever has its disk may well have its join token,
/// so that goes too unless `keep_token`. Also returns whether a token went.
pub fn revoke(
    draft: &mut Draft,
    cluster: &str,
    agent: &str,
    keep_token: bool,
) -> Result<(Arc<Member>, bool)> {
    let member = find(draft, &*draft.cluster(cluster)?, agent)?;
    if draft.trust().revoked.contains_key(&member.id) {
        // It may have been revoked by leaving, which rotates no key.
        rotate_keys_of(draft, &[Arc::clone(&member)]);
    } else {
        revoke_all(draft, &[Arc::clone(&member)]);
    }
    let voided = !keep_token && void_token(draft, &member);
    Ok((member, voided))
}

/// Deletes the join token that the agent used. Returns whether that was still valid.
pub(super) fn void_token(draft: &mut Draft, member: &Member) -> bool {
    let join_token = member.token.and_then(|token| draft.join_tokens.get(&token)).cloned();
    let voided = join_token.filter(|it| it.expires_at > draft.trusted_now());
    if let Some(join_token) = &voided {
        draft.remove(&**join_token);
        let message = format!("voided the join token that the node {} used", member.node);
        draft.event(EventKind::ClusterJoinToken, &member.cluster, message);
    }
    voided.is_some()
}

pub fn revoke_all(draft: &mut Draft, members: &[Arc<Member>]) {
    let now = draft.now;
    authority::edit(draft, |trust| trust.revoked.extend(members.iter().map(|it| (it.id, now))));
    for member in members {
        let message =
            format!("revoked the agent {} of the node {}", member.short_id(), member.node);
        draft.event(EventKind::AgentRevoke, &member.cluster, message);
    }
    rotate_keys_of(draft, members);
}

fn rotate_keys_of(draft: &mut Draft, members: &[Arc<Member>]) {
    for member in members {
        rekey::mark_exposed(draft, member.cluster_id);
    }
    for member in members {
        rekey::advance(draft, &member.cluster);
    }
}

fn find(world: &World, cluster: &Cluster, agent: &str) -> Result<Arc<Member>> {
    // An agent picks its own node name, and must not hide behind another's id.
    if let Some(member) = of(world, cluster).find(|it| it.short_id() == agent) {
        return Ok(Arc::clone(member));
    }
    let trust = world.trust();
    let (revoked, live): (Vec<_>, Vec<_>) = of(world, cluster)
        .filter(|member| member.node.as_str() == agent)
        .partition(|member| trust.revoked.contains_key(&member.id));
    if live.len() > 1 {
        let ids: Vec<_> = live.iter().map(|member| member.short_id()).collect();
        return Err(Refusal::Conflict.because(format!(
            "several agents joined as {agent}; name one by its id: {}",
            ids.join(", ")
        )));
    }
    let member = live.into_iter().chain(revoked).next().cloned();
    member.ok_or_else(|| {
        Refusal::NotFound.because(format!("the cluster {} has no agent {agent:?}", cluster.name))
    })
}

#[cfg(test)]
mod tests;

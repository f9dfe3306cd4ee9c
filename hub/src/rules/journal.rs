//! Copies the events of an agent's journal into the hub's event log.

use std::collections::BTreeSet;

use nomadpaas_shared::api::Event;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::wire::journal::{Entry, Positions, one_line};

use super::intents;
use crate::model::{About, AgentId, Draft, EventKind, Member, World};

/// With [`ORDERS`], the event types that only agents record. Any other type gets the prefix
/// `node.`, so that an agent cannot imitate the hub's own.
const KINDS: &[&str] = &[
    "app.drift",
    "app.revert",
    "cluster.budget",
    "cluster.drift",
    "cluster.rebind",
    "firewall.drift",
    "mesh.drift",
    "resource.drift",
    "secret.drift",
    "secret.revert",
    "tenant.drift",
];

/// The types that record a local operator's commands.
const ORDERS: &[&str] = &[
    "app.hold",
    "app.override",
    "app.release",
    "app.retry",
    "app.withdraw",
    "cluster.hold",
    "cluster.release",
];

const MAX_KIND_CHARS: usize = 48;

pub fn marks(world: &World, agent: &AgentId) -> Positions {
    world.members.get(&agent.key).map(|member| member.journal.clone()).unwrap_or_default()
}

/// Records what the agent sent in answer to `asked`, unless another of its connections got there
/// first.
pub fn take(draft: &mut Draft, agent: &AgentId, asked: &Positions, entries: &[Entry]) {
    let Some(member) = draft.members.get(&agent.key).filter(|it| it.journal == *asked) else {
        return;
    };
    let (mut member, cluster) = (Member::clone(member), &agent.cluster);
    let mut dropped = 0;
    for entry in entries {
        if member.journal.cover(entry.position) {
            continue;
        }
        dropped = member.journal.advance(entry.position).saturating_add(dropped);
        let (about, message) = match &entry.about {
            Some(key) if may_report_on(draft, agent, key, entry) => {
                (key.into(), one_line(&entry.message))
            }
            Some(key) => (About::Cluster(cluster), one_line(&format!("{key}: {}", entry.message))),
            None => (About::Cluster(cluster), one_line(&entry.message)),
        };
        let time = entry.time.min(draft.now);
        draft.relay((cluster, time), EventKind::Relayed(event_type(&entry.kind)), about, message);
    }
    if dropped > 0 {
        let message = format!("the node {} dropped {dropped} of its events", agent.node);
        draft.event(EventKind::NodeEventsDropped, cluster, message);
    }
    draft.put(member);
}

/// The clusters whose agents have reported an event since `earlier`.
pub fn heard_since(world: &World, earlier: &World) -> BTreeSet<ClusterName> {
    let silence = Positions::default();
    let heard = world.members.values().filter(|member| {
        member.journal != *earlier.members.get(&member.id).map_or(&silence, |it| &it.journal)
    });
    heard.map(|member| member.cluster.clone()).collect()
}

/// A filter for a cluster's events, newest first, that picks its agents' events past the first
/// `kept`. An operator's commands are counted separately, so that repeated repairs cannot push them
/// out.
pub fn surplus(cluster: &ClusterName, kept: usize) -> impl FnMut(&Event) -> bool + use<> {
    let (agents, mut orders, mut others) = (format!("agent:{cluster}/"), 0, 0);
    move |event| {
        if !event.actor.starts_with(&agents) {
            return false;
        }
        let seen = if ORDERS.contains(&event.r#type.as_str()) { &mut orders } else { &mut others };
        *seen += 1;
        *seen > kept
    }
}

/// Whether the agent's event may be filed under `key`. It may not if that is an app that only runs
/// elsewhere, or if a later tenant has taken the name since.
fn may_report_on(world: &World, agent: &AgentId, key: &ObjectKey, entry: &Entry) -> bool {
    let is_known_app = matches!(key, ObjectKey::App(id) if world.apps.contains_key(id));
    let is_elsewhere = is_known_app && intents::wanted(world, &agent.cluster, key).is_none();
    let is_reused = world.tombstones.contains_key(&ObjectKey::Tenant(key.tenant().clone()));
    let owner = world.tenants.get(key.tenant());
    let is_inherited = is_reused && owner.is_some_and(|it| it.tenant.created_at > entry.time);
    !is_elsewhere && !is_inherited
}

fn event_type(kind: &str) -> String {
    if KINDS.contains(&kind) || ORDERS.contains(&kind) {
        return kind.to_owned();
    }
    let plain = kind.trim_start_matches("node.").chars();
    let plain = plain.filter(|c| c.is_ascii_alphanumeric() || *c == '.').take(MAX_KIND_CHARS);
    "node.".chars().chain(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_kind_passes_for_one_of_the_hubs() {
        assert_eq!(event_type("app.drift"), "app.drift");
        assert_eq!(event_type("tenant.delete"), "node.tenant.delete");
        assert_eq!(event_type("node.start"), "node.start");
        assert_eq!(event_type("\r\u{202e}app.deploy"), "node.app.deploy");
        assert_eq!(event_type(&"x".repeat(9000)).len(), "node.".len() + MAX_KIND_CHARS);
    }
}

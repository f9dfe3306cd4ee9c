//! Every message between a hub and an agent.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::consul_token::ConsulToken;
use nomadpaas_shared::api::exec::{ExecInput, ExecOutput};
use nomadpaas_shared::api::instances::Instance;
use nomadpaas_shared::api::inventory::{AllocationView, JobView, NodeView};
use nomadpaas_shared::api::site::{OverrideView, Proposal, SiteRequest};
use nomadpaas_shared::api::volumes::DeletedVolume;
use nomadpaas_shared::wire::{self, Answer, journal, trust};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::upgrades::{Release, covers};

pub const FILE: &str = "wire.json";

/// Messages by the name of their type.
type Messages = BTreeMap<String, Vec<Value>>;

/// Reads a message, and writes it as this release would.
type Relay = fn(&Value) -> serde_json::Result<Value>;

const TYPES: [(&str, Relay); 28] = [
    ("Admission", relay::<wire::EnrolReply>),
    ("Allocations", relay::<Answer<Page<AllocationView>>>),
    ("AppOrder", relay::<wire::AppAction>),
    ("AppRequest", relay::<wire::AppRequest>),
    ("Command", relay::<wire::Command>),
    ("ConsulToken", relay::<Answer<ConsulToken>>),
    ("Declined", relay::<wire::Rejection>),
    ("DeletedVolume", relay::<Answer<DeletedVolume>>),
    ("Entry", relay::<journal::Entry>),
    ("ExecInput", relay::<ExecInput>),
    ("ExecOutput", relay::<ExecOutput>),
    ("Farewell", relay::<wire::LeaveReply>),
    ("Forecast", relay::<Answer<wire::PlanReply>>),
    ("Installed", relay::<trust::Installed>),
    ("Instances", relay::<Answer<Vec<Instance>>>),
    ("Jobs", relay::<Answer<Page<JobView>>>),
    ("LogFrame", relay::<wire::LogFrame>),
    ("Marks", relay::<journal::Positions>),
    ("Nodes", relay::<Answer<Page<NodeView>>>),
    ("Open", relay::<wire::Open>),
    ("Overrides", relay::<Answer<Vec<OverrideView>>>),
    ("Proposal", relay::<Answer<Proposal>>),
    ("Receipt", relay::<wire::Receipt>),
    ("Report", relay::<wire::Report>),
    ("Request", relay::<wire::Request>),
    ("SiteRequest", relay::<SiteRequest>),
    ("TrustOrder", relay::<trust::TrustCommand>),
    ("Welcome", relay::<wire::Welcome>),
];

fn relay<T: Serialize + DeserializeOwned>(message: &Value) -> serde_json::Result<Value> {
    serde_json::to_value(serde_json::from_str::<T>(&message.to_string())?)
}

/// `messages.json` has an example of each, to which a new message is added by hand.
pub fn current() -> Result<Value> {
    let mut messages: Messages = serde_json::from_str(include_str!("messages.json"))?;
    for (name, relay) in TYPES {
        let examples = messages.get_mut(name).with_context(|| format!("no example of {name}"))?;
        for example in &mut *examples {
            *example = relay(example).with_context(|| format!("{name} {example}"))?;
        }
        for variant in variants(relay) {
            let is_it =
                |it: &Value| *it == variant || it["type"] == variant || it.get(&variant).is_some();
            ensure!(examples.iter().any(is_it), "messages.json has no {name} `{variant}`");
        }
    }
    Ok(json!(messages))
}

/// The variants of a message type, taken from serde's error for an unknown one. The `Err` of an
/// `Answer` is left out.
fn variants(relay: Relay) -> Vec<String> {
    let refusal = relay(&json!({"type": "?"})).err().map(|it| it.to_string()).unwrap_or_default();
    let listed = refusal.strip_prefix("unknown variant").unwrap_or_default().split('`');
    listed.skip(3).step_by(2).filter(|it| *it != "Err").map(str::to_owned).collect()
}

#[test]
fn each_message_of_every_release_is_read_and_sent_on_whole() -> Result<()> {
    for release in Release::all()? {
        for (name, messages) in release.read::<Messages>(FILE)? {
            let Some((_, relay)) = TYPES.iter().find(|it| it.0 == name) else {
                bail!("{} had messages of the type {name}", release.name());
            };
            for old in messages {
                let new =
                    relay(&old).with_context(|| format!("{}: {name} {old}", release.name()))?;
                ensure!(covers(&new, &old), "{} sent {old}, which is now {new}", release.name());
            }
        }
    }
    Ok(())
}

#[test]
fn every_message_has_an_example() -> Result<()> {
    assert!(variants(relay::<wire::Open>).contains(&"journal".to_owned()));
    assert!(variants(relay::<ExecInput>).contains(&"stdin".to_owned()));
    current().map(drop)
}

//! What an environment has in Nomad and Consul, and the steps to give it that.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::Driver;
use nomadpaas_shared::names::EnvId;
use serde::Serialize;
use uuid::Uuid;

use crate::clients::consul::{self, Grants, Policy, Role, Token};
use crate::clients::nomad::{Capabilities, Meta, Namespace};
use crate::model::owner::Owner;

const OF_THE_TENANT: &str = " of the tenant ";

/// The id in the description of an environment's policy, role or token.
pub fn made_for(description: &str) -> Option<Uuid> {
    description.strip_prefix("NomadPaaS environment ")?.rsplit_once(OF_THE_TENANT)?.1.parse().ok()
}

/// What this cluster's Consul can do.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Edition {
    pub has_acls: bool,
    pub has_namespaces: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Desired {
    pub edition: Edition,
    pub namespace: Namespace,
    pub consul_namespace: consul::Namespace,
    pub policy: Policy,
    /// What workloads get when they log in.
    pub role: Role,
    /// What the tenant's owner can fetch.
    pub token: Token,
}

/// What Nomad and Consul have for an environment. A field is `None` if it is missing or
/// unsupported.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub namespace: Option<Namespace>,
    pub consul_namespace: Option<consul::Namespace>,
    pub policy: Option<Policy>,
    pub role: Option<Role>,
    pub token: Option<Token>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    PutNamespace(Namespace),
    CreateConsulNamespace(consul::Namespace),
    SavePolicy(Policy),
    SaveRole(Role),
    CreateToken(Token),
    UpdateToken(Token),
}

/// A step, and the difference that calls for it.
pub type Change = (Step, String);

impl Desired {
    pub fn new(env: &EnvId, tenant: Uuid, drivers: &BTreeSet<Driver>, edition: Edition) -> Self {
        let name = env.namespace().to_string();
        let description = format!("NomadPaaS environment {env}{OF_THE_TENANT}{tenant}");
        let namespace = Namespace {
            name: name.clone(),
            description: description.clone(),
            meta: Owner { made_for: tenant, id: tenant, made: None }.to_meta(),
            capabilities: capabilities(drivers),
            ..Namespace::default()
        };
        let grants = Grants::of_policy(&name);
        Self {
            edition,
            consul_namespace: consul::Namespace {
                name: name.clone(),
                description: description.clone(),
                meta: namespace.meta.clone(),
                deleted_at: None,
            },
            namespace,
            policy: Policy {
                name: name.clone(),
                description: description.clone(),
                rules: rules(env, edition),
                ..Policy::default()
            },
            role: Role { id: None, name, description: description.clone(), grants: grants.clone() },
            token: Token {
                // Derived, so that every writer finds the same token and none makes a second.
                accessor_id: Uuid::new_v5(&tenant, env.env.as_str().as_bytes()).to_string(),
                description,
                grants,
            },
        }
    }

    /// Adds this metadata to the Nomad namespace.
    pub fn marked(mut self, marks: Meta) -> Self {
        self.namespace.meta.extend(marks);
        self
    }

    /// Lets the environment find these services of others.
    pub fn discovering(mut self, services: &BTreeSet<String>) -> Self {
        let rule = |name| format!("service \"{name}\" {{ policy = \"read\" }}\n");
        self.policy.rules.extend(services.iter().map(rule));
        self
    }

    /// A message if something with this environment's name was made by someone else.
    pub fn obstacle(&self, seen: &Observed) -> Option<String> {
        let Observed { namespace, consul_namespace, policy, role, .. } = seen;
        let description = &self.policy.description;
        let is_ours = |meta: &Meta| Owner::of(meta).map(|it| it.made_for) == made_for(description);
        let are_ours = [
            ("Nomad namespace", namespace.iter().all(|it| is_ours(&it.meta))),
            ("Consul namespace", consul_namespace.iter().all(|it| is_ours(&it.meta))),
            ("Consul policy", policy.iter().all(|it| it.description == *description)),
            ("Consul role", role.iter().all(|it| it.description == *description)),
        ];
        let (kind, _) = are_ours.into_iter().find(|(_, is_ours)| !is_ours)?;
        let name = &self.namespace.name;
        Some(format!("the {kind} {name} was not made for this tenant; remove it first"))
    }

    /// The changes to make, in order. The policy comes before the role and the token that link to
    /// it.
    pub fn plan(&self, seen: &Observed) -> Vec<Change> {
        let mut changes = Vec::from_iter(self.plan_namespace(seen.namespace.as_ref()));
        if self.edition.has_namespaces && seen.consul_namespace.is_none() {
            let step = Step::CreateConsulNamespace(self.consul_namespace.clone());
            changes.push(self.change(step, "Consul namespace", "was deleted"));
        }
        if self.edition.has_acls {
            changes.extend(self.plan_policy(seen.policy.as_ref()));
            changes.extend(self.plan_role(seen.role.as_ref()));
            changes.extend(self.plan_token(seen.token.as_ref()));
        }
        changes
    }

    /// An operator may give a namespace a quota, a pool or more metadata, and disable things in it.
    fn plan_namespace(&self, seen: Option<&Namespace>) -> Option<Change> {
        let change = |it, what: &str| self.change(Step::PutNamespace(it), "Nomad namespace", what);
        let Some(seen) = seen else { return Some(change(self.namespace.clone(), "was deleted")) };
        let mut kept = seen.clone();
        kept.description.clone_from(&self.namespace.description);
        kept.meta.extend(self.namespace.meta.clone());
        kept.capabilities = Capabilities {
            other: seen.capabilities.other.clone(),
            ..self.namespace.capabilities.clone()
        };
        if kept.capabilities != seen.capabilities {
            let Capabilities { drivers, network_modes, .. } = &seen.capabilities;
            let (drivers, modes) = (admitted(drivers), admitted(network_modes));
            return Some(change(kept, &format!("allowed {drivers} drivers and {modes} networks")));
        }
        (kept != *seen).then(|| change(kept, "had other labels"))
    }

    fn plan_policy(&self, seen: Option<&Policy>) -> Option<Change> {
        /// Enough of a policy for an event to show what was done to it.
        const QUOTED_CHARS: usize = 300;

        let policy = Policy { id: seen.and_then(|it| it.id.clone()), ..self.policy.clone() };
        let what = match seen {
            None => "was deleted".to_owned(),
            Some(seen) if *seen == policy => return None,
            Some(seen) if seen.rules == policy.rules => "had other settings".to_owned(),
            Some(seen) => {
                let rules = seen.rules.split_whitespace().collect::<Vec<_>>().join(" ");
                format!("had the rules `{rules:.QUOTED_CHARS$}`")
            }
        };
        Some(self.change(Step::SavePolicy(policy), "Consul policy", &what))
    }

    fn plan_role(&self, seen: Option<&Role>) -> Option<Change> {
        let role = Role { id: seen.and_then(|it| it.id.clone()), ..self.role.clone() };
        let what = match seen {
            None => "was deleted".to_owned(),
            Some(seen) if *seen == role => return None,
            Some(seen) => edited(&seen.grants, &role.grants),
        };
        Some(self.change(Step::SaveRole(role), "Consul role", &what))
    }

    fn plan_token(&self, seen: Option<&Token>) -> Option<Change> {
        let token = self.token.clone();
        let (step, what) = match seen {
            None => (Step::CreateToken(token), "was deleted".to_owned()),
            Some(seen) if *seen == token => return None,
            Some(seen) => (Step::UpdateToken(token), edited(&seen.grants, &self.token.grants)),
        };
        Some(self.change(step, "Consul token of", &what))
    }

    fn change(&self, step: Step, kind: &str, what: &str) -> Change {
        (step, format!("the {kind} {} {what}", self.namespace.name))
    }
}

/// A container has a network of its own, and any other task shares its node's.
fn capabilities(drivers: &BTreeSet<Driver>) -> Capabilities {
    // An empty list would admit everything.
    fn or_none(names: impl Iterator<Item = String>) -> BTreeSet<String> {
        let names: BTreeSet<_> = names.collect();
        if names.is_empty() { ["none".to_owned()].into() } else { names }
    }
    let mode = |driver: &Driver| if *driver == Driver::Docker { "bridge" } else { "host" };
    Capabilities {
        drivers: or_none(drivers.iter().map(ToString::to_string)),
        network_modes: or_none(drivers.iter().map(mode).map(str::to_owned)),
        ..Capabilities::default()
    }
}

/// Names hold only letters, digits and hyphens, so they are plain text in HCL.
fn rules(env: &EnvId, edition: Edition) -> String {
    let writes = |services: &str, keys: &str| {
        format!(
            "service_prefix \"{services}\" {{ policy = \"write\" }}\n\
             key_prefix \"{keys}\" {{ policy = \"write\" }}\n"
        )
    };
    let prefixed = writes(&env.service_prefix(), &env.key_prefix());
    let namespaced = if edition.has_namespaces {
        format!("namespace \"{}\" {{\n{}}}\n", env.namespace(), writes("", ""))
    } else {
        String::new()
    };
    // Consul hides a service from a token that cannot read its node.
    format!("{prefixed}node_prefix \"\" {{ policy = \"read\" }}\n{namespaced}")
}

fn admitted(names: &BTreeSet<String>) -> String {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    if names.is_empty() { "all".to_owned() } else { names.join(", ") }
}

fn edited(seen: &Grants, wanted: &Grants) -> String {
    if seen == wanted { "had other labels".to_owned() } else { format!("granted {seen}") }
}

#[cfg(test)]
mod tests;

//! Lets Nomad's workloads log in to Consul, each into the role that is named as its namespace.
//!
//! The auth method holds copies of Nomad's public keys and not their URL, which Consul's servers
//! cannot read where Nomad listens on loopback or asks for a client certificate.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::translate::identity::CONSUL_AUDIENCE;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::clients::consul::{AuthMethod, BindingRule, JwtConfig};
use crate::clients::{Consul, Nomad};
use crate::model::error::{ApiError, ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::store::Store;

pub const PART: &str = "workload logins";

/// Nomad publishes a key days before it uses it, unless an operator insists. Then new allocations
/// cannot log in for this long, and are rescheduled.
const KEY_CHECK: Duration = Duration::from_secs(3);

/// How often the method and the rule are checked for drift, which is as often as a tenant's ACLs
/// are.
const FULL_CHECK: Duration = Duration::from_secs(30);

const DISPLAY_NAME: &str = "NomadPaaS";
const DESCRIPTION: &str = "Nomad's workloads; NomadPaaS keeps the keys current";
const RULE_DESCRIPTION: &str = "NomadPaaS: a tenant's workload gets its environment's role";
const CLAIM: &str = "nomad_namespace";

#[derive(Debug, PartialEq)]
enum Step {
    CreateMethod(AuthMethod),
    UpdateMethod(AuthMethod),
    SaveRule(BindingRule),
}

/// A step, and the difference that calls for it.
#[derive(Debug, PartialEq)]
pub struct Change {
    step: Step,
    pub finding: String,
    /// Nothing differs but Nomad's keys.
    is_rotation: bool,
}

/// The controller that maintains Consul's auth method and binding rule.
pub struct Logins<'a> {
    pub store: &'a Store,
    pub nomad: &'a Nomad,
    pub consul: &'a Consul,
    /// Nomad's signing keys when Consul was last seen to trust them.
    pub trusted_keys: &'a Mutex<Option<BTreeSet<String>>>,
}

impl Logins<'_> {
    /// Follows Nomad's keys and repairs edits, for as long as this agent is the writer.
    pub async fn maintain(&self) -> Infallible {
        let mut due = Instant::now();
        loop {
            let check = async {
                let mut trusted = watchdog::waiting(self.trusted_keys.lock()).await;
                let is_due = Instant::now() >= due;
                if is_due || trusted.is_some() && *trusted != Some(self.nomad.signing_keys().await?)
                {
                    self.converge(&mut trusted).await?;
                    due = Instant::now() + FULL_CHECK;
                }
                Ok::<_, ReconcileError>(())
            };
            self.store.reporter.report(PART, check.await);
            sleep(KEY_CHECK).await;
        }
    }

    /// Makes sure that a job which is registered now can log in.
    pub(super) async fn require(&self) -> Result<()> {
        let mut trusted = watchdog::waiting(self.trusted_keys.lock()).await;
        if trusted.is_none() { self.converge(&mut trusted).await } else { Ok(()) }
    }

    async fn converge(&self, trusted: &mut Option<BTreeSet<String>>) -> Result<()> {
        if !self.consul.has_acls().await? {
            *trusted = None;
            return Ok(());
        }
        let keys = self.nomad.signing_keys().await?;
        for change in pending_changes(self.nomad, self.consul, &keys).await? {
            let is_drift = trusted.as_ref().is_some_and(|old| *old == keys || !change.is_rotation);
            let on_hold = self.store.intents().overlay.cluster_hold().is_some();
            if on_hold && (is_drift || !change.is_rotation) {
                continue;
            }
            change.apply(self.consul).await?;
            if is_drift {
                let message = format!("{}; restored it", change.finding);
                self.store.journal.record(EventKind::ClusterDrift, None, &message).await;
            }
        }
        *trusted = Some(keys);
        Ok(())
    }
}

/// The changes that Consul needs before workloads whose identities are signed with `keys` can log
/// in.
pub async fn pending_changes(
    nomad: &Nomad,
    consul: &Consul,
    keys: &BTreeSet<String>,
) -> Result<Vec<Change>> {
    if keys.is_empty() {
        return Err(ReconcileError::retry("waiting for Nomad to publish a signing key"));
    }
    let mut changes = Vec::new();
    for name in nomad.consul_auth_methods().await? {
        let (method, rules) =
            (consul.auth_method(&name).await?, consul.binding_rules(&name).await?);
        changes.extend(plan_method(&name, keys, method)?);
        changes.extend(plan_rule(&name, &rules));
    }
    Ok(changes)
}

impl Change {
    pub async fn apply(&self, consul: &Consul) -> Result<(), ApiError> {
        match &self.step {
            Step::CreateMethod(method) => consul.create_auth_method(method).await,
            Step::UpdateMethod(method) => consul.update_auth_method(method).await,
            Step::SaveRule(rule) => consul.save_binding_rule(rule).await,
        }
    }
}

fn method(name: &str, keys: &BTreeSet<String>) -> AuthMethod {
    // Our rule needs only the first. An operator's rules for other jobs may use the rest.
    let claims = [CLAIM, "nomad_job_id", "nomad_task", "nomad_service"];
    AuthMethod {
        name: name.to_owned(),
        r#type: "jwt".to_owned(),
        display_name: DISPLAY_NAME.to_owned(),
        description: DESCRIPTION.to_owned(),
        max_token_ttl: String::new(),
        config: JwtConfig {
            keys: keys.clone(),
            bound_audiences: vec![CONSUL_AUDIENCE.to_owned()],
            claim_mappings: claims.map(|claim| (claim.to_owned(), claim.to_owned())).into(),
            ..JwtConfig::default()
        },
    }
}

/// A method that someone else made, as `nomad setup consul` does, is used as it is.
fn plan_method(
    name: &str,
    keys: &BTreeSet<String>,
    seen: Option<AuthMethod>,
) -> Result<Option<Change>> {
    let wanted = method(name, keys);
    let change = |step, what: &str, is_rotation| {
        Some(Change { step, finding: format!("the Consul auth method {name} {what}"), is_rotation })
    };
    let Some(seen) = seen else {
        return Ok(change(Step::CreateMethod(wanted), "was missing", false));
    };
    if seen.display_name != DISPLAY_NAME && seen.description != DESCRIPTION {
        let JwtConfig { bound_audiences, claim_mappings, .. } = &seen.config;
        if bound_audiences.iter().any(|it| it == CONSUL_AUDIENCE)
            && claim_mappings.get(CLAIM).is_some_and(|it| it == CLAIM)
        {
            return Ok(None);
        }
        return Err(ReconcileError::Terminal(format!(
            "the Consul auth method {name} was not created by NomadPaaS, and tenants' workloads \
             cannot log in with it: add {CONSUL_AUDIENCE} to its BoundAudiences, and map {CLAIM} \
             to itself in its ClaimMappings"
        )));
    }
    Ok(if seen == wanted {
        None
    } else if seen == method(name, &seen.config.keys) {
        change(Step::UpdateMethod(wanted), "did not have Nomad's current signing keys", true)
    } else {
        change(Step::UpdateMethod(wanted), "had other settings", false)
    })
}

fn plan_rule(method: &str, rules: &[BindingRule]) -> Option<Change> {
    let seen = rules.iter().find(|rule| rule.description == RULE_DESCRIPTION);
    let wanted = BindingRule {
        id: seen.and_then(|rule| rule.id.clone()),
        description: RULE_DESCRIPTION.to_owned(),
        auth_method: method.to_owned(),
        selector: format!("value.{CLAIM} matches \"^tenant-\""),
        bind_type: "role".to_owned(),
        bind_name: format!("${{value.{CLAIM}}}"),
    };
    let what = match seen {
        None => "was missing".to_owned(),
        Some(seen) if *seen == wanted => return None,
        Some(it) => format!("gave the {} {} where `{}`", it.bind_type, it.bind_name, it.selector),
    };
    let finding = format!("the binding rule of the Consul auth method {method} {what}");
    Some(Change { step: Step::SaveRule(wanted), finding, is_rotation: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(key: &str) -> BTreeSet<String> {
        [key.to_owned()].into()
    }

    fn plan(seen: AuthMethod) -> Result<Option<Change>> {
        plan_method("m", &keys("new"), Some(seen))
    }

    #[test]
    fn new_keys_are_told_from_an_edit() {
        assert_eq!(plan(method("m", &keys("new"))).unwrap(), None);
        assert!(plan(method("m", &keys("old"))).unwrap().unwrap().is_rotation);
        let edited = AuthMethod { description: String::new(), ..method("m", &keys("old")) };
        let change = plan(edited).unwrap().unwrap();
        assert_eq!(change.step, Step::UpdateMethod(method("m", &keys("new"))));
        assert!(!change.is_rotation);
    }

    #[test]
    fn someone_elses_method_is_used_if_it_can_be_and_never_changed() {
        let mut theirs = AuthMethod { config: method("m", &keys("old")).config, ..<_>::default() };
        assert_eq!(plan(theirs.clone()).unwrap(), None);
        theirs.config.claim_mappings.clear();
        assert!(plan(theirs).unwrap_err().to_string().contains("ClaimMappings"));
    }

    #[test]
    fn only_the_platforms_own_rule_is_repaired() {
        let theirs = BindingRule { id: Some("theirs".into()), ..BindingRule::default() };
        let saved = |rules: &[BindingRule]| match plan_rule("m", rules)?.step {
            Step::SaveRule(rule) => Some(rule),
            _ => None,
        };
        let made = saved(std::slice::from_ref(&theirs)).unwrap();
        assert_eq!(made.id, None);
        let ours = BindingRule { id: Some("ours".into()), ..made };
        assert_eq!(saved(&[theirs.clone(), ours.clone()]), None);
        let edited = BindingRule { bind_name: "admin".into(), ..ours.clone() };
        assert_eq!(saved(&[theirs, edited]), Some(ours));
    }
}

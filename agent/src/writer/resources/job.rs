//! A resource that is a job on this cluster.

use nomadpaas_shared::model::app::{Component, Connection, Provider, ValuePart};
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::model::status::{Condition, Endpoint, Phase, Readiness};
use nomadpaas_shared::names::SecretKey;

use super::Pass;
use crate::writer::Result;
use crate::writer::jobs::{self, Observed, Outcome, Verdict};

/// Runs the job and keeps its connection secret current. When the instance gets a new port the
/// secret changes, and the apps that read it are redeployed.
pub async fn reconcile(
    pass: &Pass<'_>,
    connection: &Connection,
    seen: Observed,
) -> Result<Outcome> {
    let (component, options) = (pass.component, pass.desired.options);
    let password = if options.on_hold {
        None
    } else {
        Some(pass.claim_entry(&mut pass.entry().await?).await?.ensure_password().await?)
    };
    let mut outcome = jobs::reconcile(pass.term, pass.desired, seen).await?;
    let status = &mut outcome.status;
    let address = address(component, &status.endpoints);
    if status.condition.phase == Phase::Healthy && address.is_none() {
        status.condition = Condition::new(Phase::Progressing, "waiting for its address");
        outcome.verdict = Verdict::Undecided;
    }
    let is_up = status.condition.phase == Phase::Healthy;

    let mut entry = pass.entry().await?;
    let mut claim_entry = pass.claim_entry(&mut entry).await?;
    if let Some(password) = password {
        if let Some(address) = address.filter(|_| is_up) {
            claim_entry.set_connection(&values(connection, address, &password));
        }
        claim_entry.ensure_connection().await?;
    }
    let is_as_asked = is_up || status.condition.phase == Phase::Degraded && !options.on_hold;
    let (ready, synced) =
        (is_up && claim_entry.has_connection(), is_as_asked && !options.is_revert);
    status.resource = Some(Readiness { ready, synced });
    Ok(outcome)
}

/// The keys of the connection secret that get new values when the claim `old` becomes `new`.
/// `is_replaced` says whether that takes a new instance.
pub fn changing_keys(old: &Component, new: &Component, is_replaced: bool) -> Vec<SecretKey> {
    let providers = old.claim().zip(new.claim()).map(|(old, new)| (&old.provider, &new.provider));
    let Some((Provider::Job(before), Provider::Job(after))) = providers else { return Vec::new() };
    // A volume keeps the instance on its node, and Nomad gives each instance a new port.
    let host_changes = is_replaced && !new.has_volumes();
    let port_changes = is_replaced && new.ports.first().is_some_and(|it| it.node_port.is_none());
    let changes = |part: &ValuePart| match part {
        ValuePart::Host => host_changes,
        ValuePart::Port => port_changes,
        ValuePart::Address => host_changes || port_changes,
        ValuePart::Text(_) | ValuePart::Password => false,
    };
    let changing = after
        .iter()
        .filter(|(key, parts)| before.get(*key) != Some(parts) || parts.iter().any(changes));
    changing.map(|(key, _)| key.clone()).collect()
}

/// The instance's address. `None` unless the catalog has exactly one instance.
fn address<'a>(component: &Component, endpoints: &'a [Endpoint]) -> Option<&'a str> {
    let port = component.ports.first()?;
    let mut endpoints = endpoints.iter().filter(|it| it.name == port.name.as_str());
    endpoints.next().filter(|_| endpoints.next().is_none()).map(|it| it.address.as_str())
}

fn values(connection: &Connection, address: &str, password: &str) -> SecretData {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    let value = |parts: &[ValuePart]| -> String {
        let texts = parts.iter().map(|part| match part {
            ValuePart::Text(text) => text.as_str(),
            ValuePart::Host => host.trim_matches(['[', ']']),
            ValuePart::Port => port,
            ValuePart::Address => address,
            ValuePart::Password => password,
        });
        texts.collect()
    };
    SecretData { data: connection.iter().map(|(key, it)| (key.clone(), value(it))).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_host_has_brackets_only_in_an_address() {
        let parts =
            vec![ValuePart::Host, ValuePart::Text(" ".into()), ValuePart::Port, ValuePart::Address];
        let secret = values(&[("key".parse().unwrap(), parts)].into(), "[fd00::1]:5", "");
        assert_eq!(secret.data.into_values().collect::<Vec<_>>(), ["fd00::1 5[fd00::1]:5"]);
    }
}

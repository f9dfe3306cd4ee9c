//! What must be in the store before a component's job is registered.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::model::app::{Component, Task, Value};
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{EnvId, SecretId, SecretPath};
use nomadpaas_shared::translate::{LOGIN_KEYS, SecretStore};

use super::plan::{self, Fate};
use super::store::{Found, Items, Store};
use super::{access, choice, delivery};
use crate::cluster::Records;
use crate::intents::Intents;
use crate::writer::Setback;

/// Makes sure that the component's tasks will find their secrets, or says what they wait for.
pub async fn require(
    records: &Records<'_>,
    env: &EnvId,
    component: &Component,
) -> Result<(), Condition> {
    if !component.needs_secrets() {
        return Ok(());
    }
    match prepare(records, env, component).await? {
        Some(lack) => Err(Condition::new(Phase::Pending, lack)),
        None => Ok(()),
    }
}

/// The secrets that the environment's apps log in to registries with.
pub(super) fn logins(intents: &Intents, env: &EnvId) -> BTreeSet<SecretPath> {
    let apps = intents.running().map(|(_, app, _)| app).filter(|app| app.id.env_id() == *env);
    let tasks = apps.flat_map(|app| &app.components).flat_map(|component| &component.tasks);
    tasks.filter_map(Task::pull_secret).cloned().collect()
}

async fn prepare(
    records: &Records<'_>,
    env: &EnvId,
    component: &Component,
) -> Result<Option<String>, Setback> {
    let (agent, kind) = (records.agent, choice::chosen(records).await?);
    if kind != SecretStore::Vault
        && let Some(issuer) = component.tasks.iter().flat_map(Task::issuers).next()
    {
        let role = issuer.role();
        return Err(Setback::Blocked(format!("{role} needs Vault, and this cluster has none")));
    }
    let (store, intents) = (Store::open(agent, kind, env)?, agent.ledger.intents.load());
    for (path, keys) in keys(component) {
        let key = ObjectKey::Secret(SecretId { env: env.clone(), path: path.clone() });
        let sent = match intents.held.get(&key).map(|intent| plan::fate(&intents, intent)) {
            Some(Fate::Deliver(secret)) => Some(delivery::unseal(agent, secret)?),
            _ => None,
        };
        let found = store.read(path).await?;
        match usable(path, &keys, sent.as_ref(), found.as_ref()) {
            Ok(items) if component.tasks.iter().any(|task| task.pull_secret() == Some(path)) => {
                store.keep_login(path, items).await?;
            }
            Ok(_) => {}
            Err(lack) => return Ok(Some(lack)),
        }
    }
    access::grant(records, env).await.map(|()| None)
}

/// The keys that are read of each secret.
fn keys(component: &Component) -> BTreeMap<&SecretPath, BTreeSet<&str>> {
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for task in &component.tasks {
        for secret in task.values().filter_map(Value::secret) {
            keys.entry(&secret.path).or_default().insert(secret.key.as_str());
        }
        if let Some(path) = task.pull_secret() {
            keys.entry(path).or_default().extend(LOGIN_KEYS);
        }
    }
    keys
}

/// What is stored, if it has `keys` and is not behind what the hub has `sent`.
fn usable<'a>(
    path: &SecretPath,
    keys: &BTreeSet<&str>,
    sent: Option<&Items>,
    found: Option<&'a Found>,
) -> Result<&'a Items, String> {
    let stored = found.and_then(|found| found.items.as_ref());
    if sent.is_some() && found.is_some_and(|found| !found.is_marked) {
        return Err(format!("waiting for the secret {path}: the cluster has another at that path"));
    }
    if sent.is_some() && sent != stored {
        return Err(format!("waiting for the secret {path} to be written"));
    }
    let items = stored.ok_or_else(|| match path.claim() {
        Some(claim) => format!("waiting for the resource {claim} to be ready"),
        None => format!("waiting for the secret {path}, which is not set"),
    })?;
    match keys.iter().find(|key| !items.contains_key(**key)) {
        Some(key) => Err(format!("waiting for the secret {path} to have the key {key}")),
        None => Ok(items),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::components;

    fn lack(sent: Option<&[&str]>, stored: Option<(&[&str], bool)>) -> Option<String> {
        let component = components(
            "{name: web, type: worker, properties: {image: 'a:1', imagePullSecrets: [db]}, \
             traits: [{type: vault-secret, properties: {path: db, env: {A: host}}}]}",
        );
        let items = |keys: &[&str]| keys.iter().map(|key| ((*key).into(), "x".into())).collect();
        let found = stored.map(|(keys, is_marked)| Found {
            items: Some(items(keys)),
            revision: 1,
            is_marked,
        });
        let (path, keys) = keys(&component[0]).pop_first().unwrap();
        usable(path, &keys, sent.map(items).as_ref(), found.as_ref()).err()
    }

    #[test]
    fn a_job_waits_until_every_key_is_stored_as_the_hub_sent_it() {
        let (all, few): (&[_], &[_]) = (&["host", "username", "password"], &["host", "password"]);
        assert_eq!(lack(Some(all), Some((all, true))), None);
        assert_eq!(lack(None, Some((all, false))), None);
        for (sent, stored, words) in [
            (None, None, "db, which is not set"),
            (None, Some((few, false)), "the key username"),
            (Some(all), None, "to be written"),
            (Some(few), Some((all, true)), "to be written"),
            (Some(all), Some((all, false)), "another at that path"),
        ] {
            let lack = lack(sent, stored).unwrap();
            assert!(lack.contains(words), "{lack}");
        }
    }
}

//! Where the newest values of a secret come from: the hub, a claim, or an operator's own entry.

use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::{AppId, EnvId, SecretId, SecretPath};

use super::backend::{Backend, Items};
use super::delivery::decrypt;
use super::plan::{self, DesiredState};
use crate::store::Store;
use crate::store::cluster::Records;
use crate::writer::{Result, resources};

/// The values that the hub or a claim gives the secret. The store may not have them yet.
pub(super) async fn given(store: &Store, env: &EnvId, path: &SecretPath) -> Result<Option<Items>> {
    if let Some(name) = path.claim() {
        let claim = AppId { tenant: env.tenant.clone(), env: env.env.clone(), name };
        let connection = resources::connection(store, claim).await?;
        return connection.map(|secret| decrypt(store, &secret)).transpose();
    }
    let intents = store.intents();
    let Some(intent) = intents.in_effect.get(&key(env, path)) else { return Ok(None) };
    let DesiredState::Deliver(secret) = plan::desired_state(&intents, intent) else {
        return Ok(None);
    };
    // A writer that missed a new value must not roll the secret's readers back to an older one.
    Records::confirm_current(store, &intent.key(), intent.version).await?;
    decrypt(store, secret).map(Some)
}

/// The values that are [`given`], or else those in the secret store. That is not asked about the
/// hub's secrets, so a sealed Vault does not change the status of the apps that read them.
pub(super) async fn newest(
    store: &Store,
    backend: &Backend<'_>,
    env: &EnvId,
    path: &SecretPath,
) -> Result<Option<Items>> {
    if let Some(items) = given(store, env, path).await? {
        return Ok(Some(items));
    }
    // An intent that gives no values is a removal, and what the platform stored is about to go.
    let is_removed = store.intents().in_effect.contains_key(&key(env, path));
    let found = backend.read(path).await?.filter(|found| !(is_removed && found.is_marked));
    Ok(found.and_then(|found| found.items))
}

pub(super) fn key(env: &EnvId, path: &SecretPath) -> ObjectKey {
    ObjectKey::Secret(SecretId { env: env.clone(), path: path.clone() })
}

/// Only `keys` of the secret's `items`, or what a job that reads them has to wait for.
pub(super) fn select<'a>(
    path: &SecretPath,
    items: Option<&Items>,
    keys: impl IntoIterator<Item = &'a str>,
) -> Result<Items, String> {
    let items = items.ok_or_else(|| match path.claim() {
        Some(claim) => format!("waiting for the resource {claim} to be ready"),
        None => format!(
            "waiting for the secret {path}, which is not set; set it with `nomadpaas secret set \
             {path} KEY=VALUE` and the app's --tenant and --env"
        ),
    })?;
    let item = |key: &str| match items.get(key) {
        Some(value) => Ok((key.to_owned(), value.clone())),
        None => Err(format!("waiting for the secret {path} to have the key {key}")),
    };
    keys.into_iter().map(item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gets_only_the_keys_that_it_reads_and_waits_for_any_that_is_missing() {
        let item = |key: &str| (key.to_owned(), "x".to_owned());
        let (db, items) = ("db".parse().unwrap(), Items::from(["host", "user"].map(item)));
        assert_eq!(select(&db, Some(&items), ["host"]), Ok([item("host")].into()));
        assert!(select(&db, Some(&items), ["host", "port"]).unwrap_err().contains("the key port"));
        assert!(select(&db, None, ["host"]).unwrap_err().contains("db, which is not set"));
    }
}

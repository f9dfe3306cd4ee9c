//! What must be in the store before a component's job is registered.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::{Component, Task};
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::{EnvId, SecretPath};
use nomadpaas_shared::translate::{LOGIN_KEYS, SecretStore};

use super::backend::Backend;
use super::{access, choice, source};
use crate::model::intents::Intents;
use crate::writer::{Result, Term};

/// The secrets that the environment's apps log in to registries with.
pub(super) fn logins(intents: &Intents, env: &EnvId) -> BTreeSet<SecretPath> {
    let apps = intents.running_apps().filter(|app| app.id.env_id() == *env);
    let tasks = apps.flat_map(|app| &app.components).flat_map(|component| &component.tasks);
    tasks.filter_map(Task::pull_secret).cloned().collect()
}

/// Makes sure that the component's tasks may read their secrets and can log in to their registries,
/// or says what they wait for. The values that they read are in [`versions`](super::versions).
pub async fn require(term: &Term<'_>, env: &EnvId, component: &Component) -> Result<(), Condition> {
    if !component.needs_secrets() {
        return Ok(());
    }
    let pending = |lack| Condition::new(Phase::Pending, lack);
    let kind = choice::chosen(term).await?;
    if kind != SecretStore::Vault
        && let Some(issuer) = component.tasks.iter().flat_map(Task::issuers).next()
    {
        let message = format!("{} needs Vault, and this cluster has none", issuer.role());
        return Err(Condition::new(Phase::Failed, message));
    }
    let backend = Backend::open(term, kind, env)?;
    for path in component.secrets() {
        let (given, found) =
            (source::given(term.store, env, path).await?, backend.read(path).await?);
        if given.is_some() && found.as_ref().is_some_and(|found| !found.is_marked) {
            let lack = format!(
                "waiting for the secret {path}: the cluster already has a value at that path that \
                 NomadPaaS did not create; remove that value, or use another path"
            );
            return Err(pending(lack));
        }
        if component.tasks.iter().any(|task| task.pull_secret() == Some(path)) {
            let items = given.or(found.and_then(|found| found.items));
            let login = source::select(path, items.as_ref(), LOGIN_KEYS).map_err(pending)?;
            backend.ensure_login(path, &login).await?;
        }
    }
    Ok(access::grant(term, env).await?)
}

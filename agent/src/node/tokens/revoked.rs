//! Deleting the tokens that `join` made for agents that have been revoked since.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::names::ClusterName;
use nomadpaas_shared::tls::Pin;
use tokio::time::sleep;

use super::acl;
use super::rights::Role;
use crate::clients::{Clients, Consul, Nomad, Vault};
use crate::model::error::{ApiError, Fault};
use crate::model::settings::LiveSettings;
use crate::store::Store;

const PART: &str = "revoked tokens";

/// How soon a token that a restore has brought back is deleted again.
const RECHECK: Duration = Duration::from_secs(10);

/// Deletes revoked agents' tokens. Every possible writer tries once on hearing of a revocation,
/// since the revoked agent may hold the lock. After that only the writer keeps checking.
pub async fn delete_revoked_tokens(
    store: &Store,
    clients: &Clients,
    settings: &Snapshot<LiveSettings>,
) -> Infallible {
    let start = async |revoked: BTreeSet<Pin>| {
        if revoked.is_empty() {
            return pending().await;
        }
        let mut is_new = true;
        loop {
            let is_writer = store.reporter.watch().borrow().health.writer;
            if is_writer || is_new && settings.load().writer {
                let deleted = delete(clients, store.cluster(), &revoked).await;
                // Only the writer reports a failure, since another agent may have a reader's token.
                store.reporter.report(PART, if is_writer { deleted } else { Ok(()) });
            } else {
                store.reporter.clear(PART);
            }
            is_new = false;
            sleep(RECHECK).await;
        }
    };
    store.identity.rotated.rerun_on(|rotated| rotated.revoked.clone(), start).await
}

/// Deletes the tokens from Nomad, Consul and Vault. A failure in one does not skip the others.
async fn delete(
    (nomad, consul, vault): &Clients,
    cluster: &ClusterName,
    revoked: &BTreeSet<Pin>,
) -> Result<(), ApiError> {
    let names = revoked.iter().map(|id| acl::agent_name(cluster, *id)).collect();
    let (nomad, consul) = (in_nomad(nomad, &names).await, in_consul(consul, cluster, &names).await);
    // Only log Vault's errors. The writer's other controllers report a Vault that is down.
    match in_vault(vault.as_ref(), revoked).await {
        Err(error @ ApiError { fault: Fault::Denied { .. }, .. }) => tracing::debug!("{error}"),
        Err(error) => tracing::warn!("cannot look for revoked agents in Vault: {error}"),
        Ok(()) => {}
    }
    nomad.and(consul)
}

async fn in_nomad(nomad: &Nomad, names: &BTreeSet<String>) -> Result<(), ApiError> {
    for token in nomad.agent_tokens().await?.unwrap_or_default() {
        if let (Some((name, _)), Some(accessor)) = (token.name.split_once(' '), &token.accessor_id)
            && names.contains(name)
        {
            nomad.delete_agent_token(accessor).await?;
            tracing::info!("deleted the Nomad token {name}, whose agent is revoked");
        }
    }
    Ok(())
}

async fn in_consul(
    consul: &Consul,
    cluster: &ClusterName,
    names: &BTreeSet<String>,
) -> Result<(), ApiError> {
    if !consul.has_acls().await? {
        return Ok(());
    }
    for role in [Role::Writer, Role::Reader] {
        let policy = consul.policy(&acl::name(cluster, role)).await?;
        let Some(id) = policy.and_then(|it| it.id) else { continue };
        for token in
            consul.tokens_with(&id).await?.iter().filter(|it| names.contains(&it.description))
        {
            consul.delete_token(&token.accessor_id).await?;
            tracing::info!(
                "deleted the Consul token {}, whose agent is revoked",
                token.description
            );
        }
    }
    Ok(())
}

async fn in_vault(vault: Option<&Vault>, revoked: &BTreeSet<Pin>) -> Result<(), ApiError> {
    let Some(vault) = vault else { return Ok(()) };
    let names: BTreeSet<_> = revoked.iter().map(|id| acl::vault_policy(*id)).collect();
    for name in vault.policy_names().await?.iter().filter(|it| names.contains(*it)) {
        vault.delete_policy(name).await?;
        tracing::info!("deleted the Vault policy {name}, whose agent is revoked");
    }
    Ok(())
}

//! Which store a cluster uses. The first writer to need one decides, and every other follows.

use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::translate::SecretStore;
use serde::{Deserialize, Serialize};

use crate::Agent;
use crate::clients::Vault;
use crate::cluster::{self, Records};
use crate::writer::Setback;

const KEY: &str = "secret-store";

#[derive(Serialize, Deserialize)]
struct Choice {
    store: SecretStore,
}

impl Stored for Choice {
    const FORMAT: u32 = 1;
}

/// The store to translate `components` for. It shapes no job that has no secrets.
pub async fn store_for(
    records: &Records<'_>,
    components: &[Component],
) -> Result<SecretStore, Setback> {
    if components.iter().any(Component::needs_secrets) {
        return chosen(records).await;
    }
    Ok(SecretStore::default())
}

/// What [`store_for`] would say, with no choice recorded.
pub async fn expected_store(
    agent: &Agent,
    components: &[Component],
) -> Result<SecretStore, Setback> {
    if !components.iter().any(Component::needs_secrets) {
        return Ok(SecretStore::default());
    }
    match recorded(agent).await? {
        Some(store) => Ok(store),
        None => configured(agent).await,
    }
}

pub(super) async fn chosen(records: &Records<'_>) -> Result<SecretStore, Setback> {
    let agent = records.agent;
    if let Some(store) = recorded(agent).await? {
        return Ok(store);
    }
    let (store, mut slot) =
        (configured(agent).await?, records.slot(cluster::key(agent, KEY)).await?);
    // Another pass of this writer may be first, before the write or during it.
    if let Some(Choice { store }) = slot.get()? {
        return Ok(store);
    }
    match slot.set(&Choice { store }).await {
        Ok(()) => tracing::info!(?store, "chose where this cluster keeps secrets"),
        Err(setback) => return recorded(agent).await?.ok_or(setback),
    }
    Ok(store)
}

async fn recorded(agent: &Agent) -> Result<Option<SecretStore>, Setback> {
    let choice = Records::recall(agent, &cluster::key(agent, KEY)).await?;
    Ok(choice.map(|Choice { store }| store))
}

/// Never asks Vault, so one that is sealed or down is still the store.
async fn configured(agent: &Agent) -> Result<SecretStore, Setback> {
    let has_vault = agent.vault.is_some() && agent.nomad.vault_login().await?.is_some();
    Ok(if has_vault { SecretStore::Vault } else { SecretStore::NomadVariables })
}

/// For a cluster that is known to use Vault.
pub(super) fn vault(agent: &Agent) -> Result<&Vault, Setback> {
    agent.vault.as_ref().ok_or_else(|| {
        let node = &agent.identity.enrolment.node;
        Setback::Blocked(format!(
            "this cluster keeps secrets in Vault, and its writer {node} has no VAULT_ADDR"
        ))
    })
}

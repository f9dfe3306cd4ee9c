//! Which store a cluster uses. The first writer to need one decides, and every other follows.

use nomadpaas_daemon::watchdog;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::translate::SecretStore;
use serde::{Deserialize, Serialize};

use crate::clients::Vault;
use crate::model::error::{ReconcileError, Result};
use crate::store::cluster::{self, replicas};
use crate::writer::{Context, Term};

/// An operator deletes this key to have the choice made again.
const KEY: &str = "secret-store";
/// A copy of [`KEY`] that the agents also keep on disk. If Consul lacks both, it was restored or
/// wiped, and the operator has not asked for a new choice.
const COPY: &str = "secret-store-copy";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Choice {
    store: SecretStore,
}

impl Stored for Choice {}

/// The store that the jobs of `components` read from. If they read no secrets, no choice is made.
pub async fn store_for(term: &Term<'_>, components: &[Component]) -> Result<SecretStore> {
    if components.iter().any(Component::needs_secrets) {
        return chosen(term).await;
    }
    Ok(SecretStore::default())
}

/// What [`store_for`] would return, without recording a choice.
pub async fn expected_store(cx: &Context<'_>, components: &[Component]) -> Result<SecretStore> {
    if !components.iter().any(Component::needs_secrets) {
        return Ok(SecretStore::default());
    }
    match Recorded::read(cx).await?.choice() {
        Some(Choice { store }) => Ok(store),
        None => configured(cx).await,
    }
}

pub(super) async fn chosen(term: &Term<'_>) -> Result<SecretStore> {
    // Several passes may need the choice at once, and only one is to write it.
    let _alone = watchdog::waiting(term.tenant_cache.store_choice.lock()).await;
    let recorded = Recorded::read(term).await?;
    let choice = match recorded.choice() {
        Some(choice) => choice,
        None => Choice { store: configured(term).await? },
    };
    if recorded.key != Some(choice) {
        term.records
            .swap(&cluster::key(term.store, KEY), recorded.index, Some(Blob(choice.encode())))
            .await?;
        tracing::info!(store = ?choice.store, "chose where this cluster keeps secrets");
    }
    if recorded.copy != Some(choice) || !recorded.is_copy_in_consul {
        term.records.slot(cluster::key(term.store, COPY)).await?.set(&choice).await?;
    }
    Ok(choice.store)
}

struct Recorded {
    key: Option<Choice>,
    index: u64,
    copy: Option<Choice>,
    is_copy_in_consul: bool,
}

impl Recorded {
    async fn read(cx: &Context<'_>) -> Result<Self> {
        let path = cluster::key(cx.store, KEY);
        let pair = cx.consul.get(&path).await?;
        let copy = replicas::read(cx.store, &cluster::key(cx.store, COPY)).await?;
        let decode = |bytes: &[u8]| {
            Choice::decode(bytes).map_err(|error| {
                ReconcileError::Terminal(format!("cannot read {path} in Consul: {error}"))
            })
        };
        Ok(Self {
            key: pair.as_ref().map(|it| decode(&it.value.0)).transpose()?,
            index: pair.map_or(0, |it| it.modify_index),
            copy: copy.newest.value.map(|it| decode(it.as_bytes())).transpose()?,
            is_copy_in_consul: copy.is_in_consul,
        })
    }

    fn choice(&self) -> Option<Choice> {
        if self.is_copy_in_consul { self.key } else { self.copy.or(self.key) }
    }
}

/// The store that the configuration implies. Vault is not asked, so a sealed or unreachable one
/// still counts.
async fn configured(cx: &Context<'_>) -> Result<SecretStore> {
    let has_vault = cx.vault.is_some() && cx.nomad.vault_login().await?.is_some();
    Ok(if has_vault { SecretStore::Vault } else { SecretStore::NomadVariables })
}

/// The Vault client, for a cluster that is known to use Vault.
pub(super) fn vault<'a>(cx: &Context<'a>) -> Result<&'a Vault> {
    cx.vault.ok_or_else(|| {
        let node = &cx.store.identity.enrolment.node;
        ReconcileError::Terminal(format!(
            "this cluster keeps secrets in Vault, and its writer {node} has no VAULT_ADDR; an \
             operator must set that or vault.address there, and restart the agent"
        ))
    })
}

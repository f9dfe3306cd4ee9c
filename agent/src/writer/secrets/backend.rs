//! Reads and writes one environment's secrets, in Vault or in Nomad's variables. Every write is
//! conditional on what was read.

use std::collections::BTreeMap;

use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{EnvId, Namespace, SecretPath};
use nomadpaas_shared::translate::{LOGIN_KEYS, PIN_KEY, SecretStore};
use serde_json::Value;

use super::{MARK, choice};
use crate::clients::nomad::{Scoped, Variable};
use crate::clients::{Nomad, Vault};
use crate::model::error::{ReconcileError, Result};
use crate::writer::Context;

/// Holds the [`MARK`], as a label in Vault and as an item in Nomad. No secret's key has a colon.
const MARK_KEY: &str = "nomadpaas:owner";

pub type Items = BTreeMap<String, String>;

/// What is stored at a secret's path.
pub struct StoredSecret {
    /// `None` if its newest version was deleted.
    pub items: Option<Items>,
    /// Its version in Vault, or its index in Nomad.
    pub revision: u64,
    pub is_marked: bool,
}

pub struct Backend<'a> {
    /// `None` for Nomad's variables.
    vault: Option<&'a Vault>,
    nomad: &'a Nomad,
    env: &'a EnvId,
    namespace: Namespace,
}

impl<'a> Backend<'a> {
    pub fn open(cx: &'a Context<'a>, kind: SecretStore, env: &'a EnvId) -> Result<Self> {
        let vault = (kind == SecretStore::Vault).then(|| choice::vault(cx)).transpose()?;
        Ok(Self { vault, nomad: cx.nomad, env, namespace: env.namespace() })
    }

    /// Where an operator finds the secret.
    pub fn locate(&self, secret: &SecretPath) -> String {
        match self.vault {
            Some(_) => format!("{} in Vault", self.env.vault_path(secret)),
            None => format!("the Nomad variable {}", self.env.variable_path(secret)),
        }
    }

    pub async fn read(&self, secret: &SecretPath) -> Result<Option<StoredSecret>> {
        if let Some(vault) = self.vault {
            let Some(entry) = vault.entry(&self.env.vault_path(secret)).await? else {
                return Ok(None);
            };
            let is_marked = entry.labels.contains_key(MARK_KEY);
            return Ok(Some(StoredSecret {
                items: entry.items,
                revision: entry.version,
                is_marked,
            }));
        }
        let variable = self.variables().variable(&self.env.variable_path(secret)).await?;
        Ok(variable.map(|Variable { mut items, modify_index }| StoredSecret {
            is_marked: items.remove(MARK_KEY).is_some(),
            items: Some(items),
            revision: modify_index,
        }))
    }

    /// Replaces what was `found`.
    pub async fn write(
        &self,
        secret: &SecretPath,
        found: Option<&StoredSecret>,
        mut items: Items,
    ) -> Result<()> {
        let revision = found.map_or(0, |found| found.revision);
        let mark = (MARK_KEY.to_owned(), MARK.to_owned());
        let Some(vault) = self.vault else {
            items.extend([mark]);
            return self.swap_variable(&self.env.variable_path(secret), revision, items).await;
        };
        let path = self.env.vault_path(secret);
        vault.swap_entry(&path, revision, &items).await?.ok_or(ReconcileError::Conflict)?;
        if !found.is_some_and(|found| found.is_marked) {
            vault.label_entry(&path, [mark].into()).await?;
        }
        Ok(())
    }

    /// Points the secret's pin at `found`, if it has one. A pin is a Nomad variable that tells jobs
    /// from release 0.1.0 which Vault version to read. Vault would in time drop the version that a
    /// stale pin names.
    pub async fn pin(&self, secret: &SecretPath, found: &StoredSecret) -> Result<()> {
        let path = self.env.pin_path(secret);
        if self.vault.is_none() || self.variables().variable(&path).await?.is_none() {
            return Ok(());
        }
        let items = [(PIN_KEY.to_owned(), found.revision.to_string())].into();
        self.ensure_variable(&path, items).await
    }

    /// Makes sure that the copy of a version holds `items`.
    pub async fn ensure_version(
        &self,
        secret: &SecretPath,
        version: Hash,
        items: &Items,
    ) -> Result<()> {
        let Some(vault) = self.vault else {
            let path = EnvId::versioned_variable_path(secret, version);
            return self.ensure_variable(&path, items.clone()).await;
        };
        ensure_entry(vault, &self.env.versioned_vault_path(secret, version), Some(items)).await
    }

    pub async fn erase_version(&self, secret: &SecretPath, version: Hash) -> Result<()> {
        match self.vault {
            Some(vault) => {
                Ok(vault.destroy_entry(&self.env.versioned_vault_path(secret, version)).await?)
            }
            None => self.delete_variable(&EnvId::versioned_variable_path(secret, version)).await,
        }
    }

    /// Writes the copy that Nomad logs in to a registry with, or deletes it if `items` lack a
    /// login's keys.
    pub async fn ensure_login(&self, secret: &SecretPath, items: &Items) -> Result<()> {
        let quoted =
            |key: &str| Some((key.to_owned(), Value::from(items.get(key)?.as_str()).to_string()));
        let login: Option<Items> = LOGIN_KEYS.into_iter().map(quoted).collect();
        let Some(vault) = self.vault else {
            let path = self.env.login_variable_path(secret);
            return match login {
                Some(login) => self.ensure_variable(&path, login).await,
                None => self.delete_variable(&path).await,
            };
        };
        ensure_entry(vault, &self.env.login_vault_path(secret), login.as_ref()).await
    }

    /// Deletes the secret, its pin and its registry login. A job's copy stays until the job is done
    /// with it.
    pub async fn erase(&self, secret: &SecretPath) -> Result<()> {
        let env = self.env;
        if let Some(vault) = self.vault {
            self.delete_variable(&env.pin_path(secret)).await?;
            vault.destroy_entry(&env.login_vault_path(secret)).await?;
            return Ok(vault.destroy_entry(&env.vault_path(secret)).await?);
        }
        self.delete_variable(&env.login_variable_path(secret)).await?;
        self.delete_variable(&env.variable_path(secret)).await
    }

    fn variables(&self) -> Scoped<'_> {
        self.nomad.within(self.namespace.as_str())
    }

    async fn ensure_variable(&self, path: &str, items: Items) -> Result<()> {
        match self.variables().variable(path).await? {
            Some(stored) if stored.items == items => Ok(()),
            stored => self.swap_variable(path, stored.map_or(0, |it| it.modify_index), items).await,
        }
    }

    async fn swap_variable(&self, path: &str, index: u64, items: Items) -> Result<()> {
        let variable = Variable { items, modify_index: index };
        self.variables().swap_variable(path, &variable).await?.or_conflict()
    }

    async fn delete_variable(&self, path: &str) -> Result<()> {
        let Some(stored) = self.variables().variable(path).await? else { return Ok(()) };
        self.variables().delete_variable_at(path, stored.modify_index).await?.or_conflict()
    }
}

/// Makes the Vault entry hold `items`, or destroys it for `None`. Writes only if it differs.
async fn ensure_entry(vault: &Vault, path: &str, items: Option<&Items>) -> Result<()> {
    let (version, stored) = vault.entry(path).await?.map_or((0, None), |it| (it.version, it.items));
    match items {
        _ if items == stored.as_ref() => {}
        Some(items) => {
            vault.swap_entry(path, version, items).await?.ok_or(ReconcileError::Conflict)?;
        }
        None => vault.destroy_entry(path).await?,
    }
    Ok(())
}

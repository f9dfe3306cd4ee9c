//! The record of a claim, and the password and connection secrets that are written from it.

use std::collections::BTreeMap;

use aws_lc_rs::rand;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::{DataOrigin, DeletionPolicy};
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::names::{AppId, AppName, SecretId, SecretPath};
use nomadpaas_shared::oam::resource::Class;
use serde::{Deserialize, Serialize};

use super::Pass;
use super::cloud::Cloud;
use crate::model::error::{ReconcileError, Result};
use crate::store::Store;
use crate::store::cluster::{self, Entry, Records};
use crate::writer::Term;
use crate::writer::jobs::{AppRecord, inventory};
use crate::writer::secrets::local;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "footing")]
    data_origin: DataOrigin,
    pub(super) policy: DeletionPolicy,
    password: Option<EncryptedSecret>,
    /// The connection secret, and a number that rises with each change. `None` until the resource
    /// is ready.
    connection: Option<(EncryptedSecret, u64)>,
    pub(super) cloud: Option<Cloud>,
}

/// A claim's record, opened for writing. It is stored inside the app's record.
pub(super) struct ClaimEntry<'a, 'e> {
    pub term: &'a Term<'a>,
    pub id: &'e AppId,
    pub record: Record,
    pub entry: &'e mut Entry<'a, AppRecord>,
}

impl Stored for Record {}

pub(super) fn current(entry: &Entry<'_, AppRecord>) -> Option<Record> {
    entry.get()?.resource.as_deref().cloned()
}

/// The newest values of the claim's connection secret, once it has been ready.
pub async fn connection(store: &Store, claim: AppId) -> Result<Option<EncryptedSecret>> {
    let record: Option<AppRecord> = Records::read_applied(store, &ObjectKey::App(claim)).await?;
    Ok(record.and_then(|it| it.resource?.connection).map(|(encrypted, _)| encrypted))
}

/// The record of an earlier claim, whose data is still here.
pub(super) async fn retained(store: &Store, id: &AppId) -> Result<Option<Record>> {
    Records::read_slot(store, &retained_path(store, id)).await
}

/// Every claim whose data was retained, as this node last saw them.
pub fn all_retained(store: &Store) -> BTreeMap<AppId, DataOrigin> {
    let prefix = cluster::key(store, "records/secret/");
    let all = store.replicas.under(&prefix).into_iter().filter_map(|(path, replica)| {
        let (env, name) = path.strip_prefix(&prefix)?.split_once("/retained/")?;
        let record = Record::decode(replica.value?.as_bytes()).ok()?;
        Some((format!("{env}/{name}").parse().ok()?, record.data_origin))
    });
    all.collect()
}

/// Frees the name of a claim whose volumes are gone, unless it has data in a cloud.
pub async fn forget_retained(records: &Records<'_>, id: &AppId) -> Result<()> {
    let mut slot = records.slot(retained_path(records.store, id)).await?;
    if slot.get::<Record>()?.is_some_and(|it| it.cloud.is_none()) {
        slot.delete().await?;
    }
    Ok(())
}

/// The record holds a password, so it is stored with the environment's secrets and deleted with
/// them.
fn retained_path(store: &Store, id: &AppId) -> String {
    cluster::key(store, format_args!("records/secret/{}/retained/{}", id.env_id(), id.name))
}

impl<'a> Pass<'a> {
    pub(super) async fn entry(&self) -> Result<Entry<'a, AppRecord>> {
        let key = ObjectKey::App(self.desired.app.id.clone());
        self.term.records.open(&key, self.desired.version).await
    }

    pub(super) async fn claim_entry<'e>(
        &'e self,
        entry: &'e mut Entry<'a, AppRecord>,
    ) -> Result<ClaimEntry<'a, 'e>> {
        let earlier = match current(entry) {
            None => retained(self.term.store, &self.desired.app.id).await?,
            current => current,
        };
        // The hub refuses a claim that does not match the retained data, unless a restore made it
        // forget that data.
        if let Some((_, how)) = earlier.as_ref().and_then(|it| it.data_origin.mismatch(self.claim))
        {
            return Err(ReconcileError::Terminal(how));
        }
        let (data_origin, policy) = (self.claim.data_origin(), self.claim.deletion_policy);
        let record = match earlier {
            Some(earlier) => Record { data_origin, policy, ..earlier },
            None => Record { data_origin, policy, password: None, connection: None, cloud: None },
        };
        Ok(ClaimEntry { term: self.term, id: &self.desired.app.id, record, entry })
    }
}

impl ClaimEntry<'_, '_> {
    /// Writes only if something differs.
    pub async fn save(&mut self) -> Result<()> {
        self.entry.set(self.whole()).await
    }

    /// Writes in any case, to prove that this is still the writer.
    pub async fn fence(&mut self) -> Result<()> {
        self.entry.fence(self.whole()).await
    }

    fn whole(&self) -> AppRecord {
        let resource = Some(Box::new(self.record.clone()));
        AppRecord { resource, ..self.entry.get().cloned().unwrap_or_default() }
    }

    /// Makes sure that the password is stored, and returns it. If the record was lost, the password
    /// in the secret store is used again.
    pub async fn ensure_password(&mut self) -> Result<String> {
        let encrypted = if let Some(encrypted) = &self.record.password {
            encrypted.clone()
        } else {
            let id = self.secret(SecretPath::of_password);
            let stored = local::read(self.term, &id).await?;
            let password = stored.and_then(|mut items| items.remove(Class::PASSWORD_KEY));
            let key = Class::PASSWORD_KEY.parse().expect("it is a key");
            let data = [(key, password.unwrap_or_else(generate))].into();
            let encrypted =
                EncryptedSecret::new(id, &SecretData { data }, self.term.store.data_key());
            self.record.password.insert(encrypted).clone()
        };
        self.save().await?;
        local::ensure(self.term, &encrypted, 1).await?;
        let opened = encrypted.decrypt(self.term.store.data_key());
        let unreadable = || {
            ReconcileError::Terminal(
                "the resource's stored password cannot be decrypted with this cluster's key".into(),
            )
        };
        opened.and_then(|it| it.data.into_values().next()).ok_or_else(unreadable)
    }

    pub fn set_connection(&mut self, values: &SecretData) {
        let (key, old) = (self.term.store.data_key(), self.record.connection.as_ref());
        if old.and_then(|(encrypted, _)| encrypted.decrypt(key)).as_ref() != Some(values) {
            let encrypted =
                EncryptedSecret::new(self.secret(SecretPath::of_connection), values, key);
            self.record.connection = Some((encrypted, old.map_or(0, |(_, edition)| *edition) + 1));
        }
    }

    pub fn has_connection(&self) -> bool {
        self.record.connection.is_some()
    }

    /// Saves the record, and then makes sure that the connection secret is as that has it.
    pub async fn ensure_connection(&mut self) -> Result<()> {
        self.save().await?;
        let Some((encrypted, edition)) = &self.record.connection else { return Ok(()) };
        local::ensure(self.term, encrypted, *edition).await
    }

    /// Deletes the connection secret. If `destroys`, the password and the record go too. Otherwise
    /// both are retained for a later claim of the same name.
    pub async fn conclude(&mut self, destroys: bool) -> Result<()> {
        self.fence().await?;
        local::remove(self.term, &self.secret(SecretPath::of_connection)).await?;
        if destroys {
            local::remove(self.term, &self.secret(SecretPath::of_password)).await?;
        }

        let mut slot = self.term.records.slot(retained_path(self.term.store, self.id)).await?;
        if destroys {
            slot.delete().await?;
        } else {
            let cloud = self.record.cloud.clone().map(Cloud::without_last_run);
            slot.set(&Record { connection: None, cloud, ..self.record.clone() }).await?;
        }
        inventory::refresh(self.term);
        Ok(())
    }

    fn secret(&self, path: fn(&AppName) -> SecretPath) -> SecretId {
        SecretId { env: self.id.env_id(), path: path(&self.id.name) }
    }
}

/// A random password for a claim: 40 hex digits, which need no quoting in a URL or in settings.
fn generate() -> String {
    let mut bytes = [0; 32];
    rand::fill(&mut bytes).expect("the system has randomness");
    format!("{:.40}", Hash::of_bytes(bytes))
}

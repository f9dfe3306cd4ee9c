//! The writer's pass over one secret.
//!
//! As with a job, the secret store is read, the record is written on condition of holding the lock,
//! and the secret is written on condition of what was read. So a writer that was replaced cannot
//! bring an older value back.

use nomadpaas_shared::model::Version;
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::{Condition, Phase};
use nomadpaas_shared::names::SecretId;
use nomadpaas_shared::translate::SecretStore;

use super::backend::{Backend, Items};
use super::plan::{self, DesiredState, SecretRecord, Step};
use super::{access, choice, needs};
use crate::model::error::{ReconcileError, Result};
use crate::model::event_kind::EventKind;
use crate::store::Store;
use crate::store::cluster::Entry;
use crate::writer::{Term, jobs};

pub async fn reconcile(
    term: &Term<'_>,
    id: &SecretId,
    desired: DesiredState<'_>,
    version: Version,
) -> Result<Condition> {
    let open = async || term.records.open(&ObjectKey::Secret(id.clone()), version).await;
    match desired {
        DesiredState::Deliver(secret) => deliver(term, open().await?, secret, version).await,
        DesiredState::Remove => remove(term, open().await?, id).await,
        DesiredState::Leave => {
            Ok(Condition::new(Phase::Pending, "waiting for its tenant to reach this cluster"))
        }
    }
}

pub(super) fn decrypt(store: &Store, secret: &EncryptedSecret) -> Result<Items> {
    let content = secret.decrypt(store.data_key()).ok_or_else(|| {
        let path = &secret.id.path;
        ReconcileError::Terminal(format!(
            "the secret {path} cannot be decrypted with this cluster's key; set its value again"
        ))
    })?;
    Ok(content.data.into_iter().map(|(key, value)| (key.to_string(), value)).collect())
}

pub(super) async fn deliver(
    term: &Term<'_>,
    mut record: Entry<'_, SecretRecord>,
    secret: &EncryptedSecret,
    version: Version,
) -> Result<Condition> {
    let SecretId { env, path } = &secret.id;
    let (wanted, kind) = (decrypt(term.store, secret)?, choice::chosen(term).await?);
    if let Some(former) = record.get().map(|recorded| recorded.store).filter(|store| *store != kind)
    {
        Backend::open(term, former, env)?.erase(path).await?;
        record.delete().await?;
    }
    let (backend, recorded) = (Backend::open(term, kind, env)?, record.get().copied());
    if recorded.is_none() {
        access::grant(term, env).await?;
    }

    let mut found = backend.read(path).await?;
    let place = backend.locate(path);
    match plan::step(&wanted, version, recorded, found.as_ref()) {
        Step::Keep => {}
        Step::Refuse => {
            let message = format!(
                "{place} already exists, and NomadPaaS did not create it; remove it, or use \
                 another path"
            );
            return Err(ReconcileError::Terminal(message));
        }
        step @ (Step::Write | Step::Repair) => {
            if step == Step::Write
                && let Some(stored) = found.as_ref().and_then(|found| found.items.as_ref())
                && let Some(app) =
                    jobs::watcher(term.store, &secret.id, &plan::changed_keys(stored, &wanted))
                        .await?
            {
                let message = format!("waiting for the app {} to roll to the new value", app.name);
                return Ok(Condition::new(Phase::Progressing, message));
            }
            record.fence(recorded.unwrap_or(SecretRecord { store: kind, delivered: None })).await?;
            backend.write(path, found.as_ref(), wanted.clone()).await?;
            if step == Step::Repair {
                let message = format!("restored {place}, which was changed or deleted there");
                let about = ObjectKey::Secret(secret.id.clone());
                term.store.journal.record(EventKind::SecretDrift, Some(&about), &message).await;
            }
            found = backend.read(path).await?;
        }
    }
    // If someone has changed the value meanwhile, it must not be recorded as delivered or pinned.
    let found =
        found.filter(|it| it.items.as_ref() == Some(&wanted)).ok_or(ReconcileError::Conflict)?;
    record.set(SecretRecord { store: kind, delivered: Some(version) }).await?;
    backend.pin(path, &found).await?;
    if needs::logins(&term.store.intents(), env).contains(path) {
        backend.ensure_login(path, &wanted).await?;
    }
    let place = if kind == SecretStore::Vault { "in Vault" } else { "as a Nomad variable" };
    Ok(Condition::new(Phase::Healthy, format!("stored {place}")))
}

pub(super) async fn remove(
    term: &Term<'_>,
    mut record: Entry<'_, SecretRecord>,
    SecretId { env, path }: &SecretId,
) -> Result<Condition> {
    let recorded = record.get().copied();
    let kind = match recorded {
        Some(recorded) => recorded.store,
        None => choice::chosen(term).await?,
    };
    let backend = Backend::open(term, kind, env)?;
    if plan::is_ours(recorded, backend.read(path).await?.as_ref()) {
        record.fence(SecretRecord { store: kind, delivered: None }).await?;
        backend.erase(path).await?;
    }
    record.delete().await?;
    Ok(Condition::new(Phase::Healthy, "removed"))
}

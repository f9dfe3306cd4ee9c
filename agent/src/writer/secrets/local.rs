//! Secrets that are made in the cluster, and that the hub never sees. They are stored and repaired
//! as the hub's are.

use nomadpaas_shared::model::Generation;
use nomadpaas_shared::model::encrypted::EncryptedSecret;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::names::SecretId;

use super::backend::{Backend, Items};
use super::{choice, delivery};
use crate::store::cluster::Records;
use crate::writer::{Result, Term};

/// Stores the secret. `edition` rises with each change of the values, which tells a change from
/// drift.
pub async fn ensure(term: &Term<'_>, secret: &EncryptedSecret, edition: u64) -> Result<()> {
    let version = Generation(edition).into();
    let record = term.records.open(&ObjectKey::Secret(secret.id.clone()), version).await?;
    delivery::deliver(term, record, secret, version).await.map(drop)
}

/// The values at the secret's path, if the platform stored them.
pub async fn read(term: &Term<'_>, id: &SecretId) -> Result<Option<Items>> {
    let backend = Backend::open(term, choice::chosen(term).await?, &id.env)?;
    Ok(backend.read(&id.path).await?.filter(|found| found.is_marked).and_then(|found| found.items))
}

pub async fn remove(term: &Term<'_>, id: &SecretId) -> Result<()> {
    let (key, last) = (ObjectKey::Secret(id.clone()), Records::ANY_VERSION.into());
    delivery::remove(term, term.records.open(&key, last).await?, id).await.map(drop)
}

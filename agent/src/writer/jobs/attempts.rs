//! Keeps a task from running twice when Nomad is restored while the task is being registered.
//!
//! If the writer gets no answer to a registration and then finds no job, it normally registers the
//! job again. But Nomad may have run the task, and then been restored from an earlier snapshot. To
//! tell the two apart, the writer numbers each attempt, and first puts the number in a Nomad
//! variable. A snapshot from before the attempt has a lower number, or no such variable.

use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::{AppId, Namespace};

use crate::clients::Nomad;
use crate::clients::nomad::Variable;
use crate::model::error::{ApiError, Result};
use crate::store::Store;

/// The variable's only item.
const ITEM: &str = "attempt";

/// The Nomad variable that counts the attempts to register one task's job.
pub struct AttemptCounter<'a> {
    nomad: &'a Nomad,
    path: String,
    /// The last attempt that Nomad knows of, or 0.
    attempt: u64,
    modify_index: u64,
}

impl<'a> AttemptCounter<'a> {
    pub async fn read(
        store: &Store,
        nomad: &'a Nomad,
        app: &AppId,
        job: &str,
    ) -> Result<Self, ApiError> {
        let (namespace, path) = (Namespace::of_platform(), path(store, app, job));
        let variable = nomad.within(namespace.as_str()).variable(&path).await?;
        let attempt = variable.as_ref().and_then(|it| it.items.get(ITEM)?.parse().ok());
        let modify_index = variable.map_or(0, |it| it.modify_index);
        Ok(Self { nomad, path, attempt: attempt.unwrap_or(0), modify_index })
    }

    /// Whether Nomad has gone back to a time before `attempt` was made.
    pub fn predates(&self, attempt: u64) -> bool {
        self.attempt < attempt
    }

    /// Records a new attempt, and returns its number. Counting on from the `serial` of the app's
    /// record keeps a number from being used twice after the variable was deleted or restored.
    pub async fn advance(self, serial: u64) -> Result<u64> {
        let (attempt, namespace) = (self.attempt.max(serial) + 1, Namespace::of_platform());
        let items = [(ITEM.to_owned(), attempt.to_string())].into();
        let variable = Variable { items, modify_index: self.modify_index };
        let nomad = self.nomad.within(namespace.as_str());
        nomad.swap_variable(&self.path, &variable).await?.or_conflict().map(|()| attempt)
    }

    /// Leaves the variable alone if another writer has made an attempt since it was read.
    pub async fn delete(self) -> Result<(), ApiError> {
        let namespace = Namespace::of_platform();
        let nomad = self.nomad.within(namespace.as_str());
        nomad.delete_variable_at(&self.path, self.modify_index).await.map(drop)
    }
}

/// A keyed hash, because Nomad limits a path's length, and the path must not show a tenant's name.
fn path(store: &Store, app: &AppId, job: &str) -> String {
    format!("starts/{}", Hash::of(&(store.first_data_key(), app, job)))
}

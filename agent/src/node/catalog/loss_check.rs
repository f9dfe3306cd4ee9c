//! Checks a catalog that has lost services before it is published.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::sleep;

use crate::clients::Consul;
use crate::model::catalog::Catalog;

/// A catalog that suddenly has no services is read again after this long, before it is published.
const CONFIRM_EMPTY_AFTER: Duration = Duration::from_secs(3);

/// Keeps a wrongly empty catalog from removing routes. Consul answers with empty lists, not errors,
/// when the token has lost its rights or Consul has lost its data.
#[derive(Default)]
pub struct LossCheck {
    /// Whether ACLs had filtered the last catalog that was accepted.
    was_filtered: bool,
    has_reread: bool,
}

impl LossCheck {
    pub async fn accepts(
        &mut self,
        consul: &Consul,
        old: Option<&Catalog>,
        new: &Catalog,
        is_filtered: bool,
    ) -> anyhow::Result<bool> {
        if old.is_none_or(|old| loses_something(old, new)) {
            let newly_filtered = old.is_some() && is_filtered && !self.was_filtered;
            ensure!(
                !newly_filtered && consul.lists_consul_service().await?,
                "Consul hides its catalog from the agent's token, which needs to read every node and service"
            );
        }
        let has_emptied = new.services.is_empty() && old.is_some_and(|old| old.services.len() > 1);
        if has_emptied && !self.has_reread {
            self.has_reread = true;
            sleep(CONFIRM_EMPTY_AFTER).await;
            return Ok(false);
        }
        *self = Self { was_filtered: is_filtered, has_reread: false };
        Ok(true)
    }
}

fn loses_something(old: &Catalog, new: &Catalog) -> bool {
    old.services.iter().any(|(name, old)| {
        new.services.get(name).is_none_or(|new| {
            !Arc::ptr_eq(old, new)
                && (new.instances.len() < old.instances.len()
                    || new.backends.len() < old.backends.len())
        })
    })
}

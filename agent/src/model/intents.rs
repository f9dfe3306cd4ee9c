//! The intents that an agent has, and what should run because of them.
//!
//! An intent is the hub's signed statement of the wanted state of one tenant, app, secret or
//! certificate in one cluster. A removal is an intent too, so a missing intent never deletes
//! anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use nomadpaas_shared::model::app::{Claim, Component};
use nomadpaas_shared::model::encrypted::EncryptedCertificate;
use nomadpaas_shared::model::intent::{AppIntent, Body, Cause, ObjectKey};
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::model::{Generation, Version};
use nomadpaas_shared::names::{AppId, TenantName};
use nomadpaas_shared::wire::Digest;

use crate::model::local::{Overlay, Replacement};

/// A snapshot of the ledger: the hub's intents, and the cluster's own decisions on top of them.
///
/// Each change of the ledger starts with a clone. The maps share their nodes between clones, so a
/// change costs in proportion to its own size and not to the ledger's.
#[derive(Debug, Clone, Default)]
pub struct Intents {
    /// The intents that the controllers act on.
    pub in_effect: OrdMap<ObjectKey, Arc<Verified>>,
    /// Newer intents that take effect only once the writer has put them in the mirror: removals,
    /// and revisions of an app that is on hold. So a node keeps an app's routes for as long as its
    /// jobs stay.
    pub waiting: OrdMap<ObjectKey, Arc<Verified>>,
    pub overlay: Overlay,
    /// False on a new or damaged ledger until the hub or the cluster has filled it. Until then, an
    /// intent that is absent may well exist.
    pub complete: bool,
}

/// Where an intent came from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Hub,
    /// The mirror in Consul, which has only what the writer has put into effect.
    Cluster,
}

/// Which map of [`Intents`] an intent is in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Slot {
    InEffect,
    Waiting,
}

/// What the writer should do with an app, given its tenant and the local decisions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DesiredState<'a> {
    Run(&'a AppIntent, &'a Tenant),
    Remove(Cause),
    /// Change nothing: its tenant has not arrived yet, or nothing is known of the app.
    Leave,
}

impl Intents {
    /// The newest intent for the object, in effect or waiting.
    pub fn newest(&self, key: &ObjectKey) -> Option<&Arc<Verified>> {
        self.waiting.get(key).or_else(|| self.in_effect.get(key))
    }

    /// The version of the [`newest`](Self::newest) intent.
    pub fn version(&self, key: &ObjectKey) -> Option<Version> {
        self.newest(key).map(|intent| intent.version)
    }

    pub fn version_in_effect(&self, key: &ObjectKey) -> Option<Version> {
        self.in_effect.get(key).map(|intent| intent.version)
    }

    pub fn digest(&self) -> Digest {
        let all = self.in_effect.iter().chain(&self.waiting);
        all.map(|(key, intent)| (key.clone(), intent.version)).collect()
    }

    /// Every object that has an intent or local decisions.
    pub fn keys(&self) -> BTreeSet<ObjectKey> {
        let decided = self.overlay.apps().cloned().map(ObjectKey::App);
        self.in_effect.keys().chain(self.waiting.keys()).cloned().chain(decided).collect()
    }

    /// Adds `intent` and returns where it went. `None` if it is no newer than what is there.
    pub fn offer(&mut self, intent: Arc<Verified>, origin: Origin) -> Option<Slot> {
        let must_wait = match &intent.body {
            Body::Removal(removal) => !matches!(removal.key, ObjectKey::Certificate(_)),
            Body::App(app) => self.overlay.hold_on(&app.id).is_some(),
            Body::Tenant(_) | Body::Certificate(_) | Body::Secret(_) => false,
        };
        let slot = match origin {
            Origin::Hub if self.version(&intent.key()) >= Some(intent.version) => return None,
            Origin::Hub if must_wait => Slot::Waiting,
            Origin::Hub | Origin::Cluster => Slot::InEffect,
        };
        self.insert(intent, slot).then_some(slot)
    }

    /// Returns false for an intent that is no newer than what it would replace.
    pub fn insert(&mut self, intent: Arc<Verified>, slot: Slot) -> bool {
        let (key, version) = (intent.key(), Some(intent.version));
        match slot {
            Slot::Waiting if self.version(&key) < version => _ = self.waiting.insert(key, intent),
            Slot::InEffect if self.version_in_effect(&key) < version => {
                if self.version(&key) <= version {
                    self.waiting.remove(&key);
                }
                self.in_effect.insert(key, intent);
            }
            Slot::Waiting | Slot::InEffect => return false,
        }
        true
    }

    pub fn replacement(&self, id: &AppId) -> Option<Replacement<'_>> {
        self.overlay.get(Some(id))?.replacement(self.app(id).map(|intent| &**intent))
    }

    /// The app's desired state, and the version under which that is recorded and reported.
    pub fn desired_state(&self, id: &AppId) -> (Version, DesiredState<'_>) {
        self.desired_state_of(id, self.app(id))
    }

    fn desired_state_of<'a>(
        &'a self,
        id: &AppId,
        intent: Option<&'a Verified>,
    ) -> (Version, DesiredState<'a>) {
        let decisions = self.overlay.get(Some(id));
        let replacement =
            decisions.and_then(|decisions| decisions.replacement(intent.map(|intent| &**intent)));
        let tenant = self.tenant(&id.tenant);
        // An app that is only an override gets a version below any that the hub could give it.
        let floor = || tenant.and_then(|it| it.since).unwrap_or(Generation(0).into());
        let version = intent.map_or_else(floor, |intent| intent.version);
        let (created, app) = match (replacement, intent.map(|intent| &intent.body)) {
            (Some(Replacement::Override(it)), _) => (it.base, &it.app),
            (Some(Replacement::Revert(it)), _) => (version, &it.good),
            (None, Some(Body::App(app))) => (version, app),
            (None, Some(Body::Removal(removal))) => {
                return (version, DesiredState::Remove(removal.cause));
            }
            (None, None) if self.complete && decisions.is_some_and(|it| it.abandoned) => {
                return (version, DesiredState::Remove(Cause::Deleted));
            }
            (None, _) => return (version, DesiredState::Leave),
        };
        // Deleting a tenant deletes its apps, even one for which the hub sent no removal.
        let desired_state = tenant.map_or(DesiredState::Leave, |tenant| match &tenant.body {
            Body::Tenant(_) if tenant.since > Some(created) => DesiredState::Remove(Cause::Purged),
            Body::Tenant(tenant) => DesiredState::Run(app, tenant),
            Body::Removal(removal) if tenant.version > created => {
                DesiredState::Remove(removal.cause)
            }
            _ => DesiredState::Leave,
        });
        (version, desired_state)
    }

    /// What should run and be routed now, each app with its version and its tenant.
    pub fn running(&self) -> impl Iterator<Item = (Version, &AppIntent, &Tenant)> {
        let known = self.in_effect.iter().filter_map(|(key, intent)| match key {
            ObjectKey::App(id) => Some((id, Some(&**intent))),
            _ => None,
        });
        let unknown = self.overlay.apps().filter(|id| self.app(id).is_none()).map(|id| (id, None));
        known.chain(unknown).filter_map(|(id, intent)| match self.desired_state_of(id, intent) {
            (version, DesiredState::Run(app, tenant)) => Some((version, app, tenant)),
            (_, DesiredState::Remove(_) | DesiredState::Leave) => None,
        })
    }

    pub fn running_apps(&self) -> impl Iterator<Item = &AppIntent> {
        self.running().map(|(_, app, _)| app)
    }

    /// The hub's revisions that failed here, and in whose place an earlier one runs.
    pub fn reverted(&self) -> impl Iterator<Item = (&AppIntent, &Tenant)> {
        self.overlay.apps().filter(|id| self.is_reverted(id)).filter_map(|id| {
            match (&self.app(id)?.body, self.desired_state(id).1) {
                (Body::App(failed), DesiredState::Run(_, tenant)) => Some((failed, tenant)),
                _ => None,
            }
        })
    }

    pub fn is_reverted(&self, id: &AppId) -> bool {
        matches!(self.replacement(id), Some(Replacement::Revert(_)))
    }

    /// Whether the app runs something other than the hub's newest intent for it.
    pub fn differs_from_hub(&self, id: &AppId) -> bool {
        self.replacement(id).is_some() || self.waiting.contains_key(&ObjectKey::App(id.clone()))
    }

    /// The uploaded certificates of the tenants that exist now.
    pub fn certificates(&self) -> impl Iterator<Item = (&EncryptedCertificate, &Tenant)> {
        self.in_effect.values().filter_map(|intent| {
            let Body::Certificate(certificate) = &intent.body else { return None };
            let owner = self.tenant(&certificate.id.tenant)?;
            let Body::Tenant(tenant) = &owner.body else { return None };
            (owner.since < Some(intent.version)).then_some((certificate, tenant))
        })
    }

    pub fn tenants(&self) -> impl Iterator<Item = &Tenant> {
        let tenants =
            self.in_effect.iter().take_while(|(key, _)| matches!(key, ObjectKey::Tenant(_)));
        tenants.filter_map(|(_, intent)| match &intent.body {
            Body::Tenant(tenant) => Some(tenant),
            _ => None,
        })
    }

    pub fn tenant(&self, name: &TenantName) -> Option<&Arc<Verified>> {
        self.in_effect.get(&ObjectKey::Tenant(name.clone()))
    }

    /// A version at least as high as every removal that the tenant's last deletion caused. The
    /// mirror keeps only the tenant's own removal, so a new writer may lack those of its apps.
    pub fn end_of_tenant(&self, name: &TenantName) -> Option<Version> {
        let intent = self.tenant(name)?;
        let is_removal = matches!(intent.body, Body::Removal(_));
        let end = is_removal.then_some(intent.version).or(intent.since)?;
        Some(end.placed_at(Generation(u64::MAX)))
    }

    /// The hub's intent in effect for the app, which may be a removal.
    pub fn app(&self, id: &AppId) -> Option<&Verified> {
        self.in_effect.get(&ObjectKey::App(id.clone())).map(AsRef::as_ref)
    }
}

/// An app that is a claim. The hub sends a claim as an app of one component.
#[derive(Clone, Copy)]
pub struct ClaimApp<'a> {
    pub component: &'a Component,
    pub claim: &'a Claim,
}

impl<'a> ClaimApp<'a> {
    /// `None` for an ordinary app.
    pub fn of(app: &'a AppIntent) -> Option<Self> {
        let component = app.components.first()?;
        Some(Self { component, claim: component.claim()? })
    }
}

#[cfg(test)]
mod tests;

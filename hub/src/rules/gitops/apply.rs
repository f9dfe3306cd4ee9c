//! Applies one object from Git, through the same rule that the API would call.

use nomadpaas_shared::api::{ClusterPatch, NewCluster, NewTenant, TenantPatch};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::AppId;
use nomadpaas_shared::oam::Declared;

use super::layout::Wanted;
use crate::model::git::{GitSource, Object, Owned};
use crate::model::{App, Draft, EventKind, Keys, Refusal, Result, World};
use crate::rules::apps::{self, DeployMode, Deployed};
use crate::rules::placement::FleetStatus;
use crate::rules::{clusters, resources, tenants};

#[derive(Clone, Copy)]
pub struct Applier<'a> {
    pub keys: &'a Keys,
    pub fleet_status: &'a FleetStatus,
    pub source: &'a GitSource,
    pub commit: &'a str,
}

impl Applier<'_> {
    /// Whether there is nothing to apply and nothing to record.
    pub fn is_settled(self, world: &World, object: &Object, wanted: &Wanted) -> bool {
        world.owned.get(object).is_some_and(|owned| {
            (&owned.source, owned.place) == (&self.source.id, self.source.remote.place())
                && (&owned.file, owned.digest, owned.fault) == (&wanted.file, wanted.digest, None)
                && stamp(world, object).is_some_and(|it| owned.stamp == Some(it))
        })
    }

    /// Applies the object's document. The source adopts an object that has no owner, or that has
    /// left another source. Returns the deploy that it made, if any, which has yet to pass the
    /// guards.
    pub fn apply(
        self,
        draft: &mut Draft,
        object: &Object,
        wanted: &Wanted,
    ) -> Result<Option<Deployed>> {
        let (own, other) = match draft.owned.get(object).cloned() {
            Some(owned) if owned.source == self.source.id => (Some(owned), None),
            other => (None, other),
        };
        if let Some(other) = other.filter(|it| !it.is_orphan()) {
            let detail = format!("the {object} belongs to the source {}", other.source);
            return Err(Refusal::Conflict.because(detail));
        }
        let same = own.as_ref().filter(|it| it.digest == wanted.digest);
        if same.is_some_and(|owned| owned.drift.is_none()) {
            restore_edge_settings(draft, object, wanted)?;
        }
        let difference = same.and_then(|owned| self.drift(draft, owned, wanted));
        let deployed =
            if difference.is_none() { self.declare(draft, object, wanted)? } else { None };
        let stamp = stamp(draft, object).filter(|_| difference.is_none());
        draft.put(Owned {
            object: object.clone(),
            source: self.source.id.clone(),
            file: wanted.file.clone(),
            commit: same.map_or_else(|| self.commit.to_owned(), |it| it.commit.clone()),
            digest: wanted.digest,
            place: self.source.remote.place(),
            stamp,
            drift: difference,
            claimed_by: own.as_ref().and_then(|it| it.claimed_by.clone()),
            fault: None,
        });
        Ok(deployed)
    }

    /// Describes how an object has drifted from its unchanged document, if it has. Drift is
    /// reported and not undone, since what a restored hub recovers from a cluster may have been a
    /// forced edit.
    fn drift(self, draft: &mut Draft, owned: &Owned, wanted: &Wanted) -> Option<String> {
        const DRIFTED: &str = "it was changed outside Git, for example by a restore";

        let may_differ = owned.drift.is_some() || has_drifted(draft, owned);
        if !may_differ || self.is_as_declared(draft, &owned.object, wanted) {
            return None;
        }
        if owned.drift.is_none() {
            let message = format!("the {} is out of sync: {DRIFTED}", owned.object);
            draft.event(EventKind::SourceDrift, owned.object.about(), message);
        }
        Some(owned.drift.clone().unwrap_or_else(|| DRIFTED.to_owned()))
    }

    fn is_as_declared(self, draft: &Draft, object: &Object, wanted: &Wanted) -> bool {
        let mut trial = draft.trial();
        self.declare(&mut trial, object, wanted).is_ok() && trial.is_empty()
    }

    fn declare(
        self,
        draft: &mut Draft,
        object: &Object,
        wanted: &Wanted,
    ) -> Result<Option<Deployed>> {
        match (&wanted.read()?, object) {
            (Declared::Cluster(new), _) => cluster(draft, new).map(|()| None),
            (Declared::Tenant(new), _) => tenant(draft, new).map(|()| None),
            (Declared::App(file), Object::App(id)) => {
                let scope = (id.tenant.as_str(), &id.env);
                apps::release(
                    draft,
                    self.keys,
                    self.fleet_status,
                    scope,
                    file,
                    DeployMode::WithOthers,
                )
                .map(Some)
            }
            (Declared::Resource(file), Object::Resource(id)) => {
                let scope = (id.tenant.as_str(), &id.env);
                resources::submit(draft, self.keys, self.fleet_status, scope, file).map(Some)
            }
            _ => unreachable!("an object is of its document's kind"),
        }
    }
}

/// A hash of the object's desired state, which its status does not change.
fn stamp(world: &World, object: &Object) -> Option<Hash> {
    match object {
        Object::Cluster(name) => world.clusters.get(name).map(|it| Hash::of(&it.labels)),
        Object::Tenant(name) => world.tenants.get(name).map(Hash::of),
        Object::Resource(id) | Object::App(id) => deployed(world, object, id)
            .map(|it| Hash::of(&(it.newest().version.content, it.deleting))),
    }
}

/// Whether the object has changed since the last sync, with no forced edit on record.
pub fn has_drifted(world: &World, owned: &Owned) -> bool {
    owned.stamp.is_some() && owned.stamp != stamp(world, &owned.object)
}

/// Whether the document would change or remove a label that its cluster has.
pub fn drops_labels(world: &World, object: &Object, wanted: &Wanted) -> bool {
    let Object::Cluster(name) = object else { return false };
    let stands =
        |it: &Owned| it.digest == wanted.digest && (it.drift.is_some() || has_drifted(world, it));
    let (Some(old), Ok(Declared::Cluster(new))) = (world.clusters.get(name), wanted.read()) else {
        return false;
    };
    !world.owned.get(object).is_some_and(|owned| stands(owned))
        && old.labels.iter().any(|(key, value)| new.labels.get(key) != Some(value))
}

/// Labels that the document leaves out are removed.
fn cluster(draft: &mut Draft, new: &NewCluster) -> Result<()> {
    let Some(old) = draft.clusters.get(&new.name) else {
        return clusters::create(draft, new).map(drop);
    };
    let keys = old.labels.keys().chain(new.labels.keys());
    let labels = keys.map(|key| (key.clone(), new.labels.get(key).cloned())).collect();
    clusters::patch(draft, new.name.as_str(), &ClusterPatch { labels }).map(drop)
}

/// Settings that the document leaves out go back to their defaults.
fn tenant(draft: &mut Draft, new: &NewTenant) -> Result<()> {
    if !draft.tenants.contains_key(&new.name) {
        return tenants::create(draft, new).map(drop);
    }
    let patch = TenantPatch {
        domain: Some(new.domain.clone()),
        quotas: Some(new.quotas.unwrap_or_default()),
        placement: Some(new.placement.clone().unwrap_or_default()),
        rate_limit: Some(new.rate_limit.unwrap_or_default()),
        security_headers: Some(new.security_headers.unwrap_or_default()),
        circuit_breaker: Some(new.circuit_breaker.unwrap_or_default()),
    };
    tenants::patch(draft, new.name.as_str(), &patch).map(drop)
}

/// An upgrade drops each of a tenant's edge settings that equals an earlier release's default. If
/// the tenant's document spells such a value out, someone chose it, so it is put back.
fn restore_edge_settings(draft: &mut Draft, object: &Object, wanted: &Wanted) -> Result<()> {
    let Object::Tenant(name) = object else { return Ok(()) };
    if draft.tenants.get(name).is_some_and(|it| it.tenant.chain.is_upgraded())
        && let Declared::Tenant(new) = wanted.read()?
    {
        tenants::restore_chain(draft, &new)?;
    }
    Ok(())
}

/// Whether the object is there, and not on its way out.
pub fn is_live(world: &World, object: &Object) -> bool {
    match object {
        Object::Cluster(name) => world.clusters.contains_key(name),
        Object::Tenant(name) => world.live_tenant(name).is_some(),
        Object::Resource(id) | Object::App(id) => {
            deployed(world, object, id).is_some_and(|it| !it.deleting)
        }
    }
}

/// The object's record. Apps and claims share their names, so this checks its kind.
fn deployed<'a>(world: &'a World, object: &Object, id: &AppId) -> Option<&'a App> {
    world.apps.get(id).map(|app| &**app).filter(|app| Object::from(*app) == *object)
}

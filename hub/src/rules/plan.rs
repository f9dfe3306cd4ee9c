//! The part of `nomadpaas plan` that the hub computes without asking a cluster.

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::api::plan::{Change, ChangeAction, ClusterPlan, QuotaChange};
use nomadpaas_shared::model::app::{Component, Grant, Ingress, SecretRef};
use nomadpaas_shared::names::{ClusterName, ComponentName, SecretId};
use nomadpaas_shared::wire::PlanRequest;

use super::quotas;
use crate::model::{App, Keys, World};

/// A deploy that was drafted and not stored.
pub struct Preview<'a> {
    pub before: &'a World,
    pub after: &'a World,
    pub app: &'a App,
}

impl<'a> Preview<'a> {
    /// A plan for each cluster that the app would run on or leave. No cluster has checked it yet.
    pub fn clusters(&self) -> Vec<ClusterPlan> {
        let mut names = self.after.placement(self.app).once_settled().clusters();
        names.extend(
            self.previous().into_iter().flat_map(|it| self.before.placement(it).clusters()),
        );
        let plan = |cluster: &ClusterName| {
            let (old, new) = (self.old_components(cluster), self.new_components(cluster));
            ClusterPlan {
                cluster: cluster.clone(),
                checked: false,
                message: String::new(),
                jobs: Vec::new(),
                readers: Vec::new(),
                routes: differences(&routes(&old), &routes(&new)),
                access: differences(&self.mesh_rules(&old), &self.mesh_rules(&new)),
            }
        };
        names.into_iter().map(plan).collect()
    }

    pub fn candidate(&self, keys: &Keys, cluster: &ClusterName) -> PlanRequest {
        PlanRequest {
            components: self.new_components(cluster).into_iter().cloned().collect(),
            new_values: self.new_values(keys),
            is_new: self.previous().is_none_or(|old| old.version != self.app.version),
            is_rollback: self.app.restores.is_some(),
        }
    }

    pub fn quota(&self) -> QuotaChange {
        let tenant = &self.app.id.tenant;
        QuotaChange {
            before: quotas::usage(self.before, tenant),
            after: quotas::usage_once_healthy(self.after, &self.app.id),
            limits: quotas::limits(self.after, tenant),
        }
    }

    fn previous(&self) -> Option<&'a App> {
        self.before.live_app(&self.app.id).map(|app| &**app)
    }

    fn old_components(&self, cluster: &ClusterName) -> Vec<&'a Component> {
        let share = self.previous().map(|app| self.before.placement(app).parts_on(cluster));
        share.into_iter().flatten().map(|part| part.component).collect()
    }

    fn new_components(&self, cluster: &ClusterName) -> Vec<&'a Component> {
        let share = self.after.placement(self.app).once_settled().parts_on(cluster);
        share.into_iter().map(|part| part.component).collect()
    }

    /// The keys of the document's own secrets that have other values now.
    fn new_values(&self, keys: &Keys) -> Vec<SecretRef> {
        let mut changed = Vec::new();
        for path in &self.app.spec.inline_secrets {
            let id = SecretId { env: self.app.id.env_id(), path: path.clone() };
            let [old, new] = [self.before, self.after].map(|world| {
                let secret =
                    world.secrets.get(&id).and_then(|it| it.encrypted.decrypt(&keys.at_rest));
                secret.unwrap_or_default().data
            });
            let differing = old.into_iter().filter(|(key, value)| new.get(key) != Some(value));
            changed.extend(differing.map(|(key, _)| SecretRef { path: path.clone(), key }));
        }
        changed
    }

    /// The mesh rules as the document states them, each with the component that may be called. They
    /// do not list the services that a grant admits, which are another tenant's to know.
    fn mesh_rules(&self, share: &[&'a Component]) -> BTreeMap<String, &'a ComponentName> {
        let id = &self.app.id;
        let caller = |Grant { tenant, env, app }: &Grant| {
            let env = env.as_ref().unwrap_or(&id.env);
            app.as_ref()
                .map_or_else(|| format!("{tenant}/{env}"), |app| format!("{tenant}/{env}/{app}"))
        };
        let mut rules = BTreeMap::new();
        for Component { name, mesh, .. } in share.iter().copied() {
            let Some(mesh) = mesh else { continue };
            let callers = mesh.allow.iter().map(caller).chain([id.env_id().to_string()]);
            rules.extend(
                callers.map(|it| (format!("calls through the mesh from {it} to {name}"), name)),
            );
        }
        rules
    }
}

/// The components' ingresses, by URL.
fn routes<'a>(share: &[&'a Component]) -> BTreeMap<String, Vec<(&'a ComponentName, &'a Ingress)>> {
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    for Component { name, ingresses, .. } in share.iter().copied() {
        for (url, ingress) in ingresses.iter().filter_map(|it| Some((it.url()?, it))) {
            routes.entry(url).or_default().push((name, ingress));
        }
    }
    routes
}

fn differences<T: PartialEq>(old: &BTreeMap<String, T>, new: &BTreeMap<String, T>) -> Vec<Change> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changes = names.into_iter().filter_map(|name| {
        let action = match (old.get(name), new.get(name)) {
            (None, _) => ChangeAction::Add,
            (_, None) => ChangeAction::Remove,
            (old, new) if old != new => ChangeAction::Change,
            _ => return None,
        };
        Some(Change { action, what: name.clone() })
    });
    changes.collect()
}

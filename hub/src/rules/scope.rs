//! Which clusters a request about a running app goes to, and what each is told.

use std::collections::BTreeSet;
use std::sync::Arc;

use nomadpaas_shared::model::app::{Component, Kind, Scale};
use nomadpaas_shared::names::{AppId, AppName, ClusterName, ComponentName, EnvName};
use nomadpaas_shared::wire::{AppAction, AppRequest, Request};

use crate::model::{App, Refusal, Result, TenantRecord, World};

/// An app, or the part of it that a request names.
#[derive(Clone)]
pub struct Scope {
    world: World,
    tenant: Arc<TenantRecord>,
    app: Arc<App>,
    cluster: Option<ClusterName>,
    pub component: Option<ComponentName>,
}

pub type Actions = Vec<(ClusterName, AppAction)>;

impl Scope {
    pub fn new(
        world: World,
        (tenant, env, name): (&str, EnvName, AppName),
        cluster: Option<ClusterName>,
        component: Option<ComponentName>,
    ) -> Result<Self> {
        let tenant = world.tenant(tenant)?;
        let app = world.app(&AppId { tenant: tenant.tenant.name.clone(), env, name })?;
        let scope = Self { world, tenant, app, cluster, component };
        let what = match (&scope.component, &scope.cluster) {
            (Some(name), Some(cluster)) => format!("no component {name} on {cluster}"),
            (Some(name), None) => format!("no component {name} on any cluster"),
            (None, Some(cluster)) => format!("nothing on {cluster}"),
            (None, None) => return Ok(scope),
        };
        if scope.clusters().is_empty() {
            return Err(Refusal::NotFound.because(format!("{} has {what}", scope.app.id)));
        }
        Ok(scope)
    }

    /// The same scope in a later world. `None` once the app or its tenant is gone.
    pub fn renewed(&self, world: World) -> Option<Self> {
        let tenant = world.tenants.get(&self.app.id.tenant)?.clone();
        let app = world.apps.get(&self.app.id)?.clone();
        let is_same_tenant = tenant.tenant.id == self.tenant.tenant.id;
        is_same_tenant.then(|| Self { world, tenant, app, ..self.clone() })
    }

    pub fn only(self, cluster: ClusterName) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    pub fn app(&self) -> &AppId {
        &self.app.id
    }

    /// The clusters in scope, sorted by name.
    pub fn clusters(&self) -> Vec<ClusterName> {
        self.shares().map(|(cluster, _)| cluster.clone()).collect()
    }

    pub fn request(&self, request: AppRequest) -> Request {
        Request::App { app: self.app.id.clone(), tenant: self.tenant.tenant.id, request }
    }

    pub fn main_task(&self, cluster: &ClusterName, component: &ComponentName) -> Option<String> {
        let share = self.world.placement(&self.app).parts_on(cluster);
        let part = share.iter().find(|part| part.component.name == *component)?;
        Some(part.component.tasks.first()?.name.to_string())
    }

    /// The one component in scope whose kind passes `fit`. `used` names the action for errors, such
    /// as "scaled".
    pub fn sole(&self, fit: impl Fn(&Kind) -> bool, used: &str) -> Result<ComponentName> {
        let names: Vec<_> = self.fit(fit, used)?.into_iter().collect();
        if let [name] = names[..] {
            return Ok(name.clone());
        }
        let names: Vec<_> = names.iter().map(|name| name.as_str()).collect();
        Err(Refusal::Invalid.because(format!("name the component: {}", names.join(" or "))))
    }

    pub fn restart(&self) -> Result<Actions> {
        let fit = self.fit(|kind| !kind.is_batch(), "restarted")?;
        let actions = self.shares().filter_map(|(cluster, share)| {
            let names = share.iter().map(|it| &it.name).filter(|name| fit.contains(name));
            let names: Vec<_> = names.cloned().collect();
            (!names.is_empty()).then(|| (cluster.clone(), AppAction::Restart(names)))
        });
        Ok(actions.collect())
    }

    pub fn scale(&self, replicas: Option<u32>) -> Result<Actions> {
        let name = self.sole(Kind::has_replicas, "scaled")?;
        let wanted = replicas.unwrap_or(0);
        if wanted > Scale::MAX_REPLICAS {
            let detail = format!(
                "a component can have at most {} replicas on each cluster",
                Scale::MAX_REPLICAS
            );
            return Err(Refusal::Invalid.at("/replicas", detail));
        }
        self.action(&name, |cluster, component| {
            let counted = component.scale.ceiling();
            // Quotas count only what the documents ask for, so scaling may not go past that.
            if self.tenant.tenant.quotas.limits_compute() && wanted > counted {
                let detail = format!(
                    "the tenant's quota counts {counted} of {name} on {cluster}; for more, deploy \
                     it with a higher `replicas` or `max`"
                );
                return Err(Refusal::Forbidden.at("/replicas", detail));
            }
            Ok(AppAction::Scale { component: name.clone(), replicas })
        })
    }

    pub fn run(&self) -> Result<Actions> {
        let name = self.sole(|kind| matches!(kind, Kind::CronTask(..)), "run on demand")?;
        self.action(&name, |_, _| Ok(AppAction::Run(name.clone())))
    }

    /// The action for each cluster that has the component `name`.
    fn action(
        &self,
        name: &ComponentName,
        action: impl Fn(&ClusterName, &Component) -> Result<AppAction>,
    ) -> Result<Actions> {
        let actions = self.shares().filter_map(|(cluster, share)| {
            let component = share.into_iter().find(|it| it.name == *name)?;
            Some(action(cluster, component).map(|action| (cluster.clone(), action)))
        });
        actions.collect()
    }

    /// The components in scope whose kind passes `fit`. It is an error if there are none.
    fn fit(&self, fit: impl Fn(&Kind) -> bool, used: &str) -> Result<BTreeSet<&ComponentName>> {
        let (id, all) = (&self.app.id, self.shares().flat_map(|(_, share)| share));
        let (fit, unfit): (Vec<_>, Vec<_>) = all.partition(|it| fit(&it.kind));
        let detail = match (&self.component, unfit.first()) {
            _ if self.app.deleting => format!("{id} is being deleted"),
            _ if !fit.is_empty() => return Ok(fit.into_iter().map(|it| &it.name).collect()),
            (Some(name), Some(it)) => {
                format!("{name} is a {}, which cannot be {used}", it.kind.name())
            }
            _ => format!("{id} has no component that can be {used}"),
        };
        Err(Refusal::Conflict.because(detail))
    }

    fn shares(&self) -> impl Iterator<Item = (&ClusterName, Vec<&Component>)> {
        let placement = self.world.placement(&self.app);
        let clusters = self.cluster.as_ref().map_or_else(|| placement.clusters(), |it| [it].into());
        clusters.into_iter().filter_map(move |cluster| {
            let all = placement.parts_on(cluster).into_iter().map(|part| part.component);
            let is_named =
                |it: &&Component| self.component.as_ref().is_none_or(|name| *name == it.name);
            let share: Vec<_> = all.filter(is_named).collect();
            (!share.is_empty()).then_some((cluster, share))
        })
    }
}

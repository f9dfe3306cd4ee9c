//! The service catalog, as a graph: a pure function of the desired state and of who is asking.
//!
//! Its nodes are apps and claims, and each edge leads from a component to another or to a claim.
//! The API lists the nodes beside their health, and [`backstage`] writes them as entities.

pub mod backstage;
mod reference;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use nomadpaas_shared::api::catalog::{CatalogComponent, CatalogKind, CatalogNode, Dependency};
use nomadpaas_shared::model::app::{Component, Ingress};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, ComponentName};
use reference::Reference;

use crate::model::{App, Caller, Object, World};
use crate::rules::gitops::ownership;

/// The limit of a description. It is shown in a table's cell, and an annotation can be very long.
const DESCRIPTION_CHARS: usize = 300;

/// Nodes are made when they are asked for, so a page of a large fleet costs only that page.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub world: &'a World,
    pub caller: &'a Caller,
}

impl<'a> Catalog<'a> {
    pub fn tenants(self) -> impl Iterator<Item = &'a Tenant> {
        let all = self.world.tenants.values().map(|record| &record.tenant);
        all.filter(move |tenant| self.caller.sees(Some(tenant.id)))
    }

    pub fn node(self, app: &App) -> CatalogNode {
        let AppId { tenant, env, name } = app.id.clone();
        let annotation = |key: &str| app.spec.metadata.annotations.get(key).map(|it| it.trim());
        let description = annotation("description").and_then(|it| it.lines().next());
        let owner = annotation("backstage.io/owner").and_then(Reference::parse_owner);
        let object = Object::from(app);
        CatalogNode {
            description: description.map(|it| it.chars().take(DESCRIPTION_CHARS).collect()),
            owner: owner.unwrap_or_else(|| Reference::group(&tenant)).to_string(),
            git: ownership::provenance(self.world, &object),
            repository: self.repository(&object),
            kind: match app.spec.claim() {
                Some(claim) => CatalogKind::Resource { class: claim.class.clone() },
                None => CatalogKind::App { components: self.components(app) },
            },
            tenant,
            env,
            name,
        }
    }

    /// A tenant's viewer sees that tenant's sources, but not the fleet's.
    fn repository(self, object: &Object) -> Option<String> {
        let source = self.world.sources.get(&self.world.owned.get(object)?.source)?;
        let is_seen = source.id.tenant.is_some() || self.caller.sees(None);
        is_seen.then(|| source.remote.url.to_string())
    }

    fn components(self, app: &App) -> Vec<CatalogComponent> {
        let mut components = BTreeMap::new();
        for form in app.spec.every_component() {
            let component = components.entry(&form.name).or_insert_with(|| CatalogComponent {
                name: form.name.clone(),
                r#type: form.kind.name().into(),
                urls: BTreeSet::new(),
                depends_on: BTreeSet::new(),
            });
            component.urls.extend(form.ingresses.iter().filter_map(Ingress::url));
            let edges = needs(&app.id, form).filter_map(|(id, part)| self.find(id, part));
            component.depends_on.extend(edges);
        }
        components.into_values().collect()
    }

    /// Resolves a dependency that the caller may see. For an app, `part` must be one of its
    /// components. For a claim it is ignored.
    fn find(self, id: AppId, part: Option<&ComponentName>) -> Option<Dependency> {
        let tenant = &self.world.tenants.get(&id.tenant)?.tenant;
        let app = self.world.apps.get(&id).filter(|_| self.caller.sees(Some(tenant.id)))?;
        let component = match app.spec.claim() {
            Some(_) => None,
            None => Some(app.spec.every_component().find(|it| Some(&it.name) == part)?),
        };
        let AppId { tenant, env, name } = id;
        Some(Dependency { tenant, env, name, component: component.map(|it| it.name.clone()) })
    }
}

/// What a component of `app` names: siblings that it waits for, claims and upstreams.
fn needs<'a>(
    app: &'a AppId,
    component: &'a Component,
) -> impl Iterator<Item = (AppId, Option<&'a ComponentName>)> {
    let siblings = component.depends_on.iter().map(|name| (app.clone(), Some(name)));
    let claims = component.bindings.iter().map(|name| (app.env_id().app(name.clone()), None));
    let upstreams = component.mesh.iter().flat_map(|mesh| &mesh.upstreams);
    let upstreams = upstreams.map(|it| (it.app_for(app), Some(&it.component)));
    siblings.chain(claims).chain(upstreams)
}

//! The catalog as Backstage's entities.
//!
//! A tenant is a Domain and the Group that owns it, an app in one environment is a System of
//! Components, and a claim is a Resource. Health is left out, so the text changes only with a
//! deploy.

use std::collections::BTreeMap;

use nomadpaas_shared::api::catalog::{CatalogComponent, CatalogKind, CatalogNode};
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::ClassName;
use reqwest::Url;
use serde::Serialize;

use super::Catalog;
use super::reference::{Kind, Reference};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entity {
    api_version: &'static str,
    kind: Kind,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Serialize)]
struct Metadata {
    namespace: String,
    name: String,
    #[serde(flatten)]
    about: About,
}

/// What an entity says for people and for filters.
#[derive(Clone, Serialize)]
struct About {
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    labels: BTreeMap<&'static str, String>,
    links: Vec<Link>,
}

#[derive(Clone, Serialize)]
struct Link {
    url: String,
    title: String,
    icon: &'static str,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Spec {
    Group {
        r#type: &'static str,
        children: Vec<Reference>,
    },
    Domain {
        owner: Reference,
    },
    System {
        owner: String,
        domain: Reference,
    },
    Component {
        r#type: String,
        lifecycle: String,
        owner: String,
        system: Reference,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        depends_on: Vec<Reference>,
    },
    Resource {
        r#type: ClassName,
        owner: String,
    },
}

/// One tenant's entities, as YAML documents. `hub` is where people open the dashboard.
pub fn yaml(catalog: Catalog, tenant: &Tenant, hub: &Url) -> String {
    let nodes =
        catalog.world.apps_of(&tenant.name).flat_map(|app| of_node(&catalog.node(app), hub));
    let documents = of_tenant(tenant, hub).into_iter().chain(nodes).map(|entity| {
        // Only a quoted string can escape any character.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&entity, options).expect("its keys are strings")
    });
    documents.flat_map(|document| ["---\n".to_owned(), document]).collect()
}

fn of_tenant(Tenant { name, domain, .. }: &Tenant, hub: &Url) -> [Entity; 2] {
    let about = About {
        title: name.to_string(),
        description: Some(format!("The tenant that owns {domain}")),
        labels: [("nomadpaas/tenant", name.to_string())].into(),
        links: vec![Link::dashboard(hub, &format!("tenants/{name}"))],
    };
    let group = Spec::Group { r#type: "tenant", children: Vec::new() };
    [
        Entity::new(Reference::group(name), about.clone(), group),
        Entity::new(Reference::domain(name), about, Spec::Domain { owner: Reference::group(name) }),
    ]
}

fn of_node(node: &CatalogNode, hub: &Url) -> Vec<Entity> {
    let CatalogNode { tenant, env, name, owner, .. } = node;
    let (key, owner) = ((tenant, env, name), owner.clone());
    match &node.kind {
        CatalogKind::Resource { class } => {
            let spec = Spec::Resource { r#type: class.clone(), owner };
            vec![Entity::new(Reference::resource(key), About::of(node, hub, "resources"), spec)]
        }
        CatalogKind::App { components } => {
            let about = About::of(node, hub, "apps");
            let spec = Spec::System { owner, domain: Reference::domain(tenant) };
            let system = Entity::new(Reference::system(key), about.clone(), spec);
            let components = components.iter().map(|it| of_component(node, it, about.clone()));
            [system].into_iter().chain(components).collect()
        }
    }
}

fn of_component(app: &CatalogNode, component: &CatalogComponent, mut about: About) -> Entity {
    let (CatalogNode { tenant, env, name, .. }, part) = (app, &component.name);
    about.title = format!("{name}/{part} ({env})");
    about.labels.insert("nomadpaas/component", part.to_string());
    about.links.extend(component.urls.iter().filter_map(|url| Link::site(url, url, "web")));
    let spec = Spec::Component {
        r#type: component.r#type.clone(),
        lifecycle: env.to_string(),
        owner: app.owner.clone(),
        system: Reference::system((tenant, env, name)),
        depends_on: component.depends_on.iter().map(Reference::from).collect(),
    };
    Entity::new(Reference::component((tenant, env, name), part), about, spec)
}

impl Entity {
    fn new(Reference { kind, namespace, name }: Reference, about: About, spec: Spec) -> Self {
        let metadata = Metadata { namespace, name, about };
        Self { api_version: "backstage.io/v1alpha1", kind, metadata, spec }
    }
}

impl About {
    /// `section` is the part of the dashboard that has the node's page: `apps` or `resources`.
    fn of(node: &CatalogNode, hub: &Url, section: &str) -> Self {
        let CatalogNode { tenant, env, name, .. } = node;
        let page = Link::dashboard(hub, &format!("{section}/{tenant}/{env}/{name}"));
        let git = node.repository.as_ref().and_then(|it| Link::site(it, "Repository", "docs"));
        let labels = [
            ("nomadpaas/tenant", tenant.to_string()),
            ("nomadpaas/env", env.to_string()),
            ("nomadpaas/name", name.to_string()),
        ];
        Self {
            title: format!("{name} ({env})"),
            description: node.description.clone(),
            labels: labels.into(),
            links: [page].into_iter().chain(git).collect(),
        }
    }
}

impl Link {
    fn dashboard(hub: &Url, page: &str) -> Self {
        let url = format!("{}/ui/{page}", hub.origin().ascii_serialization());
        Self { url, title: "NomadPaaS".into(), icon: "dashboard" }
    }

    /// `None` for what no browser opens, such as a wildcard host or a repository over SSH.
    fn site(url: &str, title: &str, icon: &'static str) -> Option<Self> {
        let is_site = is_web(&Url::parse(url).ok()?) && !url.contains('*');
        is_site.then(|| Self { url: url.into(), title: title.into(), icon })
    }
}

pub fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

//! The service catalog: a page at a time with its health, or whole for Backstage.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::IpAddr;

use axum::Json;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::{HeaderMap, Uri};
use axum::response::IntoResponse;
use futures_util::stream;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::catalog::{CatalogEntry, CatalogService};
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::model::tenant::Tenant;
use nomadpaas_shared::names::{AppId, AppName, EnvName, TenantName};
use reqwest::Url;
use serde::Deserialize;
use utoipa::IntoParams;

use super::app_lists::{CLUSTERS_LISTED, keep_worst_clusters};
use super::call::Call;
use super::extract::Query;
use super::filter::{AnyOf, Substring};
use super::page::{Filtered, Listing, Paging, cursor};
use crate::model::{App, Refusal, Result, World};
use crate::rules::catalog::{Catalog, backstage};
use crate::state::fleet::View;

router! { list_catalog; get_backstage_entities }

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CatalogFilter {
    #[param(inline)]
    tenant: Option<TenantName>,
    #[param(inline)]
    env: Option<EnvName>,
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only items that are in one of these phases in at least one environment.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
}

impl CatalogFilter {
    /// The tenant's apps and claims by name, each in the order of its environments.
    fn services<'a>(
        &self,
        world: &'a World,
        tenant: &'a TenantName,
    ) -> BTreeMap<&'a AppName, Vec<&'a App>> {
        let mut services = BTreeMap::<_, Vec<&App>>::new();
        for app in world.apps_of(tenant).filter(|app| self.admits(&app.id)) {
            services.entry(&app.id.name).or_default().push(app);
        }
        services
    }

    fn admits(&self, AppId { tenant, env, name }: &AppId) -> bool {
        self.tenant.as_ref().is_none_or(|it| it == tenant)
            && self.env.as_ref().is_none_or(|it| it == env)
            && self.name.is_in(name.as_str())
    }
}

/// List the apps and resources that the caller may see, with what each depends on
///
/// An item is one name of one tenant, in each environment that has it.
#[utoipa::path(get, path = "/catalog", params(CatalogFilter, Paging), responses((status = OK, body = Page<CatalogService>)))]
async fn list_catalog(
    Call { hub, caller, .. }: Call,
    Listing(paging, filter): Listing<CatalogFilter>,
) -> Json<Page<CatalogService>> {
    let world = hub.state.world();
    let catalog = Catalog { world: &world, caller: &caller };
    let services = catalog.tenants().flat_map(|Tenant { name: tenant, .. }| {
        let services = filter.services(&world, tenant).into_iter();
        services.map(move |(name, apps)| {
            (cursor(&[tenant.as_str(), name.as_str()]), (tenant, name, apps))
        })
    });
    Json(hub.fleet.view(&world, |view| {
        paging.filtered(services, |(tenant, name, apps)| {
            let work = apps.iter().map(|app| 1 + world.placement(app).candidates().count()).sum();
            let environments: Vec<_> = apps.iter().map(|app| entry(catalog, view, app)).collect();
            let is_wanted = environments.iter().any(|it| filter.phase.allows(&it.phase));
            let service =
                CatalogService { tenant: tenant.clone(), name: name.clone(), environments };
            Filtered { item: is_wanted.then_some(service), work }
        })
    }))
}

fn entry(catalog: Catalog, view: View, app: &App) -> CatalogEntry {
    let status = keep_worst_clusters(view.app(app), CLUSTERS_LISTED);
    let (ready, synced) = view.resource(app).map_or((None, None), |it| (it.ready, it.synced));
    CatalogEntry {
        node: catalog.node(app),
        revision: status.revision,
        phase: status.phase,
        message: status.message,
        cluster_count: status.cluster_count,
        clusters: status.clusters,
        ready,
        synced,
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ExportQuery {
    /// The hub's address, for links to the dashboard. Defaults to the request's host, with HTTPS
    /// unless that is a loopback address.
    #[param(example = "https://hub.example:4700")]
    hub_url: Option<String>,
}

/// Export the catalog as Backstage entities
///
/// YAML documents for all that the caller may see: a Group and a Domain for each tenant, a System
/// and its Components for each app, and a Resource for each claim.
#[utoipa::path(
    get,
    path = "/catalog/backstage.yaml",
    params(ExportQuery),
    responses((status = OK, description = "A document for each entity", content(("application/yaml")))),
)]
async fn get_backstage_entities(
    Call { hub, caller, .. }: Call,
    Query(ExportQuery { hub_url }): Query<ExportQuery>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let address = hub_url.map_or_else(|| request_origin(&uri, &headers), |it| it.parse().ok());
    let address = address.filter(backstage::is_web).ok_or_else(|| {
        Refusal::Invalid.because("give hubUrl as the hub's address, such as https://hub.example")
    })?;
    let world = hub.state.world();
    let tenants: Vec<_> = Catalog { world: &world, caller: &caller }.tenants().cloned().collect();
    // A tenant at a time, so that the text of a whole fleet is never in memory.
    let documents = tenants.into_iter().map(move |tenant| {
        let catalog = Catalog { world: &world, caller: &caller };
        Ok::<_, Infallible>(backstage::yaml(catalog, &tenant, &address))
    });
    Ok(([(CONTENT_TYPE, "application/yaml")], Body::from_stream(stream::iter(documents))))
}

/// The hub's URL, from the request's host. A proxy may have terminated TLS, so the scheme is
/// guessed.
fn request_origin(uri: &Uri, headers: &HeaderMap) -> Option<Url> {
    let authority = match uri.authority() {
        Some(authority) => authority.clone(),
        None => headers.get(HOST)?.to_str().ok()?.parse().ok()?,
    };
    let host = authority.host().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    format!("{}://{authority}", if is_local { "http" } else { "https" }).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lead_to_the_host_that_was_asked_with_https_except_on_loopback() {
        for (uri, host, address) in [
            ("/", "hub.example:4700", Some("https://hub.example:4700/")),
            ("/", "[::1]:4700", Some("http://[::1]:4700/")),
            ("/", "localhost", Some("http://localhost/")),
            ("https://hub.example/a", "", Some("https://hub.example/")),
            ("/", "no host", None),
        ] {
            let headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
            let found = request_origin(&uri.parse().unwrap(), &headers);
            assert_eq!(found.as_ref().map(Url::as_str), address);
        }
    }
}

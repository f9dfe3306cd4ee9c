//! A cluster's Nomad nodes, jobs and allocations. Each request asks the cluster's agent.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::inventory::{AllocationView, JobView, NodeView};
use nomadpaas_shared::wire::{PageRequest, Request};
use serde::Deserialize;
use utoipa::IntoParams;

use super::HubState;
use super::extract::Path;
use super::filter::{ByName, Substring};
use super::page::{Listing, Paging};
use crate::link::ask::ask;
use crate::model::Result;

router! { list_nodes; list_jobs; list_allocations }

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct JobFilter {
    /// Return only items in this Nomad namespace.
    namespace: Option<String>,
    /// Return only items whose job ID contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
}

fn excerpt(Paging { limit, cursor }: Paging, namespace: Option<String>) -> PageRequest {
    PageRequest { namespace, limit: limit.0, cursor }
}

/// Filters a page that an agent sent. It may then be short and yet not the last.
fn narrowed<T>(mut page: Page<T>, keep: impl Fn(&T) -> bool) -> Json<Page<T>> {
    page.items.retain(keep);
    Json(page)
}

/// List a cluster's Nomad nodes
#[utoipa::path(get, path = "/clusters/{cluster}/nodes", params(ByName, Paging), responses((status = OK, body = Page<NodeView>)))]
async fn list_nodes(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, ByName { name }): Listing<ByName>,
) -> Result<Json<Page<NodeView>>> {
    let page = ask(&hub, &cluster, &Request::Nodes(excerpt(paging, None))).await?;
    Ok(narrowed(page, |node: &NodeView| name.is_in(&node.name)))
}

/// List a cluster's Nomad jobs, including unmanaged ones
#[utoipa::path(get, path = "/clusters/{cluster}/jobs", params(JobFilter, Paging), responses((status = OK, body = Page<JobView>)))]
async fn list_jobs(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, JobFilter { namespace, name }): Listing<JobFilter>,
) -> Result<Json<Page<JobView>>> {
    let page = ask(&hub, &cluster, &Request::Jobs(excerpt(paging, namespace))).await?;
    Ok(narrowed(page, |job: &JobView| name.is_in(&job.id)))
}

/// List a cluster's Nomad allocations, including unmanaged ones
#[utoipa::path(get, path = "/clusters/{cluster}/allocations", params(JobFilter, Paging), responses((status = OK, body = Page<AllocationView>)))]
async fn list_allocations(
    State(hub): HubState,
    Path(cluster): Path<String>,
    Listing(paging, JobFilter { namespace, name }): Listing<JobFilter>,
) -> Result<Json<Page<AllocationView>>> {
    let page = ask(&hub, &cluster, &Request::Allocations(excerpt(paging, namespace))).await?;
    Ok(narrowed(page, |allocation: &AllocationView| name.is_in(&allocation.job)))
}

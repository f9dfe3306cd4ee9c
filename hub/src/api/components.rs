//! What an app is made of, for a client that does not read OAM.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::components::ComponentView;
use nomadpaas_shared::names::{AppId, AppName};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::HubState;
use super::apps::InEnv;
use super::extract::{Path, Query};
use crate::Hub;
use crate::error::Result;

pub fn routes() -> OpenApiRouter<Arc<Hub>> {
    OpenApiRouter::new().routes(routes!(list_components))
}

/// List an app's components and their routes
#[utoipa::path(
    get,
    path = "/tenants/{tenant}/apps/{app}/components",
    params(InEnv),
    responses((status = OK, body = Page<ComponentView>)),
)]
async fn list_components(
    State(hub): HubState,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<Page<ComponentView>>> {
    let world = hub.state.world();
    let tenant = world.tenant(&tenant)?.tenant.name.clone();
    let app = world.app(&AppId { tenant, env, name: app })?;
    Ok(Json(Page { items: app.spec.components.iter().map(Into::into).collect(), next: None }))
}

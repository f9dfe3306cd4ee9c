//! What an app is made of, for a client that does not read OAM.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::components::ComponentView;
use nomadpaas_shared::names::AppName;

use super::HubState;
use super::apps::{InEnv, id};
use super::extract::{Path, Query};
use super::rollouts::Past;
use crate::model::Result;

router! { list_components }

/// List an app's components and their routes
///
/// They are those of the newest revision that some cluster runs.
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
    let stored = world.app(&id(&world, &tenant, &env, &app)?)?;
    // The usual case needs nothing from the store, and so is answered while that is down.
    let items = if hub
        .fleet
        .view(&world, |it| it.running_revisions(&stored))
        .contains(&stored.revision)
    {
        stored.spec.components.iter().map(|it| ComponentView::new(it, stored.revision)).collect()
    } else {
        Past::of(&hub, &(tenant, app), &env).await?.history(&hub).components()?
    };
    Ok(Json(Page { items, next: None }))
}

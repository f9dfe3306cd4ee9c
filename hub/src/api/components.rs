//! An app's components, for a client that does not parse OAM.

use axum::Json;
use axum::extract::State;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::components::ComponentView;

use super::HubState;
use super::apps::{AppPath, AppRef, InEnv};
use super::rollouts::history;
use crate::model::Result;

router! { list_components }

/// List an app's components and their routes
///
/// They are those of the newest revision that some cluster runs.
#[utoipa::path(
    get,
    path = "/tenants/{tenant}/apps/{app}/components",
    params(InEnv, AppPath),
    responses((status = OK, body = Page<ComponentView>)),
)]
async fn list_components(State(hub): HubState, app: AppRef) -> Result<Json<Page<ComponentView>>> {
    let world = hub.state.world();
    let stored = world.app(&app.id(&world)?)?;
    let running = hub.fleet.view(&world, |it| it.running_revisions(&stored));
    // The usual case needs nothing from the store, and so is answered while that is down.
    let items = if running.contains(&stored.revision) {
        stored.spec.components.iter().map(|it| ComponentView::new(it, stored.revision)).collect()
    } else {
        history(&hub, &app).await?.components()?
    };
    Ok(Json(Page { items, next: None }))
}

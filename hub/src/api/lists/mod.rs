//! The lists that grow with the fleet.

pub mod apps;
mod clusters;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::state::Hub;

pub fn routes() -> OpenApiRouter<Arc<Hub>> {
    clusters::routes().merge(apps::routes())
}

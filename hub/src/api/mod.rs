//! The HTTP API. A handler parses its request, calls one rule inside [`call::Call::change`], and
//! shapes the response. It may use `link`, `state`, `rules` and `model`, but not `controllers`.
//!
//! Start with [`cordons`], a small example, and then [`middleware`], which runs before a handler.
//! To add a route, put its handler in the `router!` of its subject's file, merge that in
//! [`routes`], and give it a row in [`auth::policy`]. A route with no row is for admins only.
//! `tests/routes.rs` must list it too, with who may call it.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{ETAG, RETRY_AFTER};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
pub use middleware::Middleware;
use nomadpaas_shared::oam;
use serde::Deserialize;
pub use server::{Tls, serve};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

use crate::api::middleware::REPLAYED;
use crate::api::trace::REQUEST_ID;
use crate::model::Result;
use crate::model::settings::ApiSettings;
use crate::state::Hub;

/// Defines a module's `routes()` from its handlers. Commas separate those of one path, and
/// semicolons the paths.
macro_rules! router {
    ($($($($handler:ident)::+),+);+ $(;)?) => {
        pub fn routes() -> utoipa_axum::router::OpenApiRouter<std::sync::Arc<$crate::state::Hub>> {
            utoipa_axum::router::OpenApiRouter::new()
                $(.routes(utoipa_axum::routes!($($($handler)::+),+)))+
        }
    };
}

mod agents;
mod app_lists;
mod apps;
pub mod auth;
mod call;
mod catalog;
mod certificates;
mod classes;
mod clusters;
mod consul_token;
mod cordons;
mod dashboard;
mod deployments;
mod events;
mod extract;
mod filter;
mod git_hook;
mod health;
mod instances;
mod inventory;
mod keys;
mod middleware;
mod openapi;
mod overrides;
mod page;
mod parameters;
mod plan;
mod problem;
mod promote;
mod rejection;
mod resources;
mod rollouts;
mod secrets;
mod server;
mod sign_in;
mod sources;
mod tenants;
#[cfg(test)]
mod tests;
mod trace;
mod volumes;

type HubState = State<Arc<Hub>>;

/// A JSON response with its status code.
type Reply<T> = Result<(StatusCode, Json<T>)>;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct Force {
    /// Delete it even if it still has apps or volumes, or a Git source owns it.
    force: bool,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct ForcePatch {
    /// Make the change even if a Git source owns the object, or the change would harm a running
    /// app.
    force: bool,
}

const PREFIX: &str = "/api/v1";

/// The routes under [`PREFIX`]. [`auth::policy`] says who may call each.
fn routes() -> OpenApiRouter<Arc<Hub>> {
    OpenApiRouter::new()
        .merge(keys::routes())
        .merge(clusters::routes())
        .merge(cordons::routes())
        .merge(agents::routes())
        .merge(tenants::routes())
        .merge(certificates::routes())
        .merge(volumes::routes())
        .merge(secrets::routes())
        .merge(consul_token::routes())
        .merge(apps::routes())
        .merge(promote::routes())
        .merge(deployments::routes())
        .merge(classes::routes())
        .merge(resources::routes())
        .merge(app_lists::routes())
        .merge(rollouts::routes())
        .merge(overrides::routes())
        .merge(sources::routes())
        .merge(instances::routes())
        .merge(inventory::routes())
        .merge(events::routes())
        .merge(catalog::routes())
}

/// The document that a hub serves at `/api/v1/openapi.json`.
pub fn openapi() -> utoipa::openapi::OpenApi {
    openapi::complete(with_root(routes()).into_openapi())
}

fn with_root(v1: OpenApiRouter<Arc<Hub>>) -> OpenApiRouter<Arc<Hub>> {
    health::routes().merge(sign_in::routes()).merge(git_hook::routes()).nest(PREFIX, v1)
}

fn router(v1: OpenApiRouter<Arc<Hub>>, middleware: &Arc<Middleware>) -> Router {
    let (router, document) = with_root(middleware.around(v1)).split_for_parts();
    let document = Arc::new(openapi::complete(document));
    let mut router = router
        .route("/api/v1/openapi.json", get(async || Json(document)))
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::no_method)
        .layer(axum::Extension(Arc::clone(middleware)))
        .layer(DefaultBodyLimit::max(oam::MAX_DOCUMENT_BYTES))
        .layer(CatchPanicLayer::custom(problem::panicked));
    if let Some(cors) = middleware.settings.load().cors() {
        router = router.layer(cors);
    }
    router
        .layer(from_fn_with_state(Arc::clone(middleware), trace::trace))
        .with_state(Arc::clone(&middleware.hub))
        .merge(dashboard::routes())
}

impl ApiSettings {
    pub fn cors(&self) -> Option<CorsLayer> {
        let origins = self.cors_origins.iter().filter_map(|it| HeaderValue::from_str(it).ok());
        (!self.cors_origins.is_empty()).then(|| {
            CorsLayer::new()
                .allow_origin(AllowOrigin::list(origins))
                .allow_methods([
                    Method::GET,
                    Method::POST,
                    Method::PUT,
                    Method::PATCH,
                    Method::DELETE,
                ])
                .allow_headers(AllowHeaders::mirror_request())
                .expose_headers([ETAG, RETRY_AFTER, REQUEST_ID, REPLAYED])
        })
    }
}

//! The middleware, in the order that a request meets it: [`admission`], which [`audit`]s each
//! refusal, then [`idempotency`], then [`conditions`].

mod admission;
mod audit;
mod conditions;
mod idempotency;
mod limits;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

pub use admission::IsPlanner;
use audit::Audit;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
pub use conditions::Kind;
use idempotency::InFlight;
pub use idempotency::REPLAYED;
use limits::Limits;
use nomadpaas_daemon::snapshot::Snapshot;
use tokio::time::sleep;
use utoipa_axum::router::OpenApiRouter;

use crate::api::auth::Authenticator;
use crate::model::settings::ApiSettings;
use crate::model::{Actor, ChangeHook};
use crate::state::Hub;

pub struct Middleware {
    pub hub: Arc<Hub>,
    pub(super) settings: Snapshot<ApiSettings>,
    pub(super) authenticator: Snapshot<Authenticator>,
    limits: Snapshot<Limits>,
    audit: Audit,
    in_flight: InFlight,
}

impl Middleware {
    pub fn new(hub: Arc<Hub>, authenticator: Authenticator, settings: ApiSettings) -> Arc<Self> {
        Arc::new(Self {
            hub,
            authenticator: Snapshot::new(authenticator),
            limits: Snapshot::new(Limits::new(&settings)),
            settings: Snapshot::new(settings),
            audit: Audit::default(),
            in_flight: InFlight::default(),
        })
    }

    /// Applies new settings. Rate limits start afresh only if their settings have changed.
    pub fn reconfigure(&self, authenticator: Authenticator, settings: ApiSettings) {
        let rates = |it: &ApiSettings| (it.rate_limit, it.admin_rate_limit);
        if rates(&settings) != rates(&self.settings.load()) {
            self.limits.store(Limits::new(&settings));
        }
        authenticator.inherit(&self.authenticator.load());
        self.authenticator.store(authenticator);
        self.settings.store(settings);
    }

    /// Puts the middleware before `routes`, whose handlers then find an [`Actor`] and a
    /// [`crate::model::Caller`] in their request.
    pub(super) fn around(
        self: &Arc<Self>,
        routes: OpenApiRouter<Arc<Hub>>,
    ) -> OpenApiRouter<Arc<Hub>> {
        routes
            .route_layer(from_fn_with_state(Arc::clone(self), conditions::apply))
            .route_layer(from_fn_with_state(Arc::clone(self), idempotency::apply))
            .route_layer(from_fn_with_state(Arc::clone(self), admission::apply))
    }

    /// Refreshes the OIDC provider's keys, and logs refused requests.
    pub(super) async fn run(&self) -> Infallible {
        let summarizing = async {
            loop {
                sleep(Duration::from_mins(1)).await;
                self.limits.load().forget_idle();
                self.audit.summarize();
            }
        };

        tokio::select! {
            never = self.authenticator.rerun(|it| async move { it.run().await }) => never,
            never = self.audit.run(&self.hub.state) => never,
            never = summarizing => never,
        }
    }

    /// Stores the refusals that are still only in memory.
    pub(super) async fn flush(&self) {
        self.audit.summarize();
        self.audit.store(&self.hub.state).await;
    }
}

/// Has `hook` share the transaction of whatever change the request's handler makes.
fn attach(request: &mut Request, hook: Arc<dyn ChangeHook>) {
    request.extensions_mut().get_mut::<Actor>().expect("admission comes first").hooks.push(hook);
}

//! Promoting a revision from one environment to another.

use nomadpaas_shared::api::Deployment;
use nomadpaas_shared::names::{AppName, EnvName};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Reply;
use super::apps::{DeployQuery, id, submit};
use super::call::Call;
use super::extract::{Path, Query};
use crate::model::Draft;
use crate::rules::apps;
use crate::rules::placement::FleetStatus;

router! { promote_app }

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PromoteQuery {
    /// The environment to promote the app from. Defaults to `default`.
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
    /// The environment to deploy it to.
    #[param(inline)]
    to: EnvName,
    /// Fail unless this is still the newest revision in `env`.
    revision: Option<u32>,
    /// Validate the request and return a plan of what it would do, without changing anything.
    #[serde(default)]
    dry_run: bool,
    /// Promote even if the revision is not healthy, or if in the target environment a Git source
    /// owns the app, a volume would start empty or another app would lose requests.
    #[serde(default)]
    force: bool,
}

/// Deploy an app's newest revision to another environment
///
/// The very same document is deployed, with the policies that it has for that environment. A
/// revision that is not healthy is refused with 409, unless forced.
#[utoipa::path(
    post,
    path = "/tenants/{tenant}/apps/{app}/promote",
    params(PromoteQuery),
    responses((status = ACCEPTED, body = Deployment), (status = OK, description = "The result of a dry run, which changed nothing", body = Deployment)),
)]
async fn promote_app(
    call: Call,
    Path((tenant, app)): Path<(String, AppName)>,
    Query(PromoteQuery { env, to, revision, dry_run, force }): Query<PromoteQuery>,
) -> Reply<Deployment> {
    let from = id(&call.hub.state.world(), &tenant, &env, &app)?;
    call.hub.record_outcome(&from).await;
    let promote = |draft: &mut Draft, fleet_status: &FleetStatus| {
        let deployed = apps::promote(draft, &call.hub.keys, fleet_status, (&from, revision), &to)?;
        if !force {
            let origin = draft.app(&from)?;
            let status = call.hub.fleet.view(draft, |view| view.app(&origin));
            apps::outcomes::check_promotable(draft, &origin, &status.clusters)?;
        }
        Ok(deployed)
    };
    submit(&call, &DeployQuery { env: to.clone(), dry_run, force }, promote).await
}

//! An environment's Consul token. It passes through from its cluster, and the hub keeps no copy.

use axum::Json;
use axum::http::header::{CACHE_CONTROL, HeaderName};
use nomadpaas_shared::api::consul_token::ConsulToken;
use nomadpaas_shared::names::{ClusterName, EnvId, EnvName};
use nomadpaas_shared::wire::Request;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{Path, Query};
use crate::link::ask::ask;
use crate::model::{About, Draft, EventKind, Refusal, Result};
use crate::rules::tenants;

router! { get_consul_token; rotate_consul_token }

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct TokenQuery {
    /// The cluster to ask. Each cluster has its own token.
    #[param(inline)]
    cluster: ClusterName,
    #[serde(default)]
    #[param(inline)]
    env: EnvName,
}

type Uncached = ([(HeaderName, &'static str); 1], Json<ConsulToken>);

/// Read an environment's Consul token from one cluster
#[utoipa::path(get, path = "/tenants/{tenant}/consul-token", params(TokenQuery), responses((status = OK, body = ConsulToken)))]
async fn get_consul_token(
    call: Call,
    Path(tenant): Path<String>,
    Query(query): Query<TokenQuery>,
) -> Result<Uncached> {
    relay(&call, &tenant, &query, false).await
}

/// Replace an environment's Consul token on one cluster
#[utoipa::path(post, path = "/tenants/{tenant}/consul-token/rotate", params(TokenQuery), responses((status = OK, body = ConsulToken)))]
async fn rotate_consul_token(
    call: Call,
    Path(tenant): Path<String>,
    Query(query): Query<TokenQuery>,
) -> Result<Uncached> {
    relay(&call, &tenant, &query, true).await
}

/// Asks the cluster for the token. The audit event is stored first, so hanging up cannot avoid it.
async fn relay(
    call: &Call,
    tenant: &str,
    TokenQuery { cluster, env }: &TokenQuery,
    rotate: bool,
) -> Result<Uncached> {
    let audit = |draft: &mut Draft| {
        let record = tenants::live(draft, tenant)?;
        draft.cluster(cluster.as_str())?;
        // An admin still has to revoke a token that was fetched before the tenant was limited.
        if !record.tenant.placement.allows(cluster) && !call.caller.is_admin() {
            let detail = format!("{cluster} is not one of the tenant's clusters");
            return Err(Refusal::Forbidden.because(detail));
        }
        let env = EnvId { tenant: record.tenant.name.clone(), env: env.clone() };
        let (r#type, which) = if rotate {
            (EventKind::ConsulTokenRotate, "a new")
        } else {
            (EventKind::ConsulTokenRead, "the")
        };
        let message = format!("asked the cluster {cluster} for {which} Consul token of {env}");
        draft.event(r#type, About::Tenant(&env.tenant), message);
        Ok(Request::ConsulToken { env, tenant: record.tenant.id, rotate })
    };
    let request = call.change(audit).await?;
    let token = ask(&call.hub, cluster.as_str(), &request).await?;
    Ok(([(CACHE_CONTROL, "no-store")], Json(token)))
}

//! Hands an environment's Consul token to the hub, for the tenant's owner.

use chrono::{DateTime, Utc};
use nomadpaas_shared::api::consul_token::ConsulToken;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::names::{EnvId, EnvName};
use nomadpaas_shared::wire::{Answer, Rejection};
use uuid::Uuid;

use super::TenantRecord;
use super::cache::Provisioned;
use crate::clients::Consul;
use crate::clients::consul::Token;
use crate::model::error::ApiError;
use crate::writer::{Context, Term};

/// Returns the environment's token, after replacing it if `rotate`. `tenant` is the id of the
/// tenant that asks, since this cluster may still hold a deleted tenant of the same name.
pub async fn fetch(
    cx: &Context<'_>,
    env: &EnvId,
    tenant: Uuid,
    rotate: bool,
) -> Answer<ConsulToken> {
    let _alone = cx.tenant_cache.lock_tenant(&env.tenant).await;
    let not_yet = || Rejection::Unavailable(format!("{env} is not ready there yet"));
    let intents = cx.store.intents();
    let intent = intents.tenant(&env.tenant);
    let intent = intent.filter(|it| matches!(&it.body, Body::Tenant(it) if it.id == tenant));
    let version = intent.ok_or_else(not_yet)?.version;
    let ready = |env: &EnvId| cx.tenant_cache.provisioned(env).filter(|it| it.version == version);

    let Some(Provisioned { token, .. }) = ready(env) else {
        let is_known = ready(&EnvId { env: EnvName::default(), ..env.clone() }).is_some();
        if is_known && intents.running_apps().all(|app| app.id.env_id() != *env) {
            return Err(Rejection::NotFound(format!("{env} has never had an app there")));
        }
        return Err(not_yet());
    };
    let token = token.ok_or_else(|| {
        Rejection::Conflict("Consul has no ACLs there, so no token is needed".into())
    })?;
    if rotate {
        let session = cx.tenant_cache.session()?;
        let term = Term::new(cx, &session);
        let mut record = TenantRecord::open(&term, &env.tenant, version).await?;
        let mut recorded = record.get().cloned().ok_or_else(not_yet)?;
        let completed = recorded.environments.get_mut(&env.env).and_then(Option::as_mut);
        completed.ok_or_else(not_yet)?.token_created = replace(cx.consul, &token).await?;
        record.set(recorded).await?;
    }
    let secret_id = cx.consul.token_secret(&token.accessor_id).await?;
    Ok(ConsulToken { secret_id: secret_id.ok_or_else(not_yet)?, accessor_id: token.accessor_id })
}

/// Consul cannot change a secret, so the token is made again. If that is cut short, the next pass
/// over the tenant makes it. Returns when the new one was made.
pub(super) async fn replace(
    consul: &Consul,
    token: &Token,
) -> Result<Option<DateTime<Utc>>, ApiError> {
    consul.delete_token(&token.accessor_id).await?;
    consul.create_token(token).await?;
    consul.token_created(&token.accessor_id).await
}

//! API keys: the fleet's under `/keys`, and each tenant's under that tenant.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::api::access::{
    GrantView, Identity, IssuedKey, KeyName, KeyView, NewKey, RevokedKeys, Role,
};
use nomadpaas_shared::model::Hash;
use serde::Deserialize;
use utoipa::IntoParams;

use super::call::Call;
use super::extract::{Body, Path, Query};
use super::filter::{AnyOf, Substring};
use super::page::{Listing, Paging};
use super::{HubState, Reply};
use crate::model::{ApiKey, Result, World, pki};
use crate::rules::access::keys;
use crate::rules::access::revocation::{self, Ended};

router! {
    whoami;
    create_fleet_key, list_keys;
    revoke_fleet_key;
    create_tenant_key, list_tenant_keys;
    revoke_tenant_key;
}

fn show(key: &ApiKey) -> KeyView {
    let tenant = key.tenant.as_ref().map(|tenant| tenant.name.clone());
    KeyView {
        name: key.name.clone(),
        grant: GrantView { role: key.role, tenant },
        created_by: key.created_by.clone(),
        created_at: key.created_at,
        expires_at: key.expires_at,
    }
}

/// Read the caller's name and roles
#[utoipa::path(get, path = "/whoami", responses((status = OK, body = Identity)))]
async fn whoami(Call { hub, caller, .. }: Call) -> Json<Identity> {
    let world = hub.state.world();
    let grants = caller.grants.iter().filter_map(|grant| {
        let tenant = grant.tenant.map(|id| world.tenant(&id.to_string())).transpose().ok()?;
        Some(GrantView { role: grant.role, tenant: tenant.map(|it| it.tenant.name.clone()) })
    });
    Json(Identity { grants: grants.collect(), name: caller.name, expires_at: caller.expires_at })
}

/// Create an API key for the fleet
///
/// The role is `admin` or `viewer`. The key is in the response, and cannot be read again.
#[utoipa::path(post, path = "/keys", request_body = NewKey, responses((status = CREATED, body = IssuedKey)))]
async fn create_fleet_key(call: Call, Body(new): Body<NewKey>) -> Reply<IssuedKey> {
    create(&call, None, &new).await
}

/// Create an API key for a tenant
///
/// The role is `planner`, `viewer`, `deployer`, `operator` or `owner`. The key is in the response,
/// and cannot be read again.
#[utoipa::path(post, path = "/tenants/{tenant}/keys", request_body = NewKey, responses((status = CREATED, body = IssuedKey)))]
async fn create_tenant_key(
    call: Call,
    Path(tenant): Path<String>,
    Body(new): Body<NewKey>,
) -> Reply<IssuedKey> {
    create(&call, Some(&tenant), &new).await
}

async fn create(call: &Call, tenant: Option<&str>, new: &NewKey) -> Reply<IssuedKey> {
    let key = format!("npk_{}", hex::encode(pki::random::<32>()));
    let hash = Hash::of_bytes(&key);
    let record = call.change(|it| keys::create(it, &call.caller, tenant, new, hash)).await?;
    Ok((StatusCode::CREATED, Json(IssuedKey { key, view: show(&record) })))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct KeyFilter {
    /// Return only items whose name contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only keys with one of these roles, separated by commas.
    #[param(value_type = Option<String>, example = "owner,admin")]
    role: AnyOf<Role>,
}

/// List the keys of the fleet and of every tenant
#[utoipa::path(get, path = "/keys", params(KeyFilter, Paging), responses((status = OK, body = Page<KeyView>)))]
async fn list_keys(State(hub): HubState, listing: Listing<KeyFilter>) -> Json<Page<KeyView>> {
    let world = hub.state.world();
    list(&world, listing, |key| !key.has_deleted_tenant(&world))
}

/// List a tenant's keys
#[utoipa::path(get, path = "/tenants/{tenant}/keys", params(KeyFilter, Paging), responses((status = OK, body = Page<KeyView>)))]
async fn list_tenant_keys(
    State(hub): HubState,
    Path(tenant): Path<String>,
    listing: Listing<KeyFilter>,
) -> Result<Json<Page<KeyView>>> {
    let world = hub.state.world();
    let id = world.tenant(&tenant)?.tenant.id;
    Ok(list(&world, listing, |key| key.tenant_id() == Some(id)))
}

fn list(
    world: &World,
    Listing(paging, KeyFilter { name, role }): Listing<KeyFilter>,
    wanted: impl Fn(&ApiKey) -> bool,
) -> Json<Page<KeyView>> {
    let keys = world
        .api_keys
        .values()
        .filter(|key| wanted(key) && name.is_in(key.name.as_str()) && role.allows(&key.role));
    let keys: BTreeMap<_, _> = keys.map(|key| (key.path(), &**key)).collect();
    Json(paging.of(keys, show))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct RevokeQuery {
    /// Also revoke every key that was created with this one, directly or not, and suspend the Git
    /// sources that any of them added. Defaults to true.
    #[serde(default = "cascade_by_default")]
    #[param(default = true, required = false)]
    cascade: bool,
}

fn cascade_by_default() -> bool {
    true
}

/// Revoke an API key of the fleet
///
/// Revoking a key again is allowed, and revokes any keys that it created.
#[utoipa::path(delete, path = "/keys/{name}", params(("name" = String, Path), RevokeQuery), responses((status = OK, body = RevokedKeys)))]
async fn revoke_fleet_key(
    call: Call,
    Path(name): Path<KeyName>,
    Query(RevokeQuery { cascade }): Query<RevokeQuery>,
) -> Result<Json<RevokedKeys>> {
    call.change(|draft| revocation::revoke(draft, None, &name, cascade)).await.map(revoked)
}

/// Revoke a tenant's API key
///
/// Revoking a key again is allowed, and revokes any keys that it created.
#[utoipa::path(delete, path = "/tenants/{tenant}/keys/{name}", params(RevokeQuery), responses((status = OK, body = RevokedKeys)))]
async fn revoke_tenant_key(
    call: Call,
    Path((tenant, name)): Path<(String, KeyName)>,
    Query(RevokeQuery { cascade }): Query<RevokeQuery>,
) -> Result<Json<RevokedKeys>> {
    let revoke = |draft: &mut _| revocation::revoke(draft, Some(&tenant), &name, cascade);
    call.change(revoke).await.map(revoked)
}

fn revoked(Ended { keys, sources }: Ended) -> Json<RevokedKeys> {
    Json(RevokedKeys {
        revoked: keys.iter().map(|key| show(key)).collect(),
        suspended_sources: sources.iter().map(ToString::to_string).collect(),
    })
}

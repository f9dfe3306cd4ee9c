//! Secrets. No route gives a value back, not even in an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use nomadpaas_shared::api::{Page, SecretPatch, SecretView};
use nomadpaas_shared::model::secret::SecretData;
use nomadpaas_shared::model::status::Phase;
use nomadpaas_shared::names::{EnvId, EnvName, SecretId, SecretKey};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::apps::InEnv;
use super::call::Call;
use super::extract::{Path, Query, RawBody, json_text};
use super::filter::{AnyOf, Substring};
use super::page::{Filtered, Listing, Paging};
use super::{HubState, Reply};
use crate::model::{Draft, Refusal, Result, Secret, World};
use crate::rules::secrets::{self, Saved};
use crate::state::Hub;

pub fn routes() -> OpenApiRouter<Arc<Hub>> {
    // A path may hold slashes, which axum writes as `{*path}` and OpenAPI cannot write at all.
    let item = routes!(put_secret, patch_secret, get_secret, delete_secret);
    let handlers = item.2.clone();
    OpenApiRouter::with_openapi(OpenApiRouter::new().routes(item).into_openapi())
        .route("/tenants/{tenant}/secrets/{*path}", handlers)
        .routes(routes!(list_secrets))
}

fn show(hub: &Hub, world: &World, secret: &Secret) -> SecretView {
    let data = secret.encrypted.decrypt(&hub.keys.at_rest).unwrap_or_default().data;
    hub.fleet.view(world, |view| view.secret(secret, data.into_keys().collect()))
}

/// Serde's own messages quote a value of the wrong type, so the shape is checked here.
/// `convert` takes a string as `Some` and a null as `None`, and returns `None` to refuse it.
fn read<T>(
    body: &[u8],
    convert: fn(Option<String>) -> Option<T>,
) -> Result<BTreeMap<SecretKey, T>> {
    let body: Value = serde_json::from_str(&json_text(body)?)
        .map_err(|error| Refusal::Invalid.because(format!("the body is not JSON: {error}")))?;
    let data = body.as_object().filter(|body| body.len() == 1).and_then(|body| body.get("data"));
    let Some(data) = data.and_then(Value::as_object).filter(|data| !data.is_empty()) else {
        let detail = r#"write the body as {"data": {"KEY": "VALUE"}}, with at least one key"#;
        return Err(Refusal::Invalid.at("/data", detail));
    };
    let entries = data.iter().map(|(key, value)| {
        // Do not quote an invalid key: it may be a value in the wrong place.
        let key: SecretKey = key.parse().map_err(|_| {
            let detail = "a key is 1 to 253 letters, digits, hyphens, dots and underscores";
            Refusal::Invalid.at("/data", detail)
        })?;
        let value = match value {
            Value::Null => convert(None),
            Value::String(text) if !text.contains('\0') => convert(Some(text.clone())),
            _ => None,
        };
        let value = value.ok_or_else(|| {
            let detail = format!("the value of {key} must be a string with no NUL in it");
            Refusal::Invalid.at(format!("/data/{key}"), detail)
        })?;
        Ok((key, value))
    });
    entries.collect()
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct EditQuery {
    #[param(inline)]
    env: EnvName,
    /// Make the change even if it removes a key that an app reads.
    force: bool,
}

/// Stores what `change` does to the secret, unless that drops a key that an app reads.
async fn edit<T>(
    call: &Call,
    (tenant, path): (String, String),
    EditQuery { env, force }: EditQuery,
    change: impl Fn(&mut Draft, SecretId) -> Result<T>,
) -> Result<T> {
    let guarded = |draft: &mut Draft| {
        let (before, id) = (World::clone(draft), secrets::id(draft, &tenant, &env, &path)?);
        let outcome = change(draft, id.clone())?;
        call.guard(&before, draft, force).secret(&id)?;
        Ok(outcome)
    };
    call.change(guarded).await
}

fn answer(hub: &Hub, Saved { secret, is_new, .. }: &Saved) -> (StatusCode, Json<SecretView>) {
    let status = if *is_new { StatusCode::CREATED } else { StatusCode::OK };
    (status, Json(show(hub, &hub.state.world(), secret)))
}

/// Set a secret, replacing all of its keys
///
/// Components that read a changed key are restarted. Setting the same values again changes nothing.
#[utoipa::path(
    put, path = "/tenants/{tenant}/secrets/{path}", params(EditQuery), request_body = SecretData,
    responses((status = CREATED, body = SecretView), (status = OK, body = SecretView)),
)]
async fn put_secret(
    call: Call,
    Path(path): Path<(String, String)>,
    Query(query): Query<EditQuery>,
    RawBody(body): RawBody,
) -> Reply<SecretView> {
    let data = SecretData { data: read(&body, |value| value)? };
    let put = |draft: &mut Draft, id| secrets::put(draft, &call.hub.keys, id, &data);
    Ok(answer(&call.hub, &edit(&call, path, query, put).await?))
}

/// Set or remove some keys of a secret, and keep the others
///
/// A null value removes its key. The secret is created if it does not exist. Setting the same
/// values again changes nothing.
#[utoipa::path(
    patch, path = "/tenants/{tenant}/secrets/{path}", params(EditQuery), request_body = SecretPatch,
    responses((status = CREATED, body = SecretView), (status = OK, body = SecretView)),
)]
async fn patch_secret(
    call: Call,
    Path(path): Path<(String, String)>,
    Query(query): Query<EditQuery>,
    RawBody(body): RawBody,
) -> Reply<SecretView> {
    let change = SecretPatch { data: read(&body, Some)? };
    let merge = |draft: &mut Draft, id| secrets::merge(draft, &call.hub.keys, id, &change);
    Ok(answer(&call.hub, &edit(&call, path, query, merge).await?))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SecretFilter {
    #[param(inline)]
    env: EnvName,
    /// Return only secrets whose path contains this text.
    #[param(value_type = Option<String>)]
    name: Substring,
    /// Return only items in one of these phases, separated by commas.
    #[param(value_type = Option<String>, example = "degraded,failed")]
    phase: AnyOf<Phase>,
}

/// List an environment's secrets, without their values
#[utoipa::path(get, path = "/tenants/{tenant}/secrets", params(SecretFilter, Paging), responses((status = OK, body = Page<SecretView>)))]
async fn list_secrets(
    State(hub): HubState,
    Path(tenant): Path<String>,
    Listing(paging, SecretFilter { env, name, phase }): Listing<SecretFilter>,
) -> Result<Json<Page<SecretView>>> {
    let world = hub.state.world();
    let env = EnvId { tenant: world.tenant(&tenant)?.tenant.name.clone(), env };
    let secrets = world.secrets_in(&env).map(|secret| (secret.encrypted.id.path.as_str(), secret));
    Ok(Json(paging.filtered(secrets.filter(|(path, _)| name.is_in(path)), |secret| {
        let view = show(&hub, &world, secret);
        Filtered { item: phase.allows(&view.phase).then_some(view), work: world.clusters.len() }
    })))
}

/// Read a secret's keys and status
#[utoipa::path(get, path = "/tenants/{tenant}/secrets/{path}", params(InEnv), responses((status = OK, body = SecretView)))]
async fn get_secret(
    State(hub): HubState,
    Path((tenant, path)): Path<(String, String)>,
    Query(InEnv { env }): Query<InEnv>,
) -> Result<Json<SecretView>> {
    let world = hub.state.world();
    let secret = world.secret(&secrets::id(&world, &tenant, &env, &path)?)?;
    Ok(Json(show(&hub, &world, &secret)))
}

/// Delete a secret
#[utoipa::path(delete, path = "/tenants/{tenant}/secrets/{path}", params(EditQuery), responses((status = NO_CONTENT, description = "Deleted. Each cluster removes its copy when it next hears from the hub")))]
async fn delete_secret(
    call: Call,
    Path(path): Path<(String, String)>,
    Query(query): Query<EditQuery>,
) -> Result<StatusCode> {
    edit(&call, path, query, |draft, id| secrets::delete(draft, &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_refusal_repeats_a_value() {
        for body in [
            r#""7654321""#,
            r#"{"data": "7654321"}"#,
            r#"{"data": {"pin": 7654321}}"#,
            r#"{"data": {"pin": ["7654321"]}}"#,
            r#"{"data": {"pin=7654321": ""}}"#,
            r#"{"data": {"pin": "7654321\u0000"}}"#,
            r#"{"data": {"pin": "7654321"#,
            r#"{"data": {}, "7654321": 1}"#,
            "pin=7654321",
        ] {
            let error = format!("{:?}", read(body.as_bytes(), Some).unwrap_err());
            assert!(!error.contains("7654321"), "{error}");
        }
    }
}

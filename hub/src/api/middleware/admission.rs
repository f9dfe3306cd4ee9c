//! Admits a request if its caller is authenticated, within its rate limit, and has the right role.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use nomadpaas_shared::api::Event;
use serde::de::IgnoredAny;

use super::Middleware;
use crate::api::PREFIX;
use crate::api::apps::DeployQuery;
use crate::api::auth::policy::{OWNERS_SETTINGS, Requirement};
use crate::api::extract::{self, Path};
use crate::api::problem::Reason;
use crate::model::{
    Actor, Caller, ChangeHook, Error, EventKind, Origin, Refusal, Result, TenantRecord, World,
};

/// How much of a path, and of a reason, an event quotes.
const QUOTED_CHARS: usize = 200;

/// The route that a request matched.
#[derive(Clone)]
pub struct Route {
    /// As the OpenAPI document has it, without the prefix.
    pub template: String,
    parameters: BTreeMap<String, String>,
}

impl Route {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }
}

/// The check of the caller's role. It runs again in the change's transaction, since a body can take
/// long enough to arrive for a key to be revoked, or a tenant's name to pass to another.
struct Authorization {
    caller: Caller,
    need: Requirement,
    tenant: Option<String>,
}

impl Authorization {
    fn is_planners_dry_run(&self, world: &World, request: &Request) -> bool {
        let tenant = || world.tenant(self.tenant.as_deref()?).ok();
        self.need == Requirement::Deploy
            && Query::<DeployQuery>::try_from_uri(request.uri()).is_ok_and(|query| query.dry_run)
            && tenant().is_some_and(|record| self.caller.only_plans(Some(record.tenant.id)))
    }
}

/// Whether the caller may only plan, and so must learn nothing of the values of secrets.
#[derive(Clone, Copy)]
pub struct IsPlanner(pub bool);

impl ChangeHook for Authorization {
    fn before(&self, world: &World) -> Result<()> {
        self.caller.check_current(world, Utc::now())?;
        self.need.check(&self.caller, world, self.tenant.as_deref())
    }
}

pub async fn apply(
    State(middleware): State<Arc<Middleware>>,
    Extension(origin): Extension<Origin>,
    matched: MatchedPath,
    parameters: Result<Path<BTreeMap<String, String>>>,
    request: Request,
    next: Next,
) -> Response {
    // Catch up with the store first: another replica may just have made or revoked the key.
    if let Err(error) = middleware.hub.state.catch_up().await {
        return Error::from(error).into_response();
    }
    let route = Route {
        template: matched.as_str().trim_start_matches(PREFIX).replace("{*", "{"),
        // A path that cannot be read names no tenant, and its handler will say so.
        parameters: parameters.map(|Path(parameters)| parameters).unwrap_or_default(),
    };
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let caller = identify(&middleware, request.headers()).await;
    let name = caller.as_ref().map_or("anonymous", |caller| &caller.name);
    let actor = Actor { origin: Some(origin.clone()), ..Actor::named(name) };

    let (caller, response) = match caller {
        Ok(caller) => {
            let response = match middleware.limits.load().check_caller(&caller) {
                None => admit(&middleware, &caller, actor.clone(), &route, request, next).await,
                Some(limited) => Ok(limited),
            };
            (Some(caller), response.into_response())
        }
        Err(error) => {
            let limited = middleware.limits.load().check_failure(origin.address);
            (None, limited.unwrap_or_else(|| error.into_response()))
        }
    };

    if is_refusal(&method, response.status()) {
        let reason = response.extensions().get().map_or("", |Reason(reason)| reason);
        let (path, status) = (uri.path(), response.status().as_u16());
        let message = format!("{method} {path:.QUOTED_CHARS$}: {status} {reason:.QUOTED_CHARS$}");
        let visible_to =
            caller.and_then(|caller| visible_to(&caller, &middleware.hub.state.world(), &route));
        middleware.audit.refused(Event {
            tenant: visible_to.as_ref().map(|record| record.tenant.name.clone()),
            tenant_id: visible_to.map(|record| record.tenant.id),
            ..actor.event(EventKind::ApiRefused, message, Utc::now())
        });
    }
    response
}

async fn identify(middleware: &Middleware, headers: &HeaderMap) -> Result<Caller> {
    let secret = presented_secret(headers).ok_or_else(|| {
        let detail = "the request has no API key; send a key as `X-API-Key: KEY` or \
             `Authorization: Bearer KEY`";
        Refusal::Unauthenticated.because(detail)
    })?;
    middleware.authenticator.load().identify(&middleware.hub.state, secret.trim()).await
}

fn presented_secret(headers: &HeaderMap) -> Option<&str> {
    if let Some(key) = headers.get("x-api-key") {
        return key.to_str().ok();
    }
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key)
}

async fn admit(
    middleware: &Middleware,
    caller: &Caller,
    mut actor: Actor,
    route: &Route,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let authorization = Authorization {
        caller: caller.clone(),
        need: Requirement::of(request.method(), &route.template),
        tenant: route.parameter("tenant").map(str::to_owned),
    };
    // A planner's dry run skips the check here. It is still attached, and refuses any real change.
    let is_planner = authorization.is_planners_dry_run(&middleware.hub.state.world(), &request);
    if !is_planner {
        authorization.before(&middleware.hub.state.world())?;
    }
    let patches_tenant = request.method() == Method::PATCH && route.template == "/tenants/{tenant}";
    if patches_tenant && !caller.is_admin() {
        check_owners_patch(&extract::peek(&mut request).await?)?;
    }
    actor.hooks.push(Arc::new(authorization));
    request.extensions_mut().insert(actor);
    request.extensions_mut().insert(caller.clone());
    request.extensions_mut().insert(route.clone());
    request.extensions_mut().insert(IsPlanner(is_planner));
    Ok(next.run(request).await)
}

fn check_owners_patch(body: &[u8]) -> Result<()> {
    let fields: BTreeMap<String, Option<IgnoredAny>> = extract::json(body)?;
    let mut given = fields.iter().filter(|(_, value)| value.is_some()).map(|(field, _)| field);
    given.find(|field| !OWNERS_SETTINGS.contains(&field.as_str())).map_or(Ok(()), |field| {
        let allowed = OWNERS_SETTINGS.join(", ");
        let detail = format!("an owner may change only {allowed}; the rest needs the role admin");
        Err(Refusal::Forbidden.at(format!("/{field}"), detail))
    })
}

/// Whether a response goes in the audit log. A read that gets a 404 or a 400 does not.
fn is_refusal(method: &Method, status: StatusCode) -> bool {
    let is_denial = matches!(
        status,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS
    );
    is_denial || (status.is_client_error() && !method.is_safe())
}

/// The tenant that gets to see a caller's refusal: only ever the caller's own. What an admin is
/// told may name other tenants, so no tenant sees that.
fn visible_to(caller: &Caller, world: &World, route: &Route) -> Option<Arc<TenantRecord>> {
    if caller.sees(None) {
        return None;
    }
    let record = match caller.key() {
        Some(_) => world.tenant(&caller.grants.first()?.tenant?.to_string()),
        None => world.tenant(route.parameter("tenant")?),
    };
    record.ok().filter(|record| caller.role_in(Some(record.tenant.id)).is_some())
}

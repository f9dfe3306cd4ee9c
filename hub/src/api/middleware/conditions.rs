//! `ETag`, `If-Match` and `If-None-Match` on tenants, clusters and apps.
//!
//! An ETag covers the object's desired state and not its status, so that a condition fails only
//! when someone else has changed it.

use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::{self, Request, State};
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::names::EnvName;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::admission::Route;
use super::{Middleware, attach};
use crate::api::apps::id;
use crate::api::extract::peek;
use crate::model::{ChangeHook, Draft, Refusal, Result, World};
use crate::rules::apps;

/// A kind of object that has tags. It is displayed as the name of its routes' parameter.
#[derive(Clone, Copy, PartialEq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Kind {
    Tenant,
    Cluster,
    App,
}

impl Kind {
    /// The kind of the one object that a route reads or changes.
    pub fn of(method: &Method, route: &str) -> Option<Self> {
        match (route, method == Method::POST) {
            ("/tenants/{tenant}", _) | ("/tenants", true) => Some(Self::Tenant),
            ("/clusters/{cluster}", _) | ("/clusters", true) => Some(Self::Cluster),
            ("/tenants/{tenant}/apps/{app}", _) | ("/tenants/{tenant}/apps", true) => {
                Some(Self::App)
            }
            _ => None,
        }
    }

    /// Creating a tenant or a cluster needs no condition, since it never replaces one.
    pub fn takes_conditions(self, method: &Method) -> bool {
        !method.is_safe() && (self == Self::App || method != Method::POST)
    }
}

/// The kind and scope of a request's object: all that is needed to look it up, except its name.
#[derive(Clone)]
struct Target {
    kind: Kind,
    route: Route,
    env: EnvName,
}

impl Target {
    /// The object's ETag, or `None` if there is no such object.
    fn tag(&self, world: &World, name: &str) -> Option<String> {
        let hash = match self.kind {
            Kind::Tenant => Hash::of(&world.tenant(name).ok()?),
            Kind::Cluster => {
                let cluster = world.cluster(name).ok()?;
                Hash::of(&(cluster.id, &cluster.labels))
            }
            Kind::App => {
                let tenant = self.route.parameter("tenant")?;
                let app =
                    world.apps.get(&id(world, tenant, &self.env, &name.parse().ok()?).ok()?)?;
                Hash::of(&(app.version.content, app.deleting))
            }
        };
        Some(format!("\"{hash:.24}\""))
    }
}

struct Condition {
    target: Target,
    name: String,
    /// Set for a deploy. `If-Match` on a missing app then gives 412, where other routes give 404.
    may_create: bool,
    if_match: Option<Vec<String>>,
    if_none_match: Option<Vec<String>>,
}

impl ChangeHook for Condition {
    fn before(&self, world: &World) -> Result<()> {
        let tag = self.target.tag(world, &self.name);
        let matches = |tags: &Vec<String>| {
            tag.as_ref().is_some_and(|tag| tags.iter().any(|it| it == "*" || it == tag))
        };
        let fault = if self.if_none_match.as_ref().is_some_and(matches) {
            "already exists"
        } else if self.if_match.as_ref().is_none_or(matches) {
            return Ok(());
        } else if tag.is_some() {
            "was changed by someone else after you read or planned it; check that change, and try \
             again"
        } else if self.may_create {
            "does not exist"
        } else {
            return Ok(());
        };
        Err(Refusal::Stale.because(format!("the {} {} {fault}", self.target.kind, self.name)))
    }
}

/// The world just as the request's change left it, whatever others have changed since.
struct WorldAfter(Mutex<Option<World>>);

impl ChangeHook for WorldAfter {
    fn after(&self, draft: &mut Draft) {
        *self.0.lock() = Some(World::clone(draft));
    }
}

#[derive(Deserialize)]
struct InEnv {
    #[serde(default)]
    env: EnvName,
}

pub async fn apply(
    State(middleware): State<Arc<Middleware>>,
    Extension(route): Extension<Route>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let method = request.method().clone();
    let [if_match, if_none_match] = [IF_MATCH, IF_NONE_MATCH].map(|it| tags(request.headers(), it));
    let is_conditional = !method.is_safe() && (if_match.is_some() || if_none_match.is_some());
    let kind = Kind::of(&method, &route.template);
    // An ignored condition would do just what its sender meant to avoid.
    if is_conditional && !kind.is_some_and(|kind| kind.takes_conditions(&method)) {
        return Err(Refusal::Invalid.because("this route takes no If-Match or If-None-Match"));
    }
    let (Some(kind), Ok(extract::Query(InEnv { env }))) =
        (kind, extract::Query::try_from_uri(request.uri()))
    else {
        return Ok(next.run(request).await);
    };
    let name = route.parameter(&kind.to_string()).map(str::to_owned);
    let target = Target { kind, route, env };

    if is_conditional {
        let name = match &name {
            Some(name) => name.clone(),
            None if kind == Kind::App => {
                apps::read(&peek(&mut request).await?)?.app.name.to_string()
            }
            None => return Ok(next.run(request).await),
        };
        let (target, may_create) = (target.clone(), method == Method::POST);
        let condition = Condition { target, name, may_create, if_match, if_none_match };
        // Checked here too, since a dry run has no transaction to run the hook.
        condition.before(&middleware.hub.state.world())?;
        attach(&mut request, Arc::new(condition));
    }

    // A read takes its ETag before the handler runs. An ETag that is older than the body only
    // causes a retry, but a newer one would let the client overwrite a change that it never saw.
    let world_after =
        Arc::new(WorldAfter(Mutex::new(method.is_safe().then(|| middleware.hub.state.world()))));
    attach(&mut request, Arc::clone(&world_after) as Arc<dyn ChangeHook>);
    let response = next.run(request).await;
    let world = world_after.0.lock().take();
    Ok(match world.filter(|_| response.status().is_success()) {
        Some(world) => tagged(response, &target, &world, name).await,
        None => response,
    })
}

async fn tagged(
    response: Response,
    target: &Target,
    world: &World,
    name: Option<String>,
) -> Response {
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.expect("these routes answer from memory");
    // The ETag is looked up by name. A create or a deploy has none in its path, so `name` or
    // `app.name` is taken from the response.
    let name = name.or_else(|| {
        let made: Value = serde_json::from_slice(&body).ok()?;
        Some(made.get("app").unwrap_or(&made)["name"].as_str()?.to_owned())
    });
    let tag = name.and_then(|name| target.tag(world, &name));
    (tag.map(|tag| [(ETAG, tag)]), Response::from_parts(head, Body::from(body))).into_response()
}

/// The tags in a header. A proxy that compresses marks ours as weak, and a shell drops quotes.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Vec<String>> {
    let lines = headers.get_all(name).iter().map(|line| line.to_str().unwrap_or_default());
    let tags = lines.flat_map(|line| line.split(',')).map(|tag| match tag.trim() {
        "*" => "*".to_owned(),
        tag => format!("\"{}\"", tag.trim_start_matches("W/").trim_matches('"')),
    });
    Some(tags.collect::<Vec<_>>()).filter(|tags| !tags.is_empty())
}

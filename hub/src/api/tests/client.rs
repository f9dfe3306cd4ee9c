//! A hub in memory, and a client of it.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, Request};
use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;
use utoipa_axum::router::OpenApiRouter;

use crate::api::auth::Authenticator;
use crate::api::{self, Middleware};
use crate::model::Keys;
use crate::state::store::Sqlite;
use crate::state::{Hub, State};

pub const KEY: &str = "the-admin-key";

/// Where every request seems to come from.
pub const PEER: &str = "192.0.2.1";

pub struct Api {
    router: Router,
    pub middleware: Arc<Middleware>,
    pub dir: TempDir,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn assert(&self, status: u16, text: &str) {
        assert!(self.status == status && self.body.to_string().contains(text), "{self:?}");
    }
}

impl Api {
    /// Has the cluster `aws` and the tenant `acme`.
    pub async fn new() -> Self {
        Self::with("", OpenApiRouter::new()).await
    }

    /// With `settings` as the config file's `[api]` table, and `more` routes behind the middleware.
    pub async fn with(settings: &str, more: OpenApiRouter<Arc<Hub>>) -> Self {
        let api = Self::start(tempfile::tempdir().unwrap(), settings, more).await;
        assert_eq!(api.call("POST /clusters", r#"{"name":"aws"}"#).await.0, 201);
        api.create_tenant("acme").await;
        api
    }

    /// A new hub on the same store.
    pub async fn restart(self) -> Self {
        Self::start(self.dir, "", OpenApiRouter::new()).await
    }

    pub async fn start(dir: TempDir, settings: &str, more: OpenApiRouter<Arc<Hub>>) -> Self {
        let keys = Keys::for_tests();
        let store = Sqlite::open(&dir.path().join("hub.db")).await.unwrap();
        let state = State::load(Box::new(store), keys.authority.pin()).await.unwrap();
        let (fleet, gitops, advertise, strategy) = Default::default();
        let hub = Hub { state, fleet, keys, gitops, advertise, strategy };
        let authenticator = Authenticator::new(&KEY.into(), None).unwrap();
        let middleware =
            Middleware::new(Arc::new(hub), authenticator, toml::from_str(settings).unwrap());
        Self { router: api::router(api::routes().merge(more), &middleware), middleware, dir }
    }

    pub async fn open(&self, route: &str, headers: &[(&str, &str)], body: Body) -> Response {
        let (method, path) = route.split_once(' ').unwrap();
        let peer = ConnectInfo(SocketAddr::new(PEER.parse().unwrap(), 1));
        let request =
            Request::builder().method(method).uri(format!("/api/v1{path}")).extension(peer);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.router.clone().oneshot(request.body(body).unwrap()).await.unwrap()
    }

    pub async fn send(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (head, body) = self.open(route, headers, body.to_owned().into()).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub async fn call_as(&self, key: &str, route: &str, body: &str) -> Reply {
        self.send(route, &[("x-api-key", key)], body).await
    }

    /// As the admin, with one more header.
    pub async fn call_with(&self, header: (&str, &str), route: &str, body: &str) -> Reply {
        self.send(route, &[("x-api-key", KEY), header], body).await
    }

    pub async fn call(&self, route: &str, body: &str) -> (u16, Value) {
        let Reply { status, body, .. } = self.call_as(KEY, route, body).await;
        (status, body)
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.call(&format!("GET {path}"), "").await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn create_tenant(&self, name: &str) {
        let tenant = json!({"name": name, "domain": format!("{name}.test")});
        self.call_as(KEY, "POST /tenants", &tenant.to_string()).await.assert(201, name);
    }

    /// Has `maker` create a key, for the fleet if `tenant` is empty.
    pub async fn mint(&self, maker: &str, tenant: &str, new: Value) -> String {
        let holder = if tenant.is_empty() { String::new() } else { format!("/tenants/{tenant}") };
        let reply = self.call_as(maker, &format!("POST {holder}/keys"), &new.to_string()).await;
        reply.assert(201, "npk_");
        reply.body["key"].as_str().unwrap().to_owned()
    }

    /// A key that is named after its role.
    pub async fn key(&self, tenant: &str, role: &str) -> String {
        self.mint(KEY, tenant, json!({"name": role, "role": role})).await
    }

    /// The events that `key` may see, refusals included, oldest first.
    pub async fn events(&self, key: &str) -> Vec<Value> {
        self.middleware.flush().await;
        let reply = self.call_as(key, "GET /events?limit=1000", "").await;
        reply.assert(200, r#""next":null"#);
        reply.body["items"].as_array().unwrap().iter().rev().cloned().collect()
    }

    /// The events other than refusals.
    pub async fn changes(&self) -> Vec<Value> {
        let mut events = self.events(KEY).await;
        events.retain(|event| !event["type"].as_str().unwrap().starts_with("api.refused"));
        events
    }

    /// The frames of the live stream of events.
    pub async fn follow(&self, key: &str) -> BoxStream<'static, String> {
        let headers = [("x-api-key", key), ("accept", "text/event-stream")];
        let response = self.open("GET /events", &headers, Body::empty()).await;
        assert_eq!(response.status(), 200);
        let frames = response.into_body().into_data_stream().skip(1);
        frames.map(|frame| String::from_utf8(frame.unwrap().to_vec()).unwrap()).boxed()
    }

    /// Whether `text` is in any of the store's files.
    pub fn has_on_disk(&self, text: &str) -> bool {
        let mut files = std::fs::read_dir(&self.dir).unwrap().map(|file| file.unwrap().path());
        files.any(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text))
    }
}

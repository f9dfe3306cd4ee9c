//! Against a fake of Consul 1.9 and later, which the lab cannot install. The lab covers 1.8.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::*;
use crate::model::error::Result;
use crate::model::fixtures::{app, intents, tenant};

const WEB: &str = "acme--default--shop--web";
const MESHED: &str =
    "{name: web, type: worker, properties: {image: 'a:1'}, traits: [{type: mesh}]}";

#[derive(Default)]
struct Store {
    entries: BTreeMap<String, Value>,
    index: u64,
    is_off: bool,
    has_sidecar: bool,
    /// Written by someone else between the next read and the write after it.
    interloper: Option<Value>,
}

type Shared = Arc<Mutex<Store>>;
type Parameters = Query<BTreeMap<String, u64>>;

impl Store {
    fn put(&mut self, mut entry: Value) {
        assert_eq!(entry["Kind"], "service-intentions");
        assert!(entry["Sources"][0].is_object(), "at least one source is required");
        self.index += 1;
        entry["ModifyIndex"] = self.index.into();
        self.entries.insert(entry["Name"].as_str().unwrap().to_owned(), entry);
    }

    fn is_at(&mut self, name: &str, index: u64) -> bool {
        if let Some(entry) = self.interloper.take() {
            self.put(entry);
        }
        self.entries.get(name).map_or(0, |it| it["ModifyIndex"].as_u64().unwrap()) == index
    }

    fn enabled(&self, answer: Value) -> Result<Json<Value>, (StatusCode, &'static str)> {
        let off = "Connect must be enabled in order to use this endpoint";
        if self.is_off { Err((StatusCode::INTERNAL_SERVER_ERROR, off)) } else { Ok(Json(answer)) }
    }
}

/// It has no route of the ID API, so using that fails.
fn api() -> Router<Shared> {
    let roots = async |State(it): State<Shared>| it.lock().unwrap().enabled(json!({"Roots": []}));
    let list = async |State(store): State<Shared>| {
        let store = store.lock().unwrap();
        store.enabled(store.entries.values().cloned().collect())
    };
    let write = async |State(store): State<Shared>, query: Parameters, Json(entry): Json<Value>| {
        let mut store = store.lock().unwrap();
        let is_current = store.is_at(entry["Name"].as_str().unwrap(), query["cas"]);
        Json(is_current.then(|| store.put(entry)).is_some())
    };
    let remove =
        async |State(store): State<Shared>, query: Parameters, Path(name): Path<String>| {
            let mut store = store.lock().unwrap();
            Json(store.is_at(&name, query["cas"]) && store.entries.remove(&name).is_some())
        };
    let health = async |State(store): State<Shared>| {
        let instance = json!({"Node": {"Node": "n", "Address": ""}, "Service": {}, "Checks": []});
        Json(Vec::from_iter(store.lock().unwrap().has_sidecar.then_some(instance)))
    };
    let server = json!({"Meta": {"version": "1.21.5"}});
    let servers = json!([{"Node": {"Node": "n", "Address": ""}, "Service": server, "Checks": []}]);
    Router::new()
        .route("/health/service/consul", get(Json(servers)))
        .route("/connect/ca/roots", get(roots))
        .route("/config", put(write))
        .route("/config/service-intentions", get(list))
        .route("/config/service-intentions/{name}", delete(remove))
        .route("/health/service/{name}", get(health))
}

struct Fake {
    store: Shared,
    consul: Consul,
    applied: Rules,
    _server: JoinSet<std::io::Result<()>>,
}

impl Fake {
    async fn start() -> Self {
        let (listener, store) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Shared::default());
        let (consul, mut server) =
            (Consul::fake_at(listener.local_addr().unwrap()), JoinSet::new());
        server.spawn(axum::serve(listener, api().with_state(Arc::clone(&store))).into_future());
        Self { store, consul, applied: Rules::new(), _server: server }
    }

    async fn pass(&mut self, is_meshed: bool) -> Result<Outcome> {
        let stored = [tenant(1, None)].into_iter().chain(is_meshed.then(|| app(2, MESHED)));
        let outcome = run(&self.consul, "ours", &intents(stored), &self.applied).await?;
        self.applied = outcome.applied.clone();
        Ok(outcome)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Store) -> T) -> T {
        act(&mut self.store.lock().unwrap())
    }

    fn sources(&self) -> Value {
        self.with(|store| store.entries.get(WEB).map(|it| it["Sources"].clone())).into()
    }
}

fn ours() -> [Value; 3] {
    [("*", "deny"), (WEB, "allow"), ("nomadpaas-edge", "allow")]
        .map(|(name, action)| json!({"Name": name, "Action": action, "Description": "ours"}))
}

#[tokio::test]
async fn an_entry_is_written_once_repaired_and_deleted_after_its_last_sidecar() {
    let mut fake = Fake::start().await;
    assert!(fake.pass(true).await.unwrap().repairs.is_empty());
    assert_eq!(fake.sources(), json!(ours()));
    fake.pass(true).await.unwrap();
    assert_eq!(fake.with(|store| store.index), 1);

    fake.with(|store| store.entries.clear());
    assert_eq!(fake.pass(true).await.unwrap().repairs.len(), 1);

    fake.with(|store| store.has_sidecar = true);
    assert!(fake.pass(false).await.unwrap().has_leftovers);
    assert_eq!(fake.sources(), json!(ours()));
    fake.with(|store| store.has_sidecar = false);
    fake.pass(false).await.unwrap();
    assert_eq!(fake.sources(), Value::Null);
}

#[tokio::test]
async fn what_another_writer_puts_in_the_same_entry_is_never_lost() {
    let theirs = [
        json!({"Name": "monitor", "Permissions": [{"Action": "allow", "HTTP": {"PathExact": "/m"}}]}),
        json!({"Name": "*", "Peer": "abroad", "Action": "allow"}),
    ];
    let entry = json!({"Kind": "service-intentions", "Name": WEB, "Sources": theirs, "Meta": {"by": "ops"}});
    let mut fake = Fake::start().await;
    fake.with(|store| store.interloper = Some(entry));
    assert!(matches!(fake.pass(true).await.unwrap().error(WEB), Some(ReconcileError::Conflict)));

    assert!(fake.pass(true).await.unwrap().repairs.is_empty());
    assert_eq!(fake.sources(), json!([&theirs[..], &ours()].concat()));
    fake.pass(false).await.unwrap();
    assert_eq!(fake.sources(), json!(theirs));
    assert_eq!(fake.with(|store| store.entries[WEB]["Meta"]["by"].clone()), "ops");
}

#[tokio::test]
async fn a_mesh_that_is_off_matters_only_to_an_app_that_needs_it() {
    let mut fake = Fake::start().await;
    fake.with(|store| store.is_off = true);
    fake.pass(false).await.unwrap();
    assert_eq!(fake.pass(true).await.unwrap_err().to_string(), CONNECT_OFF);
}

//! Writes a release's fixtures, from a hub and an agent that have had some of everything to store.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Engine, Hub, Lab, Reply};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{Release, copy_tree, self_service};
use crate::acme::{self, App, items};
use crate::no_lab::{openapi, wire};

/// For no running cluster, so it may use what the lab cannot run.
const INTRICATE: &str = include_str!("intricate.yaml");

/// What is asked of the hub, with `CLUSTER` for the cluster's name.
const QUESTIONS: [&str; 17] = [
    "/apps",
    "/authority",
    "/classes/bucket",
    "/classes/cache",
    "/clusters",
    "/clusters/CLUSTER/agents",
    "/events?type=app.deploy",
    "/resources",
    "/tenants",
    "/tenants/acme/apps/intricate/components",
    "/tenants/acme/apps/intricate/revisions/1",
    "/tenants/acme/apps/shop/revisions",
    "/tenants/acme/apps/shop/revisions/1",
    "/tenants/acme/certificates",
    "/tenants/acme/keys",
    "/tenants/acme/secrets",
    "/tenants/acme/sources/main",
];

/// Fields that the hub computes for each answer, and does not store.
const TRANSIENT: [&str; 7] =
    ["message", "phase", "state", "observedAt", "lastSeen", "ready", "synced"];

/// `make fixtures` names a folder to keep them in.
#[test]
fn the_fixtures_of_this_release_can_be_recorded() {
    lab::run(async |lab| {
        let kept = env::var_os("NOMADPAAS_FIXTURES").map(PathBuf::from);
        let version = env!("CARGO_PKG_VERSION");
        let draft = Release(lab.dir().join(version));
        // Each release's cluster is brought back in one lab, so each has a name of its own.
        let name = format!("v{}", version.replace(['.', '+'], "-"));
        let (hub, [cluster]) = lab.fleet([ClusterSpec::new(&name)]).await?;
        Box::pin(populate(lab, &hub, &cluster)).await?;
        Box::pin(record(lab, &hub, &cluster, &draft)).await?;
        let Some(folder) = kept.map(|it| it.join(version)) else { return Ok(()) };
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        copy_tree(&draft.0, &folder)
    });
}

async fn populate(lab: &Lab, hub: &Hub, cluster: &Cluster) -> Result<()> {
    let (api, node) = (&hub.api, cluster.node());
    acme::create(hub).await?;
    api.post("/tenants", &json!({"name": "gone", "domain": "gone.example"})).await?;
    api.post("/tenants/acme/keys", &json!({"name": "ci", "role": "deployer"})).await?;
    api.put("/tenants/acme/secrets/shop", &json!({"data": {"body": "from a secret"}})).await?;
    let www = rcgen::generate_simple_self_signed(["www.acme.example".into()])?;
    let pem = hub.write("www.pem", &(www.cert.pem() + &www.signing_key.serialize_pem()))?;
    let upload =
        ["certificate", "put", "www", "--tenant", "acme", "--cert", &pem.to_string_lossy()];
    hub.cli(upload).await?.success()?;
    let spare = json!({"name": "spare", "labels": {"region": "eu"}});
    let request = api.request(Method::POST, "/clusters").header("idempotency-key", "once");
    Reply::to(request.json(&spare)).await?.success()?;
    acme::submit(hub, "acme", INTRICATE.into()).await?.success()?;
    self_service::populate(lab, hub, &cluster.name).await?;
    hub.cli(["cluster", "cordon", "spare"]).await?.success()?;

    let [shop, blog, news, old] = ["shop", "blog", "news", "old"].map(|it| App::new(it, &["HERE"]));
    let here = |yaml: String| yaml.replace("HERE", &cluster.name);
    for app in [shop, blog, news, old] {
        acme::submit(hub, "acme", here(app.yaml())).await?.success()?;
    }
    for app in [shop, blog, news, old] {
        app.await_phase(hub, "healthy").await?;
    }
    acme::submit(hub, "acme", here(shop.yaml_with_secret())).await?.success()?;
    for path in [&old.path(), "/tenants/gone"] {
        api.delete(path).await?;
        acme::await_gone(hub, path).await?;
    }
    shop.await_phase(hub, "healthy").await?;
    let file = node.agent.write("news.yaml", &here(news.updated().yaml()))?;
    for order in [&["hold", "blog"][..], &["apply", "-f", &file]] {
        let why = ["--tenant", "acme", "--reason", "a drill"];
        node.agent.cli(order.iter().copied().chain(why)).await?.success()?;
    }
    news.updated().await_served(node).await
}

async fn record(lab: &Lab, hub: &Hub, cluster: &Cluster, release: &Release) -> Result<()> {
    let (dir, agent) = (&release.0, &cluster.node().agent);
    let token = hub.cli(["cluster", "join-token", &cluster.name]).await?.success()?;
    // Kill the agent instead of stopping it, so that the fixture includes the lock's value.
    agent.kill().await?;
    copy_tree(&agent.data_dir, &dir.join("agent"))?;
    let mut keys = Map::new();
    for pair in items(&cluster.consul().get("/kv/nomadpaas/?recurse").await?) {
        keys.insert(pair["Key"].as_str().context("a key")?.into(), pair["Value"].clone());
    }
    release.write("consul.json", &keys.into())?;

    hub.stop().await?;
    hub.start().await?;
    let mut answers = Map::new();
    for path in QUESTIONS.map(|it| it.replace("CLUSTER", &cluster.name)) {
        let mut answer = hub.api.get(&path).await?;
        drop_passing(&mut answer);
        ensure!(answer["items"] != json!([]), "{path} lists nothing");
        answers.insert(path, answer);
    }
    release.write("answers.json", &answers.into())?;
    let facts = json!({"cluster": cluster.name, "hub": hub.quic, "joinToken": token.trim()});
    release.write("facts.json", &facts)?;

    hub.stop().await?;
    copy_tree(&hub.data_dir, &dir.join("hub"))?;
    hub.command(["backup", &dir.join("hub.backup").to_string_lossy()]).await?.success()?;
    release.write("etcd.json", &in_etcd(lab, hub).await?)?;
    release.write(wire::FILE, &wire::current()?)?;
    release.write(openapi::FILE, &openapi::current().await?)
}

/// A shared store has records that SQLite has not: the roster of replicas, and a log of commits.
async fn in_etcd(lab: &Lab, hub: &Hub) -> Result<Value> {
    let store = lab.store(Engine::Etcd).await?;
    let replica = lab.twin_of(hub, "replica", &store.url())?;
    replica.start().await?;
    acme::create(&replica).await?;
    replica.kill().await?;
    let everything = json!({"key": "AA==", "range_end": "AA=="});
    let pairs = store.etcd("kv/range", &everything).await?;
    let pairs = items(&pairs["kvs"]).map(|it| Ok((text(&it["key"])?, it["value"].clone())));
    pairs.collect::<Result<Map<_, _>>>().map(Value::from)
}

fn text(base64: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default())?)?)
}

fn drop_passing(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, _| !TRANSIENT.contains(&key.as_str()));
            members.values_mut().for_each(drop_passing);
        }
        Value::Array(values) => values.iter_mut().for_each(drop_passing),
        _ => {}
    }
}

//! Two replicas and two real clusters, with one replica or the store gone.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use nomadpaas_lab::{
    self as lab, Cluster, ClusterSpec, Engine, Hub, Reply, StoreServer, eventually, throughout,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::replicas;
use crate::acme::{self, App};

const SHOP: App = App::new("shop", &[]);

#[test]
fn on_postgres_a_rollout_outlives_either_replica_and_apps_outlive_the_store() {
    outlive(Engine::Postgres);
}

#[test]
fn on_etcd_a_rollout_outlives_either_replica_and_apps_outlive_the_store() {
    outlive(Engine::Etcd);
}

fn outlive(engine: Engine) {
    lab::run(async |lab| {
        let cluster = |name| lab.cluster(ClusterSpec::new(name).for_exec());
        let (server, hubs) = replicas(lab, engine).await?;
        let (one, two) = tokio::try_join!(cluster("one"), cluster("two"))?;
        let ([first, second], fleet) = (&hubs, [one, two]);
        tokio::try_join!(first.enrol(&fleet[0]), second.enrol(&fleet[1]))?;
        tokio::try_join!(steer(&fleet[0], first), steer(&fleet[1], second))?;
        acme::create(first).await?;
        submit(second, SHOP).await?;
        for hub in &hubs {
            SHOP.await_phase(hub, "healthy").await?;
            reaches_every_cluster(hub, &fleet).await?;
        }

        // First the second replica is killed, while the next wave's agent is connected to it. Then
        // the first is killed, while it has both agents and the lease.
        finishes_without(second, first, &fleet, SHOP.updated()).await?;
        second.start().await?;
        let app = second.api.get(&SHOP.path()).await?;
        ensure!(app["phase"] == "healthy", "a replica that is ready has heard the others: {app}");
        let last = SHOP.updated().updated();
        finishes_without(first, second, &fleet, last).await?;
        let offline = second.api.get("/events?type=cluster.offline").await?;
        ensure!(offline["items"] == json!([]), "{offline}");

        first.start().await?;
        apps_outlive_the_store(&server, &hubs, &fleet, last).await
    });
}

/// Restarts the cluster's agent until it connects to `hub`.
async fn steer(cluster: &Cluster, hub: &Hub) -> Result<()> {
    let agent = &cluster.node().agent;
    let lines = || {
        let log = agent.log()?;
        let lines = log.lines().filter(|line| line.contains("connected to the hub at"));
        anyhow::Ok(lines.map(str::to_owned).collect::<Vec<_>>())
    };
    while let before = lines()?
        && !before.last().is_some_and(|line| line.contains(&hub.quic.to_string()))
    {
        agent.restart().await?;
        eventually("the agent connects", async || {
            ensure!(lines()?.len() > before.len(), "not yet");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// Deploys `app` in a wave for each cluster.
async fn submit(hub: &Hub, app: App) -> Result<()> {
    let policies = json!([
        {"name": "all", "type": "topology", "properties": {"clusters": ["one", "two"]}},
        {"type": "rollout", "properties": {"batch": 1, "soak": "3s"}},
    ]);
    let yaml = app.yaml().replace("      targetClusters: []\n", "");
    acme::submit(hub, "acme", format!("{yaml}  policies: {policies}\n")).await?.success().map(drop)
}

/// One of the clusters answers through the other replica.
async fn reaches_every_cluster(hub: &Hub, fleet: &[Cluster; 2]) -> Result<()> {
    for cluster in fleet {
        let nodes = hub.api.get(&format!("/clusters/{}/nodes", cluster.name)).await?;
        ensure!(nodes["items"][0]["name"] == cluster.node().name(), "{nodes}");

        let exec = |script| {
            let words = ["exec", SHOP.name, "--tenant", "acme", "--cluster", &cluster.name];
            hub.cli(words.into_iter().chain(["--", "sh", "-c", script]))
        };
        // It goes on only once the end of its input has got through. Nomad hangs up on Docker when
        // a command exits, and drops the output that it has not read by then.
        let ended = exec("cat; seq 1000; sleep 1; exit 3").await?;
        ensure!(ended.code == Some(3), "{:?}: {}", ended.code, ended.stderr);
        let lines = ended.stdout.lines().count();
        ensure!(lines == 1000, "{lines} lines came from {} to {}", cluster.name, hub.quic);
    }
    Ok(())
}

async fn finishes_without(victim: &Hub, other: &Hub, fleet: &[Cluster; 2], app: App) -> Result<()> {
    submit(victim, app).await?;
    let rollout = other.api.get(&SHOP.path()).await?["rollout"].take();
    victim.kill().await?;
    ensure!(rollout["wave"] == 1 && rollout["state"] == "progressing", "{rollout}");

    let is_done = |app: &Value| app["phase"] == "healthy" && app["rollout"]["state"] == "complete";
    acme::await_app(other, SHOP.name, is_done).await?;
    for cluster in fleet {
        app.await_served(cluster.node()).await?;
    }
    Ok(())
}

async fn apps_outlive_the_store(
    server: &StoreServer,
    hubs: &[Hub; 2],
    fleet: &[Cluster; 2],
    app: App,
) -> Result<()> {
    let footprints = || try_join_all(fleet.iter().map(|cluster| SHOP.footprint(cluster)));
    let before = footprints().await?;
    server.kill().await?;
    // Longer than a lease lasts.
    throughout(Duration::from_secs(12), "the API refuses and the app serves", async || {
        for hub in hubs {
            for method in [Method::GET, Method::DELETE] {
                let reply = Reply::to(hub.api.request(method, &SHOP.path())).await?;
                ensure!(reply.status == 503, "{reply:?}");
            }
        }
        for cluster in fleet {
            app.is_served(cluster.node()).await?;
        }
        Ok(())
    })
    .await?;

    server.start().await?;
    for hub in hubs {
        SHOP.await_phase(hub, "healthy").await?;
    }
    ensure!(footprints().await? == before, "the app was restarted");
    hubs[0].api.delete(&SHOP.path()).await?;
    acme::await_gone(&hubs[1], &SHOP.path()).await
}

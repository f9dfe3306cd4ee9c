//! Any replica serves any call.

use std::fs;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nomadpaas_lab::{self as lab, Engine, Hub, Lab, Reply, StoreServer, eventually};
use reqwest::Method;
use serde_json::json;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{refused, replicas};
use crate::acme::items;

#[test]
fn replicas_on_postgres_answer_as_one_hub() {
    answer_as_one(Engine::Postgres);
}

#[test]
fn replicas_on_etcd_answer_as_one_hub() {
    answer_as_one(Engine::Etcd);
}

fn answer_as_one(engine: Engine) {
    lab::run(async |lab| {
        let (server, hubs) = replicas(lab, engine).await?;
        each_reads_what_the_other_wrote(&hubs).await?;
        a_request_sent_to_both_is_acted_on_once(&hubs).await?;
        the_event_stream_has_the_others_events(&hubs).await?;
        a_hub_without_the_key_cannot_join(lab, &server, &hubs[0]).await?;
        a_replica_that_alone_loses_the_store_stops(lab, &server, &hubs[0]).await?;
        for hub in &hubs {
            hub.ensure_running()?;
            ensure!(!hub.log()?.contains("p%40ss"), "the store's password is in the log");
        }
        if engine == Engine::Etcd {
            // From `/paas/` to `/paas0`, in base64.
            let everything = json!({"key": "L3BhYXMv", "range_end": "L3BhYXMw"});
            server.etcd("kv/deleterange", &everything).await?;
            try_join_all(hubs.iter().map(|hub| await_exit(hub, "has lost commits"))).await?;
        }
        Ok(())
    });
}

async fn each_reads_what_the_other_wrote([first, second]: &[Hub; 2]) -> Result<()> {
    let lanes = (0..8).map(|lane| async move {
        let (writer, reader) = if lane % 2 == 0 { (first, second) } else { (second, first) };
        for number in 0..3 {
            let name = format!("c{lane}-{number}");
            writer.api.post("/clusters", &json!({"name": name})).await?;
            reader.api.delete(&format!("/clusters/{name}")).await?;
            ensure!(writer.api.status(&format!("/clusters/{name}")).await? == 404);
        }
        Ok(())
    });
    try_join_all(lanes).await.map(drop)
}

async fn a_request_sent_to_both_is_acted_on_once(hubs: &[Hub; 2]) -> Result<()> {
    const ROUNDS: usize = 10;

    for round in 0..ROUNDS {
        let send = |hub: &Hub| {
            let request = hub.api.request(Method::POST, "/clusters/aws/join-tokens");
            Reply::to(request.header("idempotency-key", round).json(&json!({})))
        };
        if round == 0 {
            hubs[0].api.post("/clusters", &json!({"name": "aws"})).await?;
        }
        let replies = try_join_all(hubs.iter().map(send)).await?;
        let replayed = send(&hubs[round % 2]).await?.success()?;
        for reply in replies {
            ensure!(reply.status == 409 || reply.body == replayed.body, "{reply:?} {replayed:?}");
        }
    }
    let events = hubs[1].api.get("/events?cluster=aws").await?;
    ensure!(items(&events["items"]).count() == 1 + ROUNDS, "{events}");
    Ok(())
}

async fn the_event_stream_has_the_others_events([first, second]: &[Hub; 2]) -> Result<()> {
    let request = second.api.request(Method::GET, "/events").header("accept", "text/event-stream");
    let (mut stream, mut text) = (request.send().await?, String::new());
    first.api.post("/clusters", &json!({"name": "streamed"})).await?;
    while !text.contains("streamed") {
        text += str::from_utf8(&stream.chunk().await?.context("the stream ended")?)?;
    }
    Ok(())
}

async fn a_hub_without_the_key_cannot_join(
    lab: &Lab,
    server: &StoreServer,
    hub: &Hub,
) -> Result<()> {
    let stranger = lab.twin_of(hub, "stranger", &server.url())?;
    stranger.lose_all_but(&[])?;
    refused(&stranger.command(["serve"]).await?, "copy another replica's")?;
    fs::write(stranger.data_dir.join("hub.key"), format!("nph1.{}", "0".repeat(64)))?;
    refused(&stranger.command(["serve"]).await?, "another hub.key")
}

async fn a_replica_that_alone_loses_the_store_stops(
    lab: &Lab,
    server: &StoreServer,
    hub: &Hub,
) -> Result<()> {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").await?, server.address);
    let url = server.url().replace(&target.to_string(), &listener.local_addr()?.to_string());
    let relay = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            connections.spawn(async move {
                copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await
            });
        }
    });
    let stranded = lab.twin_of(hub, "stranded", &url)?;
    stranded.start().await?;
    relay.abort();
    await_exit(&stranded, "this one cannot").await
}

async fn await_exit(hub: &Hub, cause: &str) -> Result<()> {
    eventually("the replica stops, and says why", async || {
        let ended = hub.ensure_running().err().context("it runs")?;
        ensure!(hub.log()?.contains(cause), "{ended}");
        Ok(())
    })
    .await
}

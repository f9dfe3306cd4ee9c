//! Logs, and what their readers cost.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nomadpaas_lab::{Api, Node, Reply, eventually};
use nomadpaas_shared::api::logs::{LogEntry, LogLine, LogNotice};
use reqwest::{Method, Response};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{SHOP, Scene, component};
use crate::acme;

const DEADLINE: Duration = Duration::from_secs(90);

/// How many readers an agent serves for one tenant.
const MAX_READERS: usize = 16;

/// Such as `aws web stdout hello`, or `aws: a notice`.
fn summary(line: &[u8]) -> Result<String> {
    Ok(match serde_json::from_slice(line)? {
        LogEntry::Line(LogLine { cluster, component, stream, text, .. }) => {
            format!("{cluster} {component} {} {text}", format!("{stream:?}").to_lowercase())
        }
        LogEntry::Notice(LogNotice { cluster, message }) => {
            format!("{}: {message}", cluster.map(|it| it.to_string()).unwrap_or_default())
        }
    })
}

pub async fn read(api: &Api, path: &str) -> Result<Vec<String>> {
    let body = Reply::to(api.request(Method::GET, path)).await?.success()?.body;
    body.lines().filter(|line| !line.is_empty()).map(|line| summary(line.as_bytes())).collect()
}

pub struct Follower {
    response: Response,
    unread: Vec<u8>,
}

impl Follower {
    /// Starts following the log, and returns once new lines will reach the reader.
    pub async fn start(scene: &Scene, query: &str) -> Result<Self> {
        let path = format!("{SHOP}/logs?follow=true&{query}");
        let response =
            scene.hub.api.request(Method::GET, &path).timeout(Duration::MAX).send().await?;
        ensure!(response.status() == 200, "{}: {}", response.status(), response.text().await?);
        Ok(Self { response, unread: Vec::new() })
    }

    /// The entries up to and with the first that has `words`.
    pub async fn until(&mut self, words: &str) -> Result<Vec<String>> {
        let mut entries = Vec::new();
        let reading = async {
            loop {
                let mut taken = 0;
                for line in self.unread.split_inclusive(|byte| *byte == b'\n') {
                    let Some(line) = line.strip_suffix(b"\n") else { break };
                    taken += line.len() + 1;
                    entries.extend((!line.is_empty()).then(|| summary(line)).transpose()?);
                    if entries.last().is_some_and(|it: &String| it.contains(words)) {
                        self.unread.drain(..taken);
                        return anyhow::Ok(());
                    }
                }
                self.unread.drain(..taken);
                self.unread.extend(self.response.chunk().await?.context("the logs ended")?);
            }
        };
        let ended = timeout(DEADLINE, reading).await.map_err(Into::into).flatten();
        ended.with_context(|| format!("no {words:?} after {:?}", entries.last()))?;
        Ok(entries)
    }
}

pub async fn are_merged_and_narrowed(scene: &Scene) -> Result<()> {
    let viewer = scene.signed_in("acme", "viewer").await?;
    let sorted = async |query: &str| {
        let mut lines = read(&viewer, &format!("{SHOP}/logs?{query}")).await?;
        lines.sort();
        anyhow::Ok(lines)
    };
    let last = [
        "aws web stderr <b>oops</b>",
        "aws web stdout one",
        "gcp web stderr <b>oops</b>",
        "gcp web stdout one",
    ];
    assert_eq!(sorted("tail=1").await?, last);
    assert_eq!(sorted("tail=2&cluster=gcp&stream=stdout").await?, ["gcp web stdout 3", last[3]]);
    let web = scene.webs("aws", 1).await?.remove(0);
    assert_eq!(sorted(&format!("instance={}", &web[..8])).await?.len(), 5);
    assert_eq!(sorted("tail=0").await?.len() + sorted("task=other").await?.len(), 0);
    Ok(())
}

pub async fn are_whole_without_a_cluster_that_has_yet_to_join(scene: &Scene) -> Result<()> {
    scene.hub.api.post("/clusters", &json!({"name": "azure"})).await?;
    let web = component("web", "worker", &["aws", "azure"], "echo early; exec serve");
    acme::deploy(&scene.hub, "blog", json!([web])).await?;
    eventually("the logs are whole", async || {
        let printed = scene.hub.cli(["logs", "blog", "--tenant", "acme"]).await?.success()?;
        ensure!(printed.contains("early"), "{printed}");
        Ok(())
    })
    .await
}

/// How many times in two seconds `node`'s Nomad is asked about an allocation's files.
async fn file_calls(node: &Node) -> Result<usize> {
    let request = node.nomad().request(Method::GET, "/agent/monitor?log_level=debug&plain=true");
    let (mut log, mut monitor) = (Vec::new(), None);
    let watch = async {
        let monitor = monitor.insert(request.send().await?);
        while let Some(chunk) = monitor.chunk().await? {
            log.extend(chunk);
        }
        anyhow::Ok(())
    };
    timeout(Duration::from_secs(2), watch).await.unwrap_or(Ok(()))?;
    Ok(String::from_utf8_lossy(&log).matches("/v1/client/fs/").count())
}

async fn await_reading(node: &Node, is_reading: bool) -> Result<()> {
    eventually(&format!("the agent reads logs from Nomad: {is_reading}"), async || {
        let calls = file_calls(node).await?;
        ensure!((calls > 0) == is_reading, "{calls} calls");
        Ok(())
    })
    .await
}

pub async fn a_reader_that_stalls_or_leaves_frees_everything(scene: &Scene) -> Result<()> {
    let (node, web) = (scene.gcp.node(), scene.webs("gcp", 1).await?.remove(0));
    let idle = async || Follower::start(scene, "cluster=gcp&task=none").await;
    let say =
        async |script: &str| node.exec(&web, "web", &format!("({script}) >/proc/1/fd/1")).await;

    // Far more than the hub's queue holds, and less than the 2 MB at which Docker rotates its own
    // log. Docker can lose lines on their way to Nomad when it does that.
    say("echo ready").await?;
    let mut reader = Follower::start(scene, "cluster=gcp&stream=stdout&tail=1").await?;
    reader.until("stdout ready").await?;
    say("seq 20000; echo last").await?;
    sleep(Duration::from_secs(2)).await;
    let lines = reader.until("last").await?;
    let numbers = lines.iter().filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok());
    let numbers: Vec<_> = numbers.collect();
    let gaps: Vec<_> = numbers.windows(2).filter(|it| it[1] != it[0] + 1).collect();
    ensure!(
        numbers.iter().copied().eq(1..=20_000),
        "{} lines, with the gaps {gaps:?}",
        numbers.len()
    );
    await_reading(node, true).await?;

    // It stays connected, and reads no more. Docker can lose most of a flood as it rotates its log,
    // so the flood is repeated until enough has arrived to fill every buffer.
    eventually("the stalled reader has stopped the agent's reads", async || {
        say("yes $(printf %01000d 0) | head -n 20000").await?;
        timeout(Duration::from_secs(20), await_reading(node, false)).await?
    })
    .await?;
    let others = try_join_all((1..MAX_READERS).map(|_| idle())).await?;
    let heir = eventually("the stalled reader's seat is free", async || idle().await).await?;
    let refusal = idle().await.err().context("a reader past the limit was let in")?.to_string();
    ensure!(refusal.contains("503") && refusal.contains("16 log streams"), "{refusal}");
    reader.until("the logs were cut off").await?;

    await_reading(node, true).await?;
    drop((others, heir));
    await_reading(node, false).await?;
    try_join_all((0..MAX_READERS).map(|_| idle())).await.map(drop)
}

pub async fn go_on_after_an_outage(scene: &Scene) -> Result<()> {
    let (node, web) = (scene.gcp.node(), scene.webs("gcp", 1).await?.remove(0));
    let mut reader = Follower::start(scene, "tail=0").await?;
    node.agent.stop().await?;
    reader.until("gcp: its logs broke off").await?;
    let partial = read(&scene.hub.api, &format!("{SHOP}/logs?component=web&tail=1")).await?;
    ensure!(partial.iter().any(|it| it.starts_with("aws web stdout")), "{partial:?}");
    ensure!(partial.iter().any(|it| it.starts_with("gcp: ")), "{partial:?}");
    let printed = scene.hub.cli(["logs", "shop", "--tenant", "acme"]).await?;
    ensure!(printed.stdout.contains("aws web") && printed.stderr.contains("gcp: "), "{printed:?}");
    assert_eq!(printed.code, Some(1), "a script can tell that lines are missing");

    node.agent.start()?;
    reader.until("gcp: its logs are back").await?;
    node.exec(&web, "web", "for i in 1 2 3; do sleep 1; echo again; done >/proc/1/fd/1").await?;
    reader.until("gcp web stdout again").await.map(drop)
}

/// Docker may stop passing a container's output to Nomad in a flood, so Nomad's files are the measure.
pub async fn are_what_nomad_has_after_a_flood(scene: &Scene) -> Result<()> {
    let (node, web) = (scene.gcp.node(), scene.webs("gcp", 1).await?.remove(0));
    node.exec(&web, "web", "echo after the flood >/proc/1/fd/1").await?;
    sleep(Duration::from_secs(3)).await;
    let query = "task=web&type=stdout&origin=end&offset=2000&plain=true";
    eventually("the last line is Nomad's", async || {
        let request = node.nomad().request(Method::GET, &format!("/client/fs/logs/{web}?{query}"));
        let theirs = Reply::to(request).await?.success()?.body;
        let theirs = theirs.lines().last().context("Nomad has no line")?;
        let path = format!("{SHOP}/logs?cluster=gcp&stream=stdout&tail=1");
        let ours = read(&scene.hub.api, &path).await?;
        ensure!(ours == [format!("gcp web stdout {theirs}")], "{ours:?}, and not {theirs}");
        Ok(())
    })
    .await
}

pub async fn end_with_their_app(scene: &Scene) -> Result<()> {
    let mut reader = Follower::start(scene, "tail=0").await?;
    scene.hub.api.delete(SHOP).await?;
    reader.until(": the app has been deleted").await.map(drop)
}

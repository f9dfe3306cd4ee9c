//! The fleet benchmarks that need a real agent, Nomad and Consul.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{Api, Cluster, ClusterSpec, Hub, Lab, Part, Reply, within};
use reqwest::Method;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::figures::{Times, Usage, line};
use super::{APPS, app, create_tenant};

const NAMESPACE: &str = "namespace=tenant-acme";

/// A pause for the reconciles that one deploy triggers to end before the next deploy.
const REST: Duration = Duration::from_millis(300);

/// The writer looks at every settled app once in this time.
const SWEEP: Duration = Duration::from_secs(30);

/// Starts a hub and a cluster with the tenant and its first app, and no Traefik to compete for the
/// cores.
async fn prepare(lab: &Lab) -> Result<(Hub, Cluster)> {
    let (hub, [cluster]) = lab.fleet([ClusterSpec::new("bench")]).await?;
    cluster.node().daemon(Part::Traefik).stop().await?;
    create_tenant(&hub.api).await?;
    fill(&hub.api, cluster.nomad(), 0..1).await?;
    Ok((hub, cluster))
}

pub async fn deploy(lab: &Lab, rounds: usize) -> Result<()> {
    let (hub, cluster) = prepare(lab).await?;
    let nomad = cluster.nomad();
    let mut job = nomad.get(&format!("/job/a0--web?{NAMESPACE}")).await?;
    let mut times = <[[Times; 2]; 2]>::default();
    for index in 1..=rounds {
        for (revision, [ours, direct]) in times.iter_mut().enumerate() {
            let call = async {
                sleep(REST).await;
                let start = Instant::now();
                hub.api.post(APPS, &app(index, revision)).await.map(|_| start)
            };
            let (start, end) = tokio::try_join!(call, registration(nomad, index, revision))?;
            ours.0.push(end - start);

            let id = format!("direct{index}");
            (job["ID"], job["Name"]) = (json!(id), json!(id));
            job["Meta"] = json!({"revision": revision.to_string()});
            let body = json!({"Job": job});
            sleep(REST).await;
            let start = Instant::now();
            nomad.post("/jobs", &body).await?;
            direct.0.push(start.elapsed());
        }
    }
    println!(
        "\ndeploy-{rounds}: from the call to the job in a real Nomad (target: 4 times direct)"
    );
    for (what, [ours, direct]) in ["a new app", "a new revision"].into_iter().zip(times) {
        let ratio = ours.percentile(50).div_duration_f64(direct.percentile(50));
        line(what, ours);
        line("  POST /v1/jobs", direct);
        line("  ratio of the medians", format_args!("{ratio:.1}"));
    }
    Ok(())
}

/// When a blocking query first shows that version of the app's job.
async fn registration(nomad: &Api, app: usize, version: usize) -> Result<Instant> {
    let (mut index, start) = ("0".to_owned(), Instant::now());
    loop {
        let path = format!("/job/a{app}--web?{NAMESPACE}&index={index}&wait=5s");
        let reply = Reply::to(nomad.request(Method::GET, &path)).await?;
        let answered = Instant::now();
        if reply.status == 200 && reply.json()?["Version"] == version {
            return Ok(answered);
        }
        ensure!(start.elapsed() < Duration::from_mins(1), "a{app} never came: {}", reply.body);
        reply.header("x-nomad-index").clone_into(&mut index);
    }
}

pub async fn apps(lab: &Lab, size: usize) -> Result<()> {
    let (hub, cluster) = prepare(lab).await?;
    let agent = &cluster.node().agent;
    println!("\napps-{size}: one real agent, against {} apps (target: 12 times)", size / 10);
    let (mut deployed, mut used) = (Usage::default(), Vec::new());
    for apps in [1..size / 10, size / 10..size] {
        let (before, count) = (Usage::of(agent)?, apps.end);
        fill(&hub.api, cluster.nomad(), apps).await?;
        let filled = Usage::of(agent)?;
        deployed = Usage { cpu: deployed.cpu + filled.since(before).cpu, ..filled };
        sleep(SWEEP).await;
        let kept = Usage::of(agent)?.since(filled);
        line(&format!("deploying {count}"), deployed);
        line(&format!("keeping {count} for {SWEEP:?}"), kept);
        used.push([deployed, kept]);
    }
    line("deploying", used[1][0].against(used[0][0]));
    line("keeping", used[1][1].against(used[0][1]));
    Ok(())
}

/// Deploys `apps`, and returns once Nomad has their jobs and all are healthy.
async fn fill(hub: &Api, nomad: &Api, apps: Range<usize>) -> Result<()> {
    for index in apps.clone() {
        hub.post(APPS, &app(index, 0)).await?;
    }
    within(Duration::from_mins(5), "every app is in Nomad", async || {
        sleep(Duration::from_secs(1)).await;
        let jobs = nomad.get(&format!("/jobs?{NAMESPACE}")).await?;
        let count = jobs.as_array().context("no list of jobs")?.len();
        ensure!(count == apps.end, "{count} jobs");
        for index in apps.clone().rev() {
            let app = hub.get(&format!("{APPS}/a{index}")).await?;
            ensure!(app["phase"] == "healthy", "{app}");
        }
        Ok(())
    })
    .await
}

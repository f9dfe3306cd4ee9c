//! Times how long a cluster takes to notice a failed revision. With the hub down, it also times a
//! change of writer and the repair of drift.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{Api, ClusterSpec, Hub, Lab, WEB_IMAGES, eventually};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub const NAME: &str = "repairs";

const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(20);

/// A pause for a new writer to finish its first reconciles, and for a peer to start and stand by.
const REST: Duration = Duration::from_secs(3);

/// A pause for a worker to become healthy. After that, only events and the timer wake the writer.
const SETTLE: Duration = Duration::from_secs(10);

const JOB: &str = "/job/shop--main?namespace=tenant-acme";
const POLICY: &str = "/acl/policy/name/tenant-acme";

pub async fn run(lab: &Lab) -> Result<()> {
    let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
    let (nomad, consul) = (aws.nomad(), aws.consul());
    hub.api.post("/tenants", &json!({"name": "acme", "domain": "acme.example"})).await?;
    let (image, reverted) = (WEB_IMAGES[0], "back on revision");
    let absent = json!({"httpGet": {"path": "/absent", "port": 8080}});
    let (crash_loop, missing_image, probe) = tokio::try_join!(
        failures(&hub, "crash", json!({"image": image, "cmd": ["false"]}), reverted),
        failures(&hub, "image", json!({"image": "127.0.0.1:1/gone:1"}), reverted),
        failures(&hub, "probe", json!({"image": image, "readinessProbe": absent}), "404 Not Found"),
    )?;

    deploy(&hub, "shop", &json!({"image": image})).await?;
    eventually("the job is registered", async || nomad.get(JOB).await).await?;
    hub.kill().await?;

    let [mut stopped, mut register, mut job, mut policy, mut handover, mut crash] =
        <[Vec<_>; 6]>::default();
    // The tenant was created after this agent became the writer.
    for _ in 0..ROUNDS {
        sleep(SETTLE).await;
        let start = Instant::now();
        nomad.delete(JOB).await?;
        stopped.push(time(start, async || Ok(nomad.get(JOB).await?["Stop"] == false)).await?);
    }
    for _ in 0..ROUNDS {
        sleep(REST).await;
        let mut edited = nomad.get(JOB).await?;
        edited["Priority"] = json!(7);
        let start = Instant::now();
        nomad.post("/jobs", &json!({"Job": edited})).await?;
        register.push(start.elapsed());
        job.push(time(start, async || Ok(nomad.get(JOB).await?["Priority"] != 7)).await?);

        let mut edited = consul.get(POLICY).await?;
        edited["Rules"] = json!("");
        let path = format!("/acl/policy/{}", edited["ID"].as_str().context("it has no ID")?);
        let start = Instant::now();
        consul.put(&path, &edited).await?;
        policy.push(time(start, async || Ok(consul.get(POLICY).await?["Rules"] != "")).await?);

        for (times, is_clean) in [(&mut handover, true), (&mut crash, false)] {
            let old = holder(consul).await?;
            let writer = aws.nodes.iter().find(|it| old == it.name()).context("no writer")?;
            let start = Instant::now();
            if is_clean {
                writer.agent.stop().await?;
            } else {
                writer.agent.kill().await?;
            }
            let has_passed = async || holder(consul).await.map(|new| !new.is_null() && new != old);
            times.push(time(start, has_passed).await?);
            writer.agent.start()?;
            sleep(REST).await;
        }
    }

    println!("\n{NAME}\n  seconds                       median  slowest");
    for (name, mut times) in [
        ("a crash loop is reverted", crash_loop),
        ("a missing image is reverted", missing_image),
        ("a failing probe says why", probe),
        ("a job is registered directly", register),
        ("a stopped job is restored", stopped),
        ("an edited job is restored", job),
        ("an edited policy is restored", policy),
        ("takeover after a stop", handover),
        ("takeover after a crash", crash),
    ] {
        times.sort();
        let [median, slowest] = [ROUNDS / 2, ROUNDS - 1].map(|index| times[index].as_secs_f64());
        println!("  {name:<28}{median:>8.3}{slowest:>9.3}");
    }
    Ok(())
}

async fn deploy(hub: &Hub, name: &str, properties: &Value) -> Result<()> {
    let app = json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": {"components": [{"name": "main", "type": "worker", "properties": properties}]},
    });
    hub.api.post("/tenants/acme/apps", &app).await.map(drop)
}

/// Times a healthy app from the deploy of `broken` until its status has `sign` in it.
async fn failures(hub: &Hub, name: &str, broken: Value, sign: &str) -> Result<Vec<Duration>> {
    let (path, mut times) = (format!("/tenants/acme/apps/{name}"), Vec::new());
    for _ in 0..ROUNDS {
        deploy(hub, name, &json!({"image": WEB_IMAGES[0]})).await?;
        time(Instant::now(), async || Ok(hub.api.get(&path).await?["phase"] == "healthy")).await?;
        let start = Instant::now();
        deploy(hub, name, &broken).await?;
        let has_sign = async || Ok(hub.api.get(&path).await?["message"].to_string().contains(sign));
        times.push(time(start, has_sign).await?);
    }
    hub.api.delete(&path).await?;
    Ok(times)
}

/// The node whose session has the writer's lock; null for none.
async fn holder(consul: &Api) -> Result<Value> {
    let lock = consul.get("/kv/nomadpaas/aws/writer").await?;
    let Some(session) = lock[0]["Session"].as_str() else { return Ok(Value::Null) };
    Ok(consul.get(&format!("/session/info/{session}")).await?[0]["Node"].clone())
}

async fn time(start: Instant, is_done: impl AsyncFn() -> Result<bool>) -> Result<Duration> {
    while !is_done().await? {
        ensure!(start.elapsed() < Duration::from_mins(2), "it never happened");
        sleep(POLL).await;
    }
    Ok(start.elapsed())
}

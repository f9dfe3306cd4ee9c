//! Workloads get their stop signal and grace period, and two instances never write to one volume.

mod placement;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Datelike, Weekday};
use nomadpaas_lab::{self as lab, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, eventually};
use serde_json::{Value, json};

use crate::acme::{self, NAMESPACE, items};

const IDLE: &str = "trap 'exit 0' TERM; sleep 9999 & wait";

/// A worker called `main` that runs `script`.
fn worker(script: &str) -> Value {
    let properties = json!({"image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", script], "cpu": "20m", "memory": "32Mi"});
    json!({"name": "main", "type": "worker", "properties": properties, "traits": []})
}

fn with_volume(mut component: Value) -> Value {
    let volume = json!({"type": "host", "source": "data", "mountPath": "/data"});
    component["traits"] = json!([{"type": "volume", "properties": volume}]);
    component
}

/// Notes in `/data/log` when it starts, and when it has ended `seconds` after `signal`.
fn diarist(signal: &str, seconds: u32) -> Value {
    let ending = format!("sleep {seconds}; echo ended >>/data/log; exit 0");
    let script = format!("trap '{ending}' {signal}; echo started >>/data/log; sleep 9999 & wait");
    let mut component = with_volume(worker(&script));
    component["properties"]["port"] = json!(8080);
    component
}

fn job_path(app: &str, under: &str) -> String {
    format!("/job/{app}--main{under}?namespace={NAMESPACE}")
}

struct Scene {
    hub: Hub,
    aws: Cluster,
}

impl Scene {
    /// Returns the ID of the app's allocation, once the app is healthy.
    async fn start(&self, app: &str, component: Value) -> Result<String> {
        acme::deploy(&self.hub, app, json!([component])).await?;
        acme::await_healthy(&self.hub, app).await?;
        self.allocation_after(app, "").await
    }

    async fn allocation_after(&self, app: &str, earlier: &str) -> Result<String> {
        eventually(&format!("{app} runs anew"), async || {
            let all = self.aws.nomad().get(&job_path(app, "/allocations")).await?;
            let running = items(&all).filter(|it| it["ClientStatus"] == "running");
            let id = running.filter_map(|it| it["ID"].as_str()).find(|id| *id != earlier);
            id.map(str::to_owned).with_context(|| format!("{all}"))
        })
        .await
    }

    /// Checks that each start in the allocation's log but the first follows an orderly end.
    async fn has_taken_turns(&self, allocation: &str, starts: usize) -> Result<()> {
        let log = eventually("the last start is noted", async || {
            let log = self.aws.node().exec(allocation, "main", "cat /data/log").await?;
            ensure!(log.matches("started").count() == starts, "{log}");
            Ok(log)
        });
        let log = log.await?;
        ensure!(log == vec!["started\n"; starts].join("ended\n"), "the log is {log:?}");
        Ok(())
    }

    async fn exec(&self, app: &str, command: &[&str]) -> Result<lab::programs::Finished> {
        self.hub.cli(["exec", app, "--tenant", "acme", "--"].iter().chain(command).copied()).await
    }
}

/// Fails with the error of every case that failed.
fn all_of<const N: usize>(cases: [(&str, Result<()>); N]) -> Result<()> {
    let failures =
        cases.into_iter().filter_map(|(name, it)| Some(format!("{name}: {:#}", it.err()?)));
    let failures: Vec<_> = failures.collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn a_task_gets_its_signal_and_its_time_and_no_second_writer_starts_meanwhile() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let scene = Scene { hub, aws };
        let (grace, signal, repair, restart, schedule) = tokio::join!(
            an_update_waits_for_a_slow_end(&scene),
            a_new_stop_signal_is_used_at_the_next_stop(&scene),
            a_repair_waits_for_the_old_writer(&scene),
            a_slow_restart_is_no_error(&scene),
            nomad_reads_a_padded_weekday(&scene),
        );
        all_of([
            ("grace", grace),
            ("signal", signal),
            ("repair", repair),
            ("restart", restart),
            ("schedule", schedule),
        ])
    });
}

async fn an_update_waits_for_a_slow_end(scene: &Scene) -> Result<()> {
    let mut slow = diarist("TERM", 8);
    let first = scene.start("slow", slow.clone()).await?;
    slow["properties"]["env"] = json!({"EDITION": "2"});
    acme::deploy(&scene.hub, "slow", json!([slow])).await?;
    scene.has_taken_turns(&scene.allocation_after("slow", &first).await?, 2).await
}

async fn a_new_stop_signal_is_used_at_the_next_stop(scene: &Scene) -> Result<()> {
    let mut picky = diarist("USR1", 0);
    picky["properties"]["terminationGracePeriodSeconds"] = json!(1);
    let first = scene.start("picky", picky.clone()).await?;
    picky["properties"]["terminationGracePeriodSeconds"] = json!(20);
    picky["properties"]["stopSignal"] = json!("usr1");
    acme::deploy(&scene.hub, "picky", json!([picky])).await?;
    let second = scene.allocation_after("picky", &first).await?;
    acme::await_healthy(&scene.hub, "picky").await?;

    // The first instance ignored its signal and was killed, so it noted no end.
    scene.aws.node().exec(&second, "main", "echo started >/data/log").await?;
    scene.aws.nomad().delete(&job_path("picky", "")).await?;
    scene.has_taken_turns(&scene.allocation_after("picky", &second).await?, 2).await
}

async fn a_repair_waits_for_the_old_writer(scene: &Scene) -> Result<()> {
    let mut allocation = scene.start("diary", diarist("TERM", 3)).await?;
    for (starts, query) in [(2, ""), (3, "&purge=true")] {
        scene.aws.nomad().delete(&(job_path("diary", "") + query)).await?;
        allocation = scene.allocation_after("diary", &allocation).await?;
        scene.has_taken_turns(&allocation, starts).await?;
    }
    Ok(())
}

/// Nomad answers only after the whole grace period, which is longer than the hub waits.
async fn a_slow_restart_is_no_error(scene: &Scene) -> Result<()> {
    let instance = scene.start("deaf", worker("exec sleep 9999")).await?;
    let order = json!({"instance": instance});
    scene.hub.api.post("/tenants/acme/apps/deaf/restart", &order).await?;
    eventually("it has restarted", async || {
        let all = scene.aws.nomad().get(&job_path("deaf", "/allocations")).await?;
        ensure!(all[0]["TaskStates"]["main"]["Restarts"] == 1, "{all}");
        Ok(())
    })
    .await
}

async fn nomad_reads_a_padded_weekday(scene: &Scene) -> Result<()> {
    let mut weekly = worker("true");
    weekly["type"] = json!("cron-task");
    weekly["properties"]["schedule"] = json!("0 9 * * 05");
    acme::deploy(&scene.hub, "weekly", json!([weekly])).await?;
    acme::await_healthy(&scene.hub, "weekly").await?;
    let job = json!({"Job": scene.aws.nomad().get(&job_path("weekly", "")).await?});
    let plan = scene.aws.nomad().post(&job_path("weekly", "/plan"), &job).await?;
    let next = DateTime::parse_from_rfc3339(plan["NextPeriodicLaunch"].as_str().unwrap_or(""))?;
    ensure!(next.weekday() == Weekday::Fri, "it runs on {}", next.weekday());
    Ok(())
}

#[test]
fn exec_delivers_all_output_or_fails() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let scene = Scene { hub, aws };
        let mut db = worker(IDLE);
        db["properties"]["env"] = json!({"log.level": "debug"});
        let allocation = scene.start("db", db).await?;

        for _ in 0..4 {
            let dump = scene.exec("db", &["seq", "300000"]).await?.success()?;
            let numbers = dump.lines().map(|line| line.parse().unwrap_or(0));
            ensure!(numbers.eq(1..=300_000), "only {} lines came", dump.lines().count());
        }
        let noisy = scene.exec("db", &["sh", "-c", "seq 100000 >&2; exit 3"]).await?;
        assert_eq!((noisy.code, &*noisy.stdout), (Some(3), ""));
        ensure!(noisy.stderr.contains("\n100000\n"), "{} lines", noisy.stderr.lines().count());
        ensure!(scene.exec("db", &["env"]).await?.success()?.contains("log.level=debug\n"));
        eventually("no wrapper is left", async || {
            let processes = scene.aws.node().exec(&allocation, "main", "ps").await?;
            ensure!(processes.contains("9999") && !processes.contains("3600"), "{processes}");
            Ok(())
        })
        .await?;

        scene.aws.node().exec(&allocation, "main", "rm /bin/sh").await?;
        let bare = scene.exec("db", &["sleep", "1"]).await?;
        ensure!(bare.code != Some(0) && bare.stderr.contains("no /bin/sh"), "{}", bare.stderr);
        Ok(())
    });
}

//! Logs and metrics, as an operator's tools read them.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::find;
use nomadpaas_lab::{self as lab, ClusterSpec, Daemon, Reply, eventually};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::acme::{self, App, items};

pub const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/prometheus");
const ALERTS: &str = include_str!("../../packaging/prometheus/alerts.yml");
const DASHBOARD: &str = include_str!("../../packaging/grafana/nomadpaas.json");
const MANUAL: &str = include_str!("../../docs/reference/metrics.md");

/// On the lab's own loopback.
const PROMETHEUS: &str = "127.0.0.1:9090";
const AGENT_PORT: u16 = 9464;

#[test]
fn a_deploy_is_traced_to_nomad_and_prometheus_has_every_metric_that_is_named() {
    lab::run(async |lab| {
        let config = format!("metricsListen = '0.0.0.0:{AGENT_PORT}'");
        let vault = lab.vault().await?;
        let spec = ClusterSpec::new("aws").vault(&vault).agent_config(&config);
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let (shop, node) = (App::new("shop", &["aws"]), aws.node());
        let daemons: [&Daemon; 2] = [&hub, &node.agent];
        for daemon in daemons {
            daemon.stop().await?;
            daemon.start_with(&["--log-format", "json"])?;
        }
        hub.await_state("aws", "online").await?;
        let agent = SocketAddr::new(node.web().ip(), AGENT_PORT);
        let _prometheus = start_prometheus(lab, hub.api.address, agent)?;
        acme::create(&hub).await?;

        let deploy = hub.api.request(Method::POST, "/tenants/acme/apps").body(shop.yaml());
        let id = Reply::to(deploy).await?.success()?.header("x-request-id").to_owned();
        shop.await_phase(&hub, "healthy").await?;

        assert_eq!(logged(&hub, &id, "answered")?["status"], 202);
        assert_eq!(logged(&node.agent, &id, "registered the job")?["job"], "shop--web");
        let events = hub.api.get(&format!("/events?requestId={id}")).await?;
        assert_eq!(events["items"][0]["type"], "app.deploy");

        aws.nomad().delete(&shop.job_path("")).await?;
        for holds in [
            r#"nomadpaas_hub_deploys_total{outcome="accepted"} == 1"#,
            r#"nomadpaas_hub_http_requests_total{route="/api/v1/tenants/{tenant}/apps",status="202"} == 1"#,
            r#"nomadpaas_hub_clusters{state="online"} == 1"#,
            r#"nomadpaas_hub_events_total{type="app.drift"} == 1"#,
            r#"nomadpaas_hub_apps{phase="healthy"} == 1"#,
            "nomadpaas_hub_propagation_seconds_count > 0",
            r#"nomadpaas_agent_drift_repairs_total{kind="app"} == 1"#,
            r#"nomadpaas_agent_calls_total{server="nomad",outcome="answered"} > 0"#,
            r#"nomadpaas_agent_calls_total{server="consul",outcome="answered"} > 0"#,
            r#"nomadpaas_agent_calls_total{server="vault",outcome="answered"} > 0"#,
            "nomadpaas_agent_job_registrations_total == 2",
            "nomadpaas_agent_link_up == 1 and nomadpaas_agent_writer == 1",
        ] {
            await_result(holds).await?;
        }

        let series = await_result(r#"{__name__=~"nomadpaas_.+"}"#).await?.to_string();
        for name in ["acme", "shop", "aws"] {
            assert!(!series.contains(name), "a label holds {name}: {series}");
        }
        assert_eq!(metrics_in(MANUAL), metrics_in(&series), "the manual lists each metric");
        for name in names_in(ALERTS).chain(names_in(DASHBOARD)) {
            await_result(name).await?;
        }
        let dashboard: Value = serde_json::from_str(DASHBOARD)?;
        for target in items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])) {
            let query = target["expr"].as_str().context("a target has no query")?;
            await_result(&query.replace("$__rate_interval", "1m")).await?;
        }

        hub.stop().await?;
        await_result("nomadpaas_agent_link_up == 0").await?;
        await_result(r#"ALERTS{alertname="NomadPaaSHubDown"}"#).await.map(drop)
    });
}

/// The line with this message that the daemon wrote for the request.
fn logged(daemon: &Daemon, request_id: &str, message: &str) -> Result<Value> {
    let log = daemon.log()?;
    let lines = log.lines().skip_while(|line| !line.starts_with('{'));
    let lines: Vec<Value> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
    let is_it = |it: &Value| it["span"]["request_id"] == request_id && it["message"] == message;
    lines.into_iter().find(is_it).with_context(|| format!("no {message:?} for {request_id}: {log}"))
}

fn start_prometheus(
    lab: &lab::Lab,
    hub: SocketAddr,
    agent: SocketAddr,
) -> Result<tokio::process::Child> {
    let job = |name, target| json!({"job_name": name, "static_configs": [{"targets": [target]}]});
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{RULES}/alerts.yml")],
        "scrape_configs": [job("nomadpaas-hub", hub), job("nomadpaas-agent", agent)],
    });
    fs::write(lab.dir().join("prometheus.yml"), config.to_string())?;
    let child = Command::new(find("prometheus")?)
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=prometheus"])
        .arg(format!("--web.listen-address={PROMETHEUS}"))
        .current_dir(lab.dir())
        .stdout(Stdio::null())
        .stderr(fs::File::create(lab.logs().join("prometheus.log"))?)
        .kill_on_drop(true)
        .spawn();
    Ok(child?)
}

async fn await_result(query: &str) -> Result<Value> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    eventually(query, async || {
        let request = client.get(format!("http://{PROMETHEUS}/api/v1/query"));
        let answer = Reply::to(request.query(&[("query", query)])).await?.success()?.json()?;
        let result = &answer["data"]["result"];
        ensure!(items(result).next().is_some(), "it has no result");
        Ok(result.clone())
    })
    .await
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("nomadpaas_"))
}

/// A histogram's three series count as one metric.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let parts = ["_bucket", "_sum", "_count"];
    names_in(text)
        .map(|it| parts.iter().find_map(|end| it.strip_suffix(end)).unwrap_or(it))
        .collect()
}

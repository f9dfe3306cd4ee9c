//! The classes that run on the cluster.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, StandIn, eventually, within};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{await_claim, await_ready, claim, delete, ensure_unleaked, says};
use crate::acme::{self, NAMESPACE, items};

/// Writes a row with its allocation's ID, and serves every row.
const DIARY: &str = r#"
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: diary}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: postgres:18
        port: 8080
        env: {PGCONNECT_TIMEOUT: "3"}
        cmd:
          - sh
          - -c
          - |
            until psql "$URL" -Atq -v ON_ERROR_STOP=1 -c 'create table if not exists starts (id text)' \
              -c "insert into starts values ('$NOMAD_ALLOC_ID')" -c 'table starts' >/alloc/tmp/index.html
            do sleep 1; done
            trap 'exit 0' TERM INT; httpd -f -h /alloc/tmp -p 8080 & wait
      traits:
        - {type: binding, properties: {resource: db, env: {URL: url}}}
        - {type: ingress, properties: {host: diary.acme.example}}
"#;

const DB: &str = "
apiVersion: nomadpaas/v1
kind: Resource
metadata: {name: db}
spec: {class: postgresql, parameters: {database: diary}}
";

#[test]
fn an_app_reads_its_row_from_postgresql_after_both_are_restarted_with_the_hub_down() {
    lab::run(async |lab| {
        let (hub, [aws]) =
            lab.fleet([ClusterSpec::new("aws").agent_config("firewall.enabled = true")]).await?;
        aws.node().import(StandIn::Postgresql).await?;
        acme::create(&hub).await?;

        acme::submit(&hub, "acme", DIARY.into()).await?.success()?;
        acme::await_app(&hub, "diary", |app| says(app, "waiting for the resource db to be ready"))
            .await?;
        assert_eq!(aws.nomad().status(&job("diary--web", "")).await?, 404);

        hub.write("both.yaml", &format!("{DIARY}---{DB}"))?;
        for command in ["plan", "deploy"] {
            hub.cli([command, "-f", "both.yaml", "--tenant", "acme"]).await?.success()?;
        }
        let db = await_ready(&hub, "db").await?;
        assert_eq!((&db["cluster"], &db["usedBy"]), (&json!("aws"), &json!(["diary"])));
        assert_eq!(acme::await_healthy(&hub, "diary").await?["resources"], json!(["db"]));
        let first = await_row(&aws, "").await?;
        let secret = secret(&aws, "db").await?;

        hub.kill().await?;
        aws.node().agent.kill().await?;
        for name in ["db--postgresql", "diary--web"] {
            aws.nomad().delete(&(job(name, "") + "&purge=true")).await?;
        }
        eventually("the first server has ended", async || {
            ensure!(connect(&secret).await.is_err(), "it still listens");
            Ok(())
        })
        .await?;
        aws.node().agent.start()?;
        eventually("there is another server", async || running(&aws, "db--postgresql").await)
            .await?;
        await_row(&aws, &first).await?;

        hub.start().await?;
        await_ready(&hub, "db").await?;
        ensure_unleaked(lab, &hub, &aws, secret["password"].as_str().context("it has one")?).await
    });
}

#[test]
fn redis_keeps_its_data_and_password_across_a_deletion_unless_the_policy_says_otherwise() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        aws.node().import(StandIn::Redis).await?;
        acme::create(&hub).await?;
        claim(&hub, "cache", json!({"class": "redis"})).await?;
        await_ready(&hub, "cache").await?;
        let first = secret(&aws, "cache").await?;
        assert_eq!(redis(&first, "SET colour blue").await?, "+OK\r\n+OK\r\n+OK\r\n");
        let mut wrong = first.clone();
        wrong["password"] = json!("wrong");
        assert!(redis(&wrong, "GET colour").await?.contains("NOAUTH"));

        let before = indexes(&aws).await?;
        aws.node().agent.stop().await?;
        await_claim(&hub, "cache", |it| it["ready"].is_null()).await?;
        aws.node().agent.start()?;
        await_ready(&hub, "cache").await?;
        assert_eq!(indexes(&aws).await?, before, "a second pass wrote something");

        delete(&hub, "cache").await?;
        assert_eq!(
            remains(&aws).await?,
            ["secrets/acme/default/resources/cache/own", "acme--default--cache--redis"]
        );

        claim(&hub, "cache", json!({"class": "redis", "deletionPolicy": "Delete"})).await?;
        await_ready(&hub, "cache").await?;
        let second = secret(&aws, "cache").await?;
        assert_eq!(second["password"], first["password"]);
        assert!(redis(&second, "GET colour").await?.contains("blue"));

        delete(&hub, "cache").await?;
        assert_eq!(remains(&aws).await?, [""; 0]);
        let events = hub.api.get("/events?limit=500").await?;
        for kind in ["resource.deploy", "resource.delete", "resource.deleted"] {
            assert_eq!(
                items(&events["items"]).filter(|it| it["type"] == kind).count(),
                2,
                "{kind}"
            );
        }
        Ok(())
    });
}

fn job(name: &str, under: &str) -> String {
    format!("/job/{name}{under}?namespace={NAMESPACE}")
}

async fn running(cluster: &Cluster, name: &str) -> Result<String> {
    let all = cluster.nomad().get(&job(name, "/allocations")).await?;
    let running =
        items(&all).find(|it| it["ClientStatus"] == "running" && it["DesiredStatus"] == "run");
    running.and_then(|it| it["ID"].as_str()).map(str::to_owned).with_context(|| format!("{all}"))
}

/// Waits until another allocation than `earlier` serves both their rows, and returns its ID.
async fn await_row(cluster: &Cluster, earlier: &str) -> Result<String> {
    within(Duration::from_mins(3), "the app serves its rows", async || {
        let id = running(cluster, "diary--web").await?;
        let rows = cluster.node().get("diary.acme.example", "/").await?.success()?.body;
        ensure!(
            id != earlier && rows.contains(&id) && rows.contains(earlier),
            "{id} serves {rows}"
        );
        Ok(id)
    })
    .await
}

async fn secret(cluster: &Cluster, claim: &str) -> Result<Value> {
    let path = format!("/var/secrets/acme/default/resources/{claim}?namespace={NAMESPACE}");
    Ok(cluster.nomad().get(&path).await?["Items"].take())
}

/// The environment's jobs, variables and volumes.
async fn remains(cluster: &Cluster) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (list, key) in [("jobs?", "ID"), ("vars?", "Path"), ("volumes?type=host&", "Name")] {
        let all = cluster.nomad().get(&format!("/{list}namespace={NAMESPACE}")).await?;
        names.extend(items(&all).filter_map(|it| it[key].as_str()).map(str::to_owned));
    }
    Ok(names)
}

async fn connect(secret: &Value) -> Result<TcpStream> {
    let [host, port] = ["host", "port"].map(|key| secret[key].as_str().unwrap_or_default());
    Ok(timeout(Duration::from_secs(10), TcpStream::connect(format!("{host}:{port}"))).await??)
}

/// The index of each thing that the writer keeps for the claims.
async fn indexes(cluster: &Cluster) -> Result<Vec<Value>> {
    let records = cluster.consul().get("/kv/nomadpaas/aws/records/?recurse").await?;
    let variables = cluster.nomad().get(&format!("/vars?namespace={NAMESPACE}")).await?;
    let jobs = cluster.nomad().get(&format!("/jobs?namespace={NAMESPACE}")).await?;
    let stored = items(&records).chain(items(&variables)).map(|it| &it["ModifyIndex"]);
    Ok(stored.chain(items(&jobs).map(|it| &it["JobModifyIndex"])).cloned().collect())
}

/// The answers to a login, the command and a farewell.
async fn redis(secret: &Value, command: &str) -> Result<String> {
    let (mut stream, password) =
        (connect(secret).await?, secret["password"].as_str().unwrap_or_default());
    stream.write_all(format!("AUTH {password}\r\n{command}\r\nQUIT\r\n").as_bytes()).await?;
    let mut answers = String::new();
    stream.read_to_string(&mut answers).await?;
    Ok(answers)
}

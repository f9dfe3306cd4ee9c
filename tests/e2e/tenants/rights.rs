//! `nomadpaas-agent setup` and `doctor`, as an operator runs them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{Cluster, Hub, Lab, Vault, eventually, throughout};
use serde_json::{Value, json};

use super::SHOP;
use crate::acme::items;

type Tokens = BTreeMap<String, String>;

/// Gives the first node's agent the writer's tokens, and the second's the reader's.
pub async fn set_up(lab: &Lab, mut cluster: Cluster, vault: &Vault) -> Result<Cluster> {
    let admin = Tokens::from([
        ("NOMAD_TOKEN".into(), cluster.nomad().token.clone()),
        ("CONSUL_HTTP_TOKEN".into(), cluster.consul().token.clone()),
        ("VAULT_ADDR".into(), vault.api.url()),
        ("VAULT_TOKEN".into(), vault.api.token.clone()),
    ]);
    let out = lab.dir().join("tokens");
    let setup = format!("setup --out {}", out.display());
    run(&cluster, &admin, &setup).await?.success()?;
    let [mut writer, reader] = read(&out)?;

    let made = acl_marks(&cluster).await?;
    fs::remove_file(out.join("reader.env"))?;
    fs::set_permissions(out.join("writer.env"), fs::Permissions::from_mode(0o644))?;
    run(&cluster, &admin, &setup).await?.success()?;
    ensure!(read(&out)? == [writer.clone(), reader.clone()], "a second run made other tokens");
    assert_eq!(acl_marks(&cluster).await?, made);

    let refused = run(&cluster, &reader, &setup).await?;
    ensure!(refused.stderr.contains("must be a management token"), "{refused:?}");
    writer.insert("VAULT_ADDR".into(), vault.api.url());
    let mut weak = writer.clone();
    let rules = r#"path "sys/capabilities-self" { capabilities = ["update"] }"#;
    weak.insert("VAULT_TOKEN".into(), vault.token(rules).await?);
    let report = run(&cluster, &weak, "doctor").await?;
    ensure!(report.code == Some(1) && report.stdout.contains("on secret/data/"), "{report:?}");
    doctor_names_what_is_missing(&cluster, &writer, &reader).await?;
    run(&cluster, &admin, &setup).await?.success()?;
    for (tokens, doctor) in [(&writer, "doctor"), (&reader, "doctor --role reader")] {
        let report = run(&cluster, tokens, doctor).await?.success()?;
        ensure!(!report.contains("warning"), "{report}");
    }

    for (mut node, tokens) in std::mem::take(&mut cluster.nodes).into_iter().zip([writer, reader]) {
        node.agent.use_consul_token(&tokens["CONSUL_HTTP_TOKEN"])?;
        let vault = tokens.get("VAULT_TOKEN").cloned().unwrap_or_default();
        let nomad = tokens["NOMAD_TOKEN"].clone();
        node.agent = node.agent.with_env("NOMAD_TOKEN", nomad).with_env("VAULT_TOKEN", vault);
        cluster.nodes.push(node);
    }
    Ok(cluster)
}

/// Enrols the cluster on the way.
pub async fn the_writer_extends_an_older_readers_policy(
    hub: &Hub,
    cluster: &Cluster,
) -> Result<()> {
    let read = async || cluster.consul().get("/acl/policy/name/nomadpaas-aws-reader").await;
    let mut policy = read().await?;
    let rules = policy["Rules"].as_str().unwrap_or_default();
    policy["Rules"] = json!(rules.replace("nomadpaas/aws/nodes/", "the-operators/"));
    let id = policy["ID"].as_str().context("a policy has an ID")?;
    cluster.consul().put(&format!("/acl/policy/{id}"), &policy).await?;

    hub.enrol(cluster).await?;
    eventually("the policy has the new rule and the operator's", async || {
        let rules = read().await?["Rules"].to_string();
        ensure!(rules.contains("aws/nodes/") && rules.contains("the-operators/"), "{rules}");
        Ok(())
    })
    .await
}

pub async fn a_reader_that_sees_few_namespaces_keeps_its_routes(
    hub: &Hub,
    cluster: &Cluster,
) -> Result<()> {
    const POLICY: &str = "/acl/policy/nomadpaas-aws-reader";

    let (whole, reader) = (cluster.nomad().get(POLICY).await?, &cluster.nodes[1]);
    let mut narrow = whole.clone();
    let rules = whole["Rules"].as_str().unwrap_or_default();
    narrow["Rules"] = json!(rules.replace(r#"namespace "*""#, r#"namespace "default""#));
    cluster.nomad().post(POLICY, &narrow).await?;
    reader.agent.restart().await?;
    hub.await_state("aws", "degraded").await?;
    let is_served = async || SHOP.is_served(reader).await;
    throughout(Duration::from_secs(3), "the route stays", is_served).await?;
    cluster.nomad().post(POLICY, &whole).await?;
    hub.await_state("aws", "online").await.map(drop)
}

async fn doctor_names_what_is_missing(
    cluster: &Cluster,
    writer: &Tokens,
    reader: &Tokens,
) -> Result<()> {
    let names = async |tokens: &Tokens, command: &str, remedies: &[&str]| {
        let report = run(cluster, tokens, command).await?;
        ensure!(report.code == Some(1), "{report:?}");
        let is_named = |remedy: &&str| report.stdout.contains(remedy);
        ensure!(remedies.iter().all(is_named), "{remedies:?} are not all in\n{}", report.stdout);
        Ok(report.stdout.matches("MISSING").count())
    };
    names(reader, "doctor", &["a management token", "acl = \"write\"", "intentions", "session_"])
        .await?;

    let mut unknown = writer.clone();
    unknown.insert("CONSUL_HTTP_TOKEN".into(), uuid::Uuid::nil().to_string());
    assert_eq!(names(&unknown, "doctor", &["a token that the server knows"]).await?, 1);

    let narrow = r#"node { policy = "read" } agent { policy = "read" } namespace "tenant-*" { policy = "read" }"#;
    let mut policy = cluster.nomad().get("/acl/policy/nomadpaas-aws-reader").await?;
    policy["Rules"] = json!(narrow);
    cluster.nomad().post("/acl/policy/nomadpaas-aws-reader", &policy).await?;
    let mut policy = cluster.consul().get("/acl/policy/name/nomadpaas-aws-reader").await?;
    let rules = policy["Rules"].as_str().unwrap_or_default();
    policy["Rules"] = json!(rules.replace("node_prefix", "agent_prefix"));
    let id = policy["ID"].as_str().context("a policy has an ID")?;
    cluster.consul().put(&format!("/acl/policy/{id}"), &policy).await?;
    let remedies = ["namespace \"*\"", "node_prefix \"\""];
    assert_eq!(names(reader, "doctor --role reader", &remedies).await?, 2);
    Ok(())
}

/// It asks the servers themselves, which cache no policy.
async fn run(cluster: &Cluster, tokens: &Tokens, command: &str) -> Result<Finished> {
    let mut agent = cluster.node().command("nomadpaas-agent")?;
    agent.args(command.split(' ')).args(["--cluster", "aws"]).envs(tokens);
    agent.env("NOMAD_ADDR", cluster.nomad().url()).env("CONSUL_HTTP_ADDR", cluster.consul().url());
    Finished::run(&mut agent).await
}

fn read(out: &Path) -> Result<[Tokens; 2]> {
    let read = |name: &str| {
        let path = out.join(name);
        ensure!(fs::metadata(&path)?.permissions().mode() & 0o777 == 0o600, "{name} is open");
        let text = fs::read_to_string(path)?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    };
    Ok([read("writer.env")?, read("reader.env")?])
}

async fn acl_marks(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut marks = Vec::new();
    for api in [cluster.nomad(), cluster.consul()] {
        for list in ["/acl/policies", "/acl/tokens"] {
            let mut indexes: Vec<_> =
                items(&api.get(list).await?).map(|it| it["ModifyIndex"].as_u64()).collect();
            indexes.sort_unstable();
            marks.push(json!(indexes));
        }
    }
    Ok(marks)
}

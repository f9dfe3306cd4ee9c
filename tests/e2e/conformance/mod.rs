//! The API against its own OpenAPI document, by schemathesis.

use std::{env, fs};

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::{Finished, find};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, Lab, WEB_IMAGES};
use serde_json::json;
use tokio::process::Command;

use crate::acme::{self, App};

const SETTINGS: &str = include_str!("schemathesis.toml");

/// Fixed values for some parameters. A made-up name would only get a 404, a followed log never
/// ends, and any replicas asked for really start.
const NAMES: &str = r#"
[parameters]
"path.tenant" = "acme"
"path.app" = "shop"
"path.cluster" = "aws"
"path.path" = "db"
"path.class" = "postgresql"
"path.revision" = 1
"query.cluster" = "aws"
"query.follow" = false
"body.replicas" = 1
"#;

#[test]
fn made_up_names_get_no_server_error_and_no_answer_outside_the_schema() {
    lab::run(async |lab| {
        let operations = "--phases=fuzzing --include-method=GET --include-method=DELETE";
        fuzz(lab, &lab.hub().await?, "", operations).await
    });
}

#[test]
fn reads_and_deletions_get_no_server_error_and_no_answer_outside_the_schema() {
    lab::run(async |lab| {
        let (hub, _aws) = populate(lab).await?;
        fuzz(lab, &hub, NAMES, "--include-method=GET").await?;
        // These cut the agent off.
        fuzz(lab, &hub, NAMES, "--include-method=DELETE --include-path-regex=/authority").await
    });
}

#[test]
fn changes_get_no_server_error_and_no_answer_outside_the_schema() {
    lab::run(async |lab| {
        let (hub, _aws) = populate(lab).await?;
        let rest = "--exclude-method=GET --exclude-method=DELETE --exclude-path-regex=/authority";
        fuzz(lab, &hub, NAMES, rest).await
    });
}

async fn populate(lab: &Lab) -> Result<(Hub, Cluster)> {
    let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
    acme::create(&hub).await?;
    hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "x"}})).await?;
    App::new("shop", &["aws"]).deploy(&hub).await?;
    Ok((hub, aws))
}

async fn fuzz(lab: &Lab, hub: &Hub, names: &str, options: &str) -> Result<()> {
    fs::write(lab.dir().join("schemathesis.toml"), [SETTINGS, names].concat())?;
    // The document's example is deployed for real, so it must name an image that the lab has.
    let document = hub.api.get("/openapi.json").await?.to_string();
    fs::write(lab.dir().join("openapi.json"), document.replace("example/web:1", WEB_IMAGES[0]))?;
    let examples = env::var("NOMADPAAS_API_EXAMPLES").unwrap_or_else(|_| "8".into());
    let mut command = Command::new(find("schemathesis")?);
    command
        .env_clear()
        .current_dir(lab.dir())
        .args(["--no-color", "run", "openapi.json", &format!("--url=http://{}", hub.api.address)])
        .args(["--header", &format!("X-API-Key: {}", hub.api.token), "--max-examples", &examples])
        .args(options.split(' '));
    let Finished { code, stdout, stderr, .. } = Finished::run(&mut command).await?;
    ensure!(code == Some(0) && stdout.contains(" generated"), "{options}:\n{stdout}{stderr}");
    println!("{options}: {}", stdout.rsplit("SUMMARY").next().unwrap_or_default());
    hub.ensure_running()
}

//! The dashboard in Chromium, and the catalog in Backstage's validators. The scripts in
//! `hub/ui/tests` hold the assertions; these tests give them a lab.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Lab, programs};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

#[test]
fn an_app_goes_from_the_editor_to_its_rollback_and_a_cut_off_cluster_turns_offline() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        let repository = lab.dir().join("state/repository");
        let allowed = format!("gitops.allowedUrls = ['file://{}']", repository.display());
        hub.write("hub.toml", &allowed)?;
        hub.stop().await?;
        hub.start().await?;
        for cluster in [&aws, &gcp] {
            hub.await_state(cluster.name.as_str(), "online").await?;
        }
        let mut script = script(lab, "journey")?;
        script.env("GIT", programs::find("git")?).env("REPOSITORY", repository);
        script.env("NOMADPAAS_ADDR", hub.api.url()).env("NOMADPAAS_TOKEN", &hub.api.token);
        play(script, Some(&gcp)).await
    });
}

#[test]
fn people_sign_in_by_oidc_or_key_and_see_what_their_roles_allow() {
    lab::run(async |lab| {
        let mut script = script(lab, "sign-in")?;
        script.env("HUB", programs::find("nomadpaas-hub")?);
        play(script, None).await
    });
}

#[test]
fn backstage_accepts_every_entity_of_the_catalog_and_finds_all_that_they_refer_to() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        let mut script = script(lab, "backstage")?;
        script.env("CLI", programs::find("nomadpaas")?);
        script.env("NOMADPAAS_ADDR", hub.api.url()).env("NOMADPAAS_TOKEN", &hub.api.token);
        play(script, None).await
    });
}

fn script(lab: &Lab, name: &str) -> Result<Command> {
    let ui = Path::new(env!("CARGO_MANIFEST_DIR")).join("../hub/ui");
    ensure!(ui.join("dist/site").exists(), "the dashboard is missing: `make dashboard` builds it");
    let mut command = Command::new(programs::find("node")?);
    command
        .args(["node_modules/.bin/jiti", &format!("tests/{name}.ts")])
        .current_dir(ui)
        .env("CHROMIUM", programs::find("chromium")?)
        .env("LAB_LOGS", lab.logs())
        .envs(["HOME", "TMPDIR"].map(|name| (name, lab.dir().join("state"))));
    Ok(command)
}

/// Runs a script to its end. It asks for a fault with a line of output, and waits for one of input.
async fn play(mut script: Command, victim: Option<&Cluster>) -> Result<()> {
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut answers = child.stdin.take().context("a pipe")?;
    let mut requests = BufReader::new(child.stdout.take().context("a pipe")?).lines();
    while let Some(request) = requests.next_line().await? {
        match victim {
            Some(cluster) if request == format!("cut off {}", cluster.name) => {
                cluster.cut_off().await?;
            }
            _ => bail!("the script asked to {request}"),
        }
        answers.write_all(b"done\n").await?;
    }
    ensure!(child.wait().await?.success(), "the script failed, as printed above");
    Ok(())
}

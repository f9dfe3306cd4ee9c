//! What the demo starts, deploys and prints.

use std::convert::Infallible;

use anyhow::Result;
use nomadpaas_lab::{Cluster, ClusterSpec, Hub, Lab, eventually};

use crate::control;
use crate::shell::Shell;

const HOST: &str = "hello.acme.example";

struct Example {
    file: &'static str,
    document: &'static str,
    agent_config: &'static str,
}

const CONTAINER: Example = Example {
    file: "hello.yaml",
    document: include_str!("../../examples/hello.yaml"),
    agent_config: "",
};

const PLAIN_PROCESS: Example = Example {
    file: "hello-raw-exec.yaml",
    document: include_str!("../../examples/hello-raw-exec.yaml"),
    agent_config: r#"allowedDrivers = ["raw_exec"]"#,
};

/// Returns only if something fails.
pub async fn run(lab: &Lab) -> Result<Infallible> {
    let example = if lab.has_containers() { CONTAINER } else { PLAIN_PROCESS };

    println!("Starting a hub and the clusters aws and gcp...");
    let specs =
        ["aws", "gcp"].map(|name| ClusterSpec::new(name).agent_config(example.agent_config));
    let (hub, clusters) = lab.fleet(specs).await?;

    println!("Deploying examples/{} for the tenant acme...", example.file);
    hub.cli(["tenant", "create", "acme", "--domain", "acme.example"]).await?.success()?;
    hub.write(example.file, example.document)?;
    hub.cli(["deploy", "-f", example.file, "--tenant", "acme", "--wait"]).await?.success()?;
    for cluster in &clusters {
        let probe = async || cluster.node().get(HOST, "/").await?.success();
        eventually(&format!("{} serves the app", cluster.name), probe).await?;
    }

    let shell = Shell::create(lab, example.document)?;
    print_guide(lab, &hub, &clusters, &shell)?;
    control::serve(&shell.socket(), &hub, &clusters).await
}

fn print_guide(lab: &Lab, hub: &Hub, clusters: &[Cluster], shell: &Shell) -> Result<()> {
    let api = format!("http://{}", lab.publish(hub.api.address)?);
    let mut variables = vec![
        ("NOMADPAAS_ADDR".to_owned(), api.clone()),
        ("NOMADPAAS_TOKEN".into(), hub.api.token.clone()),
        ("NOMADPAAS_TENANT".into(), "acme".into()),
        ("NOMAD_NAMESPACE".into(), "tenant-acme".into()),
        ("CHECKPOINT_DISABLE".into(), "1".into()),
    ];

    println!("\nThe app, through each cluster's Traefik:");
    for cluster in clusters {
        let edge = format!("http://{}/", lab.publish(cluster.node().web())?);
        println!("  curl -H 'Host: {HOST}' {edge}    # {}", cluster.name);
        variables.push((cluster.name.to_uppercase(), edge));
    }

    println!("\nThe dashboard, and each cluster's Nomad:");
    println!("  hub: {api}/ with the key {}", hub.api.token);
    for (index, cluster) in clusters.iter().enumerate() {
        let nomad = cluster.nomad();
        let address = format!("http://{}", lab.publish(nomad.address)?);
        println!("  {}: {address} with the token {}", cluster.name, nomad.token);
        // The shell's `nomad` command talks to the first cluster.
        if index == 0 {
            variables.push(("NOMAD_ADDR".into(), address));
            variables.push(("NOMAD_TOKEN".into(), nomad.token.clone()));
        }
    }

    println!(
        "\nTo follow docs/tutorials/first-app.md, run this in a second terminal, as the same user:"
    );
    println!("  {}", shell.write_script(&variables)?);

    println!("\nLogs are in {}.", lab.logs().display());
    println!("Press Ctrl-C to stop everything.");
    Ok(())
}

//! What the demo starts, deploys and prints.

use std::convert::Infallible;
use std::future::pending;

use anyhow::Result;
use nomadpaas_lab::{Cluster, ClusterSpec, Hub, Lab, eventually, programs};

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

    print_guide(lab, &hub, &clusters, &example)?;
    pending().await
}

fn print_guide(lab: &Lab, hub: &Hub, clusters: &[Cluster], example: &Example) -> Result<()> {
    println!("\nThe app, through each cluster's Traefik:");
    for cluster in clusters {
        let edge = lab.publish(cluster.node().web())?;
        println!("  curl -H 'Host: {HOST}' http://{edge}/    # {}", cluster.name);
    }

    let api = lab.publish(hub.api.address)?;
    let cli = programs::find("nomadpaas")?;
    println!("\nThe hub (sign in to its dashboard at http://{api}/ with the token):");
    println!("  export NOMADPAAS_ADDR=http://{api}");
    println!("  export NOMADPAAS_TOKEN={}", hub.api.token);
    println!("  {} status hello --tenant acme", cli.display());
    println!("  {} deploy -f examples/{} --tenant acme --wait", cli.display(), example.file);

    println!("\nEach cluster's Nomad:");
    for cluster in clusters {
        let nomad = cluster.nomad();
        let address = lab.publish(nomad.address)?;
        println!("  {}: http://{address} with the token {}", cluster.name, nomad.token);
    }

    println!("\nLogs are in {}.", lab.logs().display());
    println!("Press Ctrl-C to stop everything.");
    Ok(())
}

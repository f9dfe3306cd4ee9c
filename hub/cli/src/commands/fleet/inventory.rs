//! What a cluster's Nomad holds.

use anyhow::Result;
use nomadpaas_shared::api::inventory::{AllocationView, JobView, NodeView};
use nomadpaas_shared::names::ClusterName;
use serde::de::DeserializeOwned;

use super::cluster::ClusterArg;
use crate::commands::Cli;
use crate::terminal::{Tone, cells, human, text};

pub async fn nodes(cli: &Cli, cluster: &ClusterName) -> Result<()> {
    let nodes = cli.hub.get(format!("clusters/{cluster}/nodes")).list().await?;
    let header = ["NODE", "STATUS", "ADDRESS", "POOL", "CLASS", "NOMAD", "RESOURCES"];
    cli.out.list(&nodes, "the cluster has no Nomad nodes", header, |it: &NodeView| {
        let bar = it.draining.then_some("draining").or((!it.eligible).then_some("ineligible"));
        let bar = human::or_empty(bar.map(|bar| text![",", Tone::Warning.on(bar)]));
        let status = human::nomad_status(&it.status).and(bar);
        let resources = format!("{} MHz, {} MiB", it.resources.cpu_mhz, it.resources.memory_mb);
        cells![&it.name, status, &it.address, &it.node_pool, &it.node_class, &it.version, resources]
    })
}

#[derive(clap::Args)]
pub struct NamespaceFilter {
    #[command(flatten)]
    cluster: ClusterArg,
    /// Show only this Nomad namespace, such as tenant-acme
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl NamespaceFilter {
    pub async fn jobs(self, cli: &Cli) -> Result<()> {
        let header = ["NAMESPACE", "JOB", "TYPE", "STATUS", "RUNNING", "MANAGED", "SUBMITTED"];
        cli.out.list(&self.list(cli, "jobs").await?, "no job was found", header, |it: &JobView| {
            let (status, age) = (human::nomad_status(&it.status), human::age(it.submitted_at));
            cells![
                &it.namespace,
                &it.id,
                &it.r#type,
                status,
                it.running,
                human::yes_no(it.managed),
                age
            ]
        })
    }

    pub async fn allocations(self, cli: &Cli) -> Result<()> {
        let allocations = self.list(cli, "allocations").await?;
        let header = ["ID", "NAMESPACE", "JOB", "NODE", "DESIRED", "STATUS", "CREATED"];
        cli.out.list(&allocations, "no allocation was found", header, |it: &AllocationView| {
            let (status, age) = (human::nomad_status(&it.status), human::age(it.created_at));
            cells![
                human::short_id(&it.id),
                &it.namespace,
                &it.job,
                &it.node,
                &it.desired,
                status,
                age
            ]
        })
    }

    async fn list<T: DeserializeOwned>(&self, cli: &Cli, kind: &str) -> Result<Vec<T>> {
        let call = cli.hub.get(format!("clusters/{}/{kind}", self.cluster.name));
        call.query("namespace", &self.namespace).list().await
    }
}

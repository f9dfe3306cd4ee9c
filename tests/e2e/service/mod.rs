//! The hub and the agent as services: their reloads, their TLS, and what they tell systemd.

mod reload;
mod tls;
mod watchdog;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Cluster, Hub, Supervisor, eventually};

/// Has each agent report to its supervisor, from its next start.
fn supervise(cluster: &mut Cluster, supervisors: &[Supervisor]) {
    let nodes = std::mem::take(&mut cluster.nodes).into_iter().zip(supervisors);
    let nodes = nodes.map(|(node, supervisor)| {
        supervisor.env().into_iter().fold(node, |node, (name, it)| node.with_agent_env(name, it))
    });
    cluster.nodes = nodes.collect();
}

async fn supervise_hub(hub: Hub, supervisor: &Supervisor) -> Result<Hub> {
    hub.stop().await?;
    let hub = supervisor.env().into_iter().fold(hub, |hub, (name, it)| hub.with_env(name, it));
    hub.start().await?;
    supervisor.expect(&["READY=1", "STATUS=serving the API"]).await.map(|()| hub)
}

/// Waits until the agent of `aws` reports a problem with `words` in it.
async fn await_problem(hub: &Hub, words: &str) -> Result<()> {
    eventually(&format!("the agent reports {words:?}"), async || {
        let problems = hub.fleet_member("aws").await?["agents"][0]["problems"].to_string();
        ensure!(problems.contains(words), "{problems}");
        Ok(())
    })
    .await
}

//! A deletion is finished whichever step the agent dies after.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, eventually};

use super::relay::{Relay, Server};
use super::{fetch_token, remains};
use crate::acme::{self, NAMESPACE};

#[test]
fn a_tenant_is_removed_whole_though_the_agent_is_killed_after_every_step() {
    lab::run(async |lab| {
        let (hub, mut aws) = tokio::try_join!(lab.hub(), lab.cluster(ClusterSpec::new("aws")))?;
        let relay = Arc::new(Relay::default());
        let consul = relay.serve(lab, Server::Consul, aws.consul()).await?;
        let nomad = relay.serve(lab, Server::Nomad, aws.nomad()).await?;
        let mut node = aws.nodes.remove(0);
        node.agent = node.agent.with_env("NOMAD_ADDR", nomad).with_env("CONSUL_HTTP_ADDR", consul);
        aws.nodes.push(node);
        hub.enrol(&aws).await?;
        acme::create(&hub).await?;
        let token = eventually("it has a token", async || fetch_token(&hub, &[]).await).await?;
        enterprise_gives_it_a_namespace(&relay, &aws).await?;

        remains::scatter(&aws, &token).await?;
        someone_elses_running_job_holds_the_deletion_up(&hub, &aws).await?;

        *relay.withheld.lock().await = Some(BTreeSet::new());
        let agent = &aws.node().agent;
        loop {
            agent.kill().await?;
            agent.start()?;
            tokio::select! {
                () = relay.on_withholding.notified() => {}
                gone = acme::await_gone(&hub, "/tenants/acme") => break gone?,
            }
        }
        let steps = relay.withheld.lock().await.take().unwrap_or_default();
        for step in [
            "/job/legacy",
            "/var/notes",
            "/volume/host/",
            "/namespace/tenant-acme",
            "/acl/token/",
            "/acl/role/",
            "/acl/policy/",
            "/catalog/deregister",
            "/config/service-router/",
            "/config/service-defaults/",
            "/kv/nomadpaas-tenants/",
        ] {
            ensure!(steps.iter().any(|it| it.contains(step)), "no crash at {step}: {steps:?}");
        }
        assert!(relay.namespaces.lock().await.is_empty());
        remains::await_none(&aws).await
    });
}

async fn enterprise_gives_it_a_namespace(relay: &Relay, cluster: &Cluster) -> Result<()> {
    let namespace = relay.namespaces.lock().await.get(NAMESPACE).cloned().context("it has none")?;
    ensure!(namespace["Meta"]["nomadpaas_tenant"].is_string(), "{namespace}");
    let policy = cluster.consul().get(&format!("/acl/policy/name/{NAMESPACE}")).await?;
    let rules = policy["Rules"].as_str().unwrap_or_default();
    ensure!(rules.contains("namespace \"tenant-acme\" {"), "{rules}");
    Ok(())
}

async fn someone_elses_running_job_holds_the_deletion_up(hub: &Hub, aws: &Cluster) -> Result<()> {
    aws.nomad().post("/jobs", &remains::foreign_job(false)).await?;
    hub.api.delete("/tenants/acme?force=true").await?;
    eventually("the hub names the job", async || {
        let tenant = hub.api.get("/tenants/acme").await?;
        ensure!(tenant["message"].to_string().contains("the job legacy"), "{tenant}");
        Ok(())
    })
    .await?;
    aws.nomad().get(&format!("/var/notes/today?namespace={NAMESPACE}")).await?;
    aws.nomad().delete(&format!("/job/legacy?namespace={NAMESPACE}")).await.map(drop)
}

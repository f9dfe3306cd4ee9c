//! A tenant's life in a cluster, from the agents' own tokens to the last trace of it.

mod crashes;
mod drift;
mod no_acls;
mod relay;
mod remains;
mod rights;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    self as lab, Api, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, Reply, Vault, eventually,
};
use reqwest::Method;
use serde_json::json;

use crate::acme::{self, App, NAMESPACE, items};
use crate::events;

const SHOP: App = App::new("shop", &["aws"]);

const KEY: &str = "/kv/nomadpaas-tenants/acme/default/greeting";

#[test]
fn agents_on_the_tokens_from_setup_provision_repair_and_remove_a_tenant() {
    lab::run(async |lab| {
        let (hub, vault) = tokio::try_join!(lab.hub(), lab.vault())?;
        let aws = lab.cluster(ClusterSpec::new("aws").nodes(2).vault(&vault)).await?;
        let aws = rights::set_up(lab, aws, &vault).await?;
        rights::the_writer_extends_an_older_readers_policy(&hub, &aws).await?;
        acme::create(&hub).await?;
        SHOP.deploy(&hub).await?;
        for node in &aws.nodes {
            SHOP.await_served(node).await?;
        }
        rights::a_reader_that_sees_few_namespaces_keeps_its_routes(&hub, &aws).await?;

        the_namespace_admits_only_what_the_agent_allows(&aws).await?;
        let token = an_owner_fetches_and_rotates_the_token(&hub, &aws).await?;
        drift::is_repaired_and_recorded(&hub, &aws).await?;
        drift::is_left_while_the_cluster_is_on_hold(&aws).await?;
        workloads_log_in_after_nomad_changes_its_key(&hub, &aws).await?;
        a_task_gets_its_secret(&hub, &vault).await?;
        hub.await_state("aws", "online").await?;

        remains::scatter(&aws, &token).await?;
        a_node_that_was_away_learns_of_the_deletion_without_the_hub(&hub, &aws).await?;
        remains::none_in(&vault).await?;
        the_next_owner_inherits_nothing(&hub, &aws, &token).await
    });
}

/// Consul's API as the holder of `token` sees it.
fn consul_as(cluster: &Cluster, token: &str) -> Api {
    let mut api = cluster.consul().clone();
    token.clone_into(&mut api.token);
    api
}

async fn fetch_token(hub: &Hub, more: &[&str]) -> Result<String> {
    let command = ["consul-token", "--tenant", "acme", "--cluster", "aws"];
    Ok(hub.cli(command.iter().chain(more).copied()).await?.success()?.trim().to_owned())
}

async fn the_namespace_admits_only_what_the_agent_allows(cluster: &Cluster) -> Result<()> {
    for (driver, mode, refused) in [("raw_exec", "bridge", "raw_exec"), ("docker", "host", "host")]
    {
        let task = json!({"Name": "t", "Driver": driver, "Config": {}});
        let group = json!({"Name": "g", "Networks": [{"Mode": mode}], "Tasks": [task]});
        let job = json!({"Job": {"ID": "stray", "Namespace": NAMESPACE, "TaskGroups": [group]}});
        let error = cluster.nomad().post("/jobs", &job).await.err().context("it was admitted")?;
        ensure!(error.to_string().contains(&format!("{refused:?} is not allowed")), "{error}");
    }
    Ok(())
}

async fn an_owner_fetches_and_rotates_the_token(hub: &Hub, cluster: &Cluster) -> Result<String> {
    let first = fetch_token(hub, &[]).await?;
    consul_as(cluster, &first).put(KEY, &json!("hello")).await?;
    assert_eq!(fetch_token(hub, &[]).await?, first);

    let second = fetch_token(hub, &["--rotate"]).await?;
    assert_eq!(consul_as(cluster, &first).status(KEY).await?, 403);
    assert_eq!(consul_as(cluster, &second).status(KEY).await?, 200);
    assert_eq!(consul_as(cluster, &second).status("/kv/nomadpaas/aws/writer").await?, 403);
    assert_eq!(events::list(hub, "type=consul-token.read").await?.len(), 2);
    assert_eq!(events::list(hub, "type=consul-token.rotate").await?.len(), 1);

    for (query, status, reason) in [
        ("", 400, "cluster"),
        ("cluster=gcp", 404, "gcp"),
        ("cluster=aws&env=staging", 404, "never had an app"),
    ] {
        let path = format!("/tenants/acme/consul-token?{query}");
        let reply = Reply::to(hub.api.request(Method::GET, &path)).await?;
        ensure!(reply.status == status && reply.body.contains(reason), "{reply:?}");
    }

    let mut kept = hub.log()? + &cluster.node().agent.log()?;
    for entry in std::fs::read_dir(&hub.data_dir)? {
        let path = entry?.path();
        if path.is_file() {
            kept += &String::from_utf8_lossy(&std::fs::read(path)?);
        }
    }
    ensure!(!kept.contains(&first) && !kept.contains(&second), "a token was stored or logged");
    Ok(second)
}

async fn workloads_log_in_after_nomad_changes_its_key(hub: &Hub, cluster: &Cluster) -> Result<()> {
    cluster.nomad().put("/operator/keyring/rotate", &json!({})).await?;
    eventually("Consul has both keys", async || {
        let method = cluster.consul().get("/acl/auth-method/nomad-workloads").await?;
        ensure!(items(&method["Config"]["JWTValidationPubKeys"]).count() == 2, "{method}");
        Ok(())
    })
    .await?;
    SHOP.updated().submit(hub).await?;
    SHOP.updated().await_served(cluster.node()).await
}

/// Vault, too, must know the key that Nomad signs with now.
async fn a_task_gets_its_secret(hub: &Hub, vault: &Vault) -> Result<()> {
    hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "sesame"}})).await?;
    let secret = json!({"path": "db", "env": {"PASSWORD": "password"}});
    let task = json!({
        "name": "once", "type": "task", "traits": [{"type": "vault-secret", "properties": secret}],
        "properties": {"image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", "test $PASSWORD = sesame"]},
    });
    acme::deploy(hub, "check", json!([task])).await?;
    acme::await_healthy(hub, "check").await?;
    ensure!(remains::none_in(vault).await.is_err(), "the search finds nothing even now");
    Ok(())
}

async fn a_node_that_was_away_learns_of_the_deletion_without_the_hub(
    hub: &Hub,
    cluster: &Cluster,
) -> Result<()> {
    let away = &cluster.nodes[1];
    away.agent.stop().await?;
    hub.api.delete("/tenants/acme?force=true").await?;
    acme::await_gone(hub, "/tenants/acme").await?;
    remains::await_none(cluster).await?;

    hub.stop().await?;
    ensure!(std::fs::read_to_string(&away.route_file)?.contains("acme"), "it knew already");
    away.agent.start()?;
    for node in &cluster.nodes {
        eventually("the route file has nothing of the tenant", async || {
            let routes = std::fs::read_to_string(&node.route_file)?;
            ensure!(!routes.contains("acme"), "{routes}");
            Ok(())
        })
        .await?;
    }
    hub.start().await
}

async fn the_next_owner_inherits_nothing(hub: &Hub, cluster: &Cluster, old: &str) -> Result<()> {
    acme::create(hub).await?;
    let token = eventually("it has a token", async || fetch_token(hub, &[]).await).await?;
    assert_eq!(consul_as(cluster, old).status(KEY).await?, 403);
    assert_eq!(consul_as(cluster, &token).status(KEY).await?, 404);
    for list in ["jobs?", "vars?", "volumes?type=host&"] {
        let found = cluster.nomad().get(&format!("/{list}namespace={NAMESPACE}")).await?;
        ensure!(items(&found).count() == 0, "{list} has {found}");
    }
    Ok(())
}

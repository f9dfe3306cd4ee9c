//! Drift is repaired: jobs, routes and tenant resources that were changed by hand.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, WEB_IMAGES, eventually};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};
use crate::events::{self, await_event};

const DRIFT: &str = "type=app.drift&app=shop";

#[test]
fn an_edited_stopped_or_purged_job_and_a_lost_route_file_are_repaired() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (shop, nomad) = (App::new("shop", &["aws"]), aws.nomad());
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;
        let original = nomad.get(&shop.job_path("")).await?;
        let repaired = async || {
            eventually("the job is as deployed", async || {
                let job = nomad.get(&shop.job_path("")).await?;
                ensure!(job["Stop"] == false, "it is stopped");
                ensure!(job["TaskGroups"] == original["TaskGroups"], "{}", job["TaskGroups"]);
                Ok(())
            })
            .await?;
            shop.await_phase(&hub, "healthy").await?;
            shop.await_served(aws.node()).await
        };

        let mut edited = original.clone();
        edited["TaskGroups"][0]["Tasks"][0]["Config"]["image"] = json!(WEB_IMAGES[1]);
        edited["TaskGroups"][0]["Tasks"][0]["Env"]["PASSWORD"] = json!("hunter2");
        nomad.post("/jobs", &json!({"Job": edited})).await?;
        repaired().await.context("after an edit")?;
        let event = await_event(&hub, DRIFT, "web.web.Config.image").await?.to_string();
        assert!(event.contains("web.web.Env[PASSWORD]") && !event.contains("hunter2"), "{event}");

        nomad.delete(&shop.job_path("")).await?;
        repaired().await.context("after a stop")?;
        await_event(&hub, DRIFT, "had changed in Stop").await?;

        nomad.delete(&(shop.job_path("") + "&purge=true")).await?;
        repaired().await.context("after a purge")?;
        await_event(&hub, DRIFT, "had been purged").await?;
        assert_eq!(events::list(&hub, DRIFT).await?.len(), 3, "each is repaired once");

        fs::remove_file(&aws.node().route_file)?;
        eventually("the route file is back", async || Ok(fs::metadata(&aws.node().route_file)?))
            .await?;
        shop.await_served(aws.node()).await
    });
}

#[test]
fn a_tenants_namespace_policy_and_token_exist_and_are_repaired() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let provisioned =
            eventually("it is provisioned", async || Provisions::read(&aws).await).await?;
        let rules = provisioned.policy["Rules"].to_string();
        assert!(rules.contains("acme--default--"), "{rules}");
        let repaired = async || {
            eventually("the tenant is as provisioned", async || {
                let now = Provisions::read(&aws).await?;
                ensure!(now.content() == provisioned.content(), "{}", now.content());
                Ok(now)
            })
            .await
        };

        let mut widened = provisioned.policy.clone();
        widened["Rules"] = json!(r#"service_prefix "" { policy = "write" }"#);
        aws.consul().put(&provisioned.policy_path(), &widened).await?;
        aws.consul().delete(&provisioned.token_path()).await?;
        let now = repaired().await.context("after its policy was widened and its token deleted")?;

        aws.consul().delete(&now.policy_path()).await?;
        aws.nomad().delete(&format!("/namespace/{NAMESPACE}")).await?;
        repaired().await.context("after its policy and namespace were deleted").map(drop)
    });
}

/// What a cluster holds for the tenant's default environment.
struct Provisions {
    namespace: Value,
    policy: Value,
    token: Value,
}

impl Provisions {
    async fn read(cluster: &Cluster) -> Result<Self> {
        let namespace = cluster.nomad().get(&format!("/namespace/{NAMESPACE}")).await?;
        let policy = cluster.consul().get(&format!("/acl/policy/name/{NAMESPACE}")).await?;
        let tokens = cluster.consul().get("/acl/tokens").await?;
        let has_policy =
            |token: &&Value| items(&token["Policies"]).any(|p| p["ID"] == policy["ID"]);
        let [token] = items(&tokens).filter(has_policy).collect::<Vec<_>>()[..] else {
            bail!("not exactly one token has the tenant's policy: {tokens}");
        };
        Ok(Self { namespace, token: token.clone(), policy })
    }

    /// All but the IDs and indexes, which a repair may change.
    fn content(&self) -> Value {
        json!([self.namespace["Description"], self.namespace["Meta"], self.policy["Rules"]])
    }

    fn policy_path(&self) -> String {
        format!("/acl/policy/{}", self.policy["ID"].as_str().unwrap_or_default())
    }

    fn token_path(&self) -> String {
        format!("/acl/token/{}", self.token["AccessorID"].as_str().unwrap_or_default())
    }
}

//! Real OpenTofu, with its built-in `terraform_data`. A server in the test stands in for the cloud.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine};
use nomadpaas_lab::sandbox;
use nomadpaas_lab::{
    self as lab, Api, Cluster, ClusterSpec, Hub, Reply, StandIn, Vault, eventually, within,
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{await_claim, await_ready, claim, delete, ensure_unleaked, path, says};
use crate::acme::{self, items};

const CLASS: &str = r#"
apiVersion: nomadpaas/v1
kind: ResourceClass
metadata: {name: thing}
spec:
  parameters:
    motto: {type: string, default: none}
    size: {type: integer, default: 1}
  opentofu:
    credentials: test
    memory: 256Mi
    driftInterval: 30s
    files:
      main.tf: |
        variable "claim" {}
        variable "motto" { type = string }
        variable "size" {
          type = number
          validation {
            condition     = var.size < 10
            error_message = "That is too large."
          }
        }
        resource "terraform_data" "this" {
          input            = var.claim.name
          triggers_replace = var.size
          provisioner "local-exec" { command = "wget -qO- $CLOUD/create/${self.input}" }
          provisioner "local-exec" {
            when    = destroy
            command = "wget -qO- $CLOUD/destroy/${self.input}"
          }
        }
        output "token" { value = terraform_data.this.id }
        output "motto" { value = var.motto }
        output "sizes" { value = [var.size] }
"#;

/// Text that HCL, a shell, a Go template or Nomad would alter if it were interpolated.
const MOTTO: &str = "\"} ${upper(\"a\")} %{ if true }b%{ endif } $(echo c) `echo d` {{ 1 }} ${node.unique.name}\n'é";

#[test]
fn a_module_is_applied_with_its_parameters_as_data_and_destroyed_only_if_the_policy_says_so() {
    lab::run(async |lab| {
        let vault = lab.vault().await?;
        let (hub, [aws]) = lab
            .fleet([ClusterSpec::new("aws")
                .vault(&vault)
                .agent_config("allowedDrivers = ['exec']")])
            .await?;
        let cloud = Cloud::prepare(&hub, &aws).await?;
        let spec = |parameters| json!({"class": "thing", "deletionPolicy": "Delete", "parameters": parameters});

        claim(&hub, "one", spec(json!({"motto": MOTTO}))).await?;
        await_claim(&hub, "one", |it| says(it, "not among the agent's allowedDrivers")).await?;
        aws.node().agent.configure("")?;
        aws.node().agent.restart().await?;
        assert_eq!(
            await_claim(&hub, "one", |it| says(it, "credentials/test")).await?["ready"],
            false
        );
        cloud.give_credentials(&aws).await?;
        await_ready(&hub, "one").await?;
        let outputs = in_vault(&vault, "one").await?;
        assert_eq!((&outputs["motto"], &outputs["sizes"]), (&json!(MOTTO), &json!("[1]")));
        assert_eq!(cloud.calls(), ["/create/one under the lock"]);
        assert_eq!(aws.nomad().get("/jobs?namespace=tenant-acme").await?, json!([]));
        let token = outputs["token"].as_str().context("the module gives one")?;
        ensure_unleaked(lab, &hub, &aws, token).await?;
        ensure_unprinted(&aws, token).await?;

        claim(&hub, "one", spec(json!({"size": 99}))).await?;
        claim(&hub, "kept", json!({"class": "thing"})).await?;
        let failed = await_claim(&hub, "one", |it| it["phase"] == "failed").await?;
        assert!(says(&failed, "Invalid value for variable"), "{failed}");
        assert_eq!((&failed["ready"], &failed["synced"]), (&json!(true), &json!(false)));
        assert_eq!(in_vault(&vault, "one").await?, outputs);

        await_ready(&hub, "kept").await?;
        claim(&hub, "kept", json!({"class": "thing", "parameters": {"size": 2}})).await?;
        await_claim(&hub, "kept", |it| says(it, "would destroy or replace something")).await?;
        tokio::try_join!(delete(&hub, "one"), delete(&hub, "kept"))?;
        assert_eq!(
            cloud.calls()[1..],
            ["/create/kept under the lock", "/destroy/one under the lock"]
        );
        assert!(in_vault(&vault, "one").await.is_err() && in_vault(&vault, "kept").await.is_err());
        let states = states(aws.consul()).await?;
        assert!(
            matches!(&states[..], [only] if only["Key"].to_string().contains("/kept/")),
            "{states:?}"
        );
        the_tenant_cannot_read(&hub, &aws, &states[0]).await?;

        // The cluster hears only of this claim's deletion, and destroys what the first one retained.
        aws.node().agent.stop().await?;
        claim(&hub, "kept", spec(json!({}))).await?;
        hub.api.delete(&path("kept")).await?;
        aws.node().agent.start()?;
        acme::await_gone(&hub, &path("kept")).await?;
        assert_eq!(cloud.calls()[3..], ["/destroy/kept under the lock"]);
        assert_eq!(aws.consul().status("/kv/nomadpaas-state/?recurse").await?, 404);
        assert_eq!(aws.nomad().get("/jobs?namespace=nomadpaas").await?, json!([]));
        let variables = aws.nomad().get("/vars?namespace=nomadpaas").await?;
        let others =
            items(&variables).filter(|it| !it["Path"].to_string().starts_with("\"records/"));
        assert_eq!(others.count(), 1, "{variables}");
        assert!(!aws.consul().get("/acl/tokens").await?.to_string().contains("OpenTofu"));
        Ok(())
    });
}

#[test]
fn drift_is_found_on_a_timer_and_repaired_with_the_hub_down() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let cloud = Cloud::prepare(&hub, &aws).await?;
        cloud.give_credentials(&aws).await?;
        claim(&hub, "one", json!({"class": "thing"})).await?;
        await_ready(&hub, "one").await?;
        let token = async || -> Result<Value> {
            let secret = "/var/secrets/acme/default/resources/one?namespace=tenant-acme";
            Ok(aws.nomad().get(secret).await?["Items"]["token"].take())
        };
        let first = token().await?;

        hub.kill().await?;
        aws.node().agent.stop().await?;
        lose_the_resource(aws.consul()).await?;
        aws.node().agent.start()?;
        within(Duration::from_mins(3), "the secret has the new resource's token", async || {
            ensure!(token().await? != first, "the cloud has had {:?}", cloud.calls());
            Ok(())
        })
        .await?;
        assert_eq!(cloud.calls(), ["/create/one under the lock"; 2]);

        hub.start().await?;
        eventually("the hub has heard of the drift", async || {
            let events = hub.api.get("/events?type=resource.drift").await?;
            ensure!(events["items"][0]["app"] == "one", "{events}");
            Ok(())
        })
        .await
    });
}

/// Notes each call, and whether its claim's state was locked just then.
struct Cloud {
    url: String,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Cloud {
    /// Also makes the tenant, the class and the image.
    async fn prepare(hub: &Hub, cluster: &Cluster) -> Result<Self> {
        cluster.node().import(StandIn::Opentofu).await?;
        acme::create(hub).await?;
        hub.write("class.yaml", CLASS)?;
        hub.cli(["class", "put", "-f", "class.yaml"]).await?.success()?;

        let (calls, consul) = (Arc::<Mutex<Vec<_>>>::default(), cluster.consul().clone());
        let log = Arc::clone(&calls);
        let note = async move |uri: Uri| {
            let claim = format!("/{}/", uri.path().rsplit('/').next().unwrap_or_default());
            let states = states(&consul).await.unwrap_or_default();
            let is_locked = states
                .iter()
                .any(|it| it["Session"].is_string() && it["Key"].to_string().contains(&claim));
            let how = if is_locked { "under the lock" } else { "with no lock" };
            log.lock().expect("the test goes on").push(format!("{uri} {how}"));
        };
        let listener = TcpListener::bind((sandbox::TEST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, Router::new().fallback(note)).into_future());
        Ok(Self { url, calls })
    }

    async fn give_credentials(&self, cluster: &Cluster) -> Result<()> {
        let nomad = cluster.nomad();
        nomad.post("/namespace/nomadpaas", &json!({"Name": "nomadpaas"})).await?;
        let variable = json!({"Items": {"CLOUD": self.url}});
        nomad.put("/var/credentials/test?namespace=nomadpaas", &variable).await.map(drop)
    }

    fn calls(&self) -> Vec<String> {
        self.calls.lock().expect("the server does not panic").clone()
    }
}

async fn states(consul: &Api) -> Result<Vec<Value>> {
    Ok(items(&consul.get("/kv/nomadpaas-state/?recurse").await?).cloned().collect())
}

/// The only resource that there is lives in the state, so that is where it can go missing.
async fn lose_the_resource(consul: &Api) -> Result<()> {
    let states = states(consul).await?;
    let pair = states
        .iter()
        .find(|it| it["Key"].to_string().ends_with("/state\""))
        .context("it has one")?;
    let [key, stored] = ["Key", "Value"].map(|it| pair[it].as_str().unwrap_or_default());
    let mut state: Value = serde_json::from_slice(&BASE64_STANDARD.decode(stored)?)?;
    state["resources"] = json!([]);
    consul.put(&format!("/kv/{key}"), &state).await.map(drop)
}

async fn the_tenant_cannot_read(hub: &Hub, cluster: &Cluster, state: &Value) -> Result<()> {
    let token = hub.api.get("/tenants/acme/consul-token?cluster=aws").await?;
    let mut consul = cluster.consul().clone();
    token["secretId"].as_str().context("it has a token")?.clone_into(&mut consul.token);
    let status =
        consul.status(&format!("/kv/{}", state["Key"].as_str().unwrap_or_default())).await?;
    ensure!(status == 403, "Consul answered {status}");
    Ok(())
}

async fn in_vault(vault: &Vault, claim: &str) -> Result<Value> {
    let path = format!("/secret/data/tenant-acme--default/resources/{claim}");
    Ok(vault.api.get(&path).await?["data"]["data"].take())
}

async fn ensure_unprinted(cluster: &Cluster, value: &str) -> Result<()> {
    let all = cluster.nomad().get("/allocations?namespace=nomadpaas").await?;
    let applied = items(&all).min_by_key(|it| it["CreateIndex"].as_u64());
    let id = applied.and_then(|it| it["ID"].as_str()).context("OpenTofu has run")?;
    for stream in ["stdout", "stderr"] {
        let path = format!("/client/fs/cat/{id}?path=alloc/logs/thing.{stream}.0");
        let log = Reply::to(cluster.nomad().request(Method::GET, &path)).await?.success()?.body;
        ensure!(!log.contains(value), "OpenTofu's {stream} holds an output");
    }
    Ok(())
}

//! The tenant that the tests deploy for, and its apps.

use anyhow::{Result, ensure};
use nomadpaas_lab::{Cluster, Hub, Node, Reply, WEB_IMAGES, eventually};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "tenant-acme";

/// Creates the tenant, with no rate limit for the tests' polling to run into.
pub async fn create(hub: &Hub) -> Result<()> {
    let tenant = json!({"name": "acme", "domain": "acme.example", "rateLimit": {"average": 0}});
    hub.api.post("/tenants", &tenant).await.map(drop)
}

/// Waits until the tenant is provisioned. Before that, a cluster answers no request about its apps.
pub async fn await_provisioned(hub: &Hub) -> Result<()> {
    eventually("the tenant is provisioned", async || {
        let tenant = hub.api.get("/tenants/acme").await?;
        ensure!(tenant["phase"] == "healthy", "{tenant}");
        Ok(())
    })
    .await
}

/// Posts any text as an app of any tenant.
pub async fn submit(hub: &Hub, tenant: &str, yaml: String) -> Result<Reply> {
    let request = hub.api.request(Method::POST, &format!("/tenants/{tenant}/apps"));
    Reply::to(request.header(CONTENT_TYPE, "application/yaml").body(yaml)).await
}

pub fn application(name: &str, components: &Value) -> Value {
    json!({
        "apiVersion": "core.oam.dev/v1beta1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": {"components": components},
    })
}

/// Posts an app made of `components`.
pub async fn deploy(hub: &Hub, name: &str, components: Value) -> Result<()> {
    let accepted = hub.api.post("/tenants/acme/apps", &application(name, &components)).await?;
    ensure!(accepted["warnings"] == json!([]), "{accepted}");
    Ok(())
}

/// Waits until the app's status meets `condition`, and returns it.
pub async fn await_app(hub: &Hub, name: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(&format!("{name} is as expected"), async || {
        let app = hub.api.get(&format!("/tenants/acme/apps/{name}")).await?;
        ensure!(condition(&app), "{app}");
        Ok(app)
    })
    .await
}

pub async fn await_healthy(hub: &Hub, name: &str) -> Result<Value> {
    await_app(hub, name, |app| app["phase"] == "healthy").await
}

/// Waits until the hub answers 404 for `path`.
pub async fn await_gone(hub: &Hub, path: &str) -> Result<()> {
    eventually(&format!("{path} is gone"), async || {
        let reply = Reply::to(hub.api.request(Method::GET, path)).await?;
        ensure!(reply.status == 404, "{reply:?}");
        Ok(())
    })
    .await
}

/// The items of a JSON array; none for anything else.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// One version of an app with one component, `web`, which answers with that version.
#[derive(Clone, Copy)]
pub struct App {
    pub name: &'static str,
    clusters: &'static [&'static str],
    version: u32,
}

impl App {
    pub const fn new(name: &'static str, clusters: &'static [&'static str]) -> Self {
        Self { name, clusters, version: 1 }
    }

    pub const fn updated(self) -> Self {
        Self { version: self.version + 1, ..self }
    }

    pub fn host(self) -> String {
        format!("{}.acme.example", self.name)
    }

    pub fn body(self) -> String {
        format!("{} version {}", self.name, self.version)
    }

    /// Its path in the hub's API.
    pub fn path(self) -> String {
        format!("/tenants/acme/apps/{}", self.name)
    }

    /// The path of its job, or of something under its job, in Nomad's API.
    pub fn job_path(self, under: &str) -> String {
        format!("/job/{}--web{under}?namespace={NAMESPACE}", self.name)
    }

    pub fn yaml(self) -> String {
        let (name, clusters, image) = (self.name, self.clusters.join(", "), WEB_IMAGES[0]);
        let (body, host) = (self.body(), self.host());
        format!(
            "\
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {{name: {name}}}
spec:
  components:
    - name: web
      type: webservice
      targetClusters: [{clusters}]
      properties:
        image: {image}
        ports: [{{name: http, port: 8080}}]
        env: [{{name: BODY, value: {body}}}]
        cpu: 50m
        memory: 32Mi
        readinessProbe: {{httpGet: {{path: /healthz, port: 8080}}, periodSeconds: 1}}
      traits:
        - {{type: scaler, properties: {{replicas: 1}}}}
        - {{type: ingress, properties: {{host: {host}}}}}
"
        )
    }

    /// It answers with the key `body` of the secret that has its name.
    pub fn yaml_with_secret(self) -> String {
        let secret = format!("{{path: {}, env: {{BODY: body}}}}", self.name);
        let yaml = self.yaml().replace(&format!("[{{name: BODY, value: {}}}]", self.body()), "[]");
        format!("{yaml}        - {{type: vault-secret, properties: {secret}}}\n")
    }

    /// Posts the app, and returns the hub's answer.
    pub async fn submit(self, hub: &Hub) -> Result<Value> {
        let reply = submit(hub, "acme", self.yaml()).await?;
        ensure!(reply.status == 202, "{reply:?}");
        reply.json()
    }

    /// Posts the app and waits until it is healthy.
    pub async fn deploy(self, hub: &Hub) -> Result<Value> {
        self.submit(hub).await?;
        self.await_phase(hub, "healthy").await
    }

    pub async fn await_phase(self, hub: &Hub, phase: &str) -> Result<Value> {
        await_app(hub, self.name, |app| app["phase"] == phase).await
    }

    pub async fn is_served(self, node: &Node) -> Result<()> {
        node.serves(&self.host(), &self.body()).await
    }

    pub async fn await_served(self, node: &Node) -> Result<()> {
        let what = format!("{} serves {}", node.name(), self.body());
        eventually(&what, async || self.is_served(node).await).await
    }

    /// Waits until a cluster neither runs nor routes the app.
    pub async fn await_removed(self, cluster: &Cluster) -> Result<()> {
        eventually(&format!("{} has left {}", self.name, cluster.name), async || {
            let status = cluster.nomad().status(&self.job_path("")).await?;
            ensure!(status == 404, "Nomad answers {status} for its job");
            for node in &cluster.nodes {
                let reply = node.get(&self.host(), "/").await?;
                ensure!(reply.status == 404, "{reply:?}");
            }
            Ok(())
        })
        .await
    }

    /// A snapshot that differs once the app's job is registered again or a container is replaced.
    /// Tests compare two to show that nothing restarted.
    pub async fn footprint(self, cluster: &Cluster) -> Result<Value> {
        let job = cluster.nomad().get(&self.job_path("")).await?;
        let allocations = cluster.nomad().get(&self.job_path("/allocations")).await?;
        let mut wanted: Vec<_> = items(&allocations)
            .filter(|allocation| allocation["DesiredStatus"] == "run")
            .map(|allocation| allocation["ID"].as_str())
            .collect();
        wanted.sort_unstable();
        Ok(json!({"index": job["JobModifyIndex"], "stopped": job["Stop"], "allocations": wanted}))
    }
}

//! Puts a job and its record into the form that release 0.1.0 gave them.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{Reply, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{SHOP, running};
use crate::acme::{NAMESPACE, items};
use crate::secrets::scene::Scene;

const FROM_NOMAD: &str =
    r#"BODY={{ with nomadVar "secrets/acme/default/shop" }}{{ .body.Value | toJSON }}{{ end }}"#;

const FROM_VAULT: &str = concat!(
    r#"BODY={{ with nomadVar "pins/acme/default/shop" }}"#,
    r#"{{ with secret (print "secret/data/tenant-acme--default/shop?version=" .version.Value) }}"#,
    "{{ .Data.data.body | toJSON }}{{ end }}{{ end }}",
);

const RECORD: &str = "/kv/nomadpaas/aws/records/app/acme/default/shop";

/// Has the job watch its secret's own path, and then starts the agent as if it had been upgraded.
/// Returns the job's footprint before that start.
pub async fn run_as_released(scene: &Scene) -> Result<Value> {
    let (nomad, consul, node) = (scene.aws.nomad(), scene.aws.consul(), scene.aws.node());
    node.agent.stop().await?;
    let mut job = nomad.get(&SHOP.job_path("")).await?;
    let templates = job["TaskGroups"][0]["Tasks"][0]["Templates"].as_array_mut();
    for template in templates.context("the job has no templates")? {
        template["Once"] = json!(false);
        if template["Envvars"] == true {
            template["EmbeddedTmpl"] =
                json!(if scene.vault.is_some() { FROM_VAULT } else { FROM_NOMAD });
        }
    }
    if scene.vault.is_some() {
        let pin = format!("/var/pins/acme/default/shop?namespace={NAMESPACE}");
        nomad.put(&pin, &json!({"Items": {"version": "1"}})).await?;
    }
    // Both replicas are replaced at once, to save time.
    job["TaskGroups"][0]["Update"]["Canary"] = json!(2);
    nomad.post("/jobs", &json!({"Job": job})).await?;
    let job = eventually("only the edited job runs", async || {
        let job = nomad.get(&SHOP.job_path("")).await?;
        ensure!(job["Stable"] == true && running(scene).await?.len() == 2, "it is rolling");
        Ok(job)
    })
    .await?;

    let mut record = consul.get(&format!("{RECORD}?raw")).await?;
    let applied = record["value"]["applied"].as_object_mut().context("there is no record")?;
    let rotations = applied.remove("rotations").unwrap_or_default();
    let web = applied["jobs"]["shop--web"].as_object_mut().context("the job has no record")?;
    web.remove("secrets");
    web["registered"]["modifyIndex"] = job["JobModifyIndex"].clone();
    Reply::to(consul.request(Method::PUT, RECORD).json(&record)).await?.success()?;
    for copy in items(&rotations["shop--web"]["copies"]) {
        let name = format!("shop~{:.32}", copy["version"].as_str().context("it has no version")?);
        match &scene.vault {
            Some(vault) => {
                vault.api.delete(&format!("/secret/metadata/tenant-acme--default/{name}")).await?
            }
            None => nomad.delete(&format!("/var/pins/{name}?namespace={NAMESPACE}")).await?,
        };
    }

    let footprint = SHOP.footprint(&scene.aws).await?;
    node.agent.start()?;
    eventually("shop is served", async || node.serves(&SHOP.host(), "first").await).await?;
    Ok(footprint)
}

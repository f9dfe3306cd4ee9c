//! What a task's own identity lets it read, in another tenant and in another environment.

use anyhow::{Context, Result};
use nomadpaas_lab::{Api, BUSYBOX_IMAGE, Reply, eventually};
use nomadpaas_shared::names::EnvId;
use reqwest::Method;
use serde_json::json;

use super::MARKER;
use super::scene::{Scene, application, idle, worker};

pub async fn read_only_their_own(scene: &Scene) -> Result<()> {
    let hub = &scene.hub.api;
    hub.post("/tenants", &json!({"name": "globex", "domain": "globex.example"})).await?;
    let mut tasks = Vec::new();
    for namespace in ["tenant-acme", "tenant-acme--staging", "tenant-globex"] {
        let id = EnvId::of_namespace(namespace).context("it is an environment's")?;
        let EnvId { tenant, env } = &id;
        let secret = format!("/tenants/{tenant}/secrets/own?env={env}");
        hub.put(&secret, &json!({"data": {"a": MARKER}})).await?;
        // A cluster gets an environment's secrets with its first app.
        let stopped = json!([{"type": "scaler", "properties": {"replicas": 0}}]);
        let app = application("anchor", json!([worker("web", "true", &stopped)]));
        hub.post(&format!("/tenants/{tenant}/apps?env={env}"), &app).await?;
        eventually(&format!("{id} has its secret"), async || {
            scene.is_in_state(&secret, "stored").await
        })
        .await?;
        scene.aws.nomad().post("/jobs", &json!({"Job": revealing_job(namespace)})).await?;
        tasks.push((id, namespace));
    }

    for (reader, namespace) in &tasks {
        let in_nomad =
            bearing(scene.aws.nomad(), scene.output(namespace, "reveal", "nomad").await?);
        let for_vault = scene.output(namespace, "reveal", "vault").await?;
        for (owner, namespace) in &tasks {
            let (own, expected) = ("own".parse()?, if owner == reader { 200 } else { 403 });
            let Some(vault) = &scene.vault else {
                let path = format!("/var/{}?namespace={namespace}", owner.variable_path(&own));
                assert_eq!(in_nomad.status(&path).await?, expected, "{reader} reads {owner}");
                continue;
            };
            let as_owner = log_in(&vault.api, owner, &for_vault).await?;
            assert_eq!(
                as_owner.status == 200,
                owner == reader,
                "{reader} as {owner}: {as_owner:?}"
            );

            let login = log_in(&vault.api, reader, &for_vault).await?.success()?.json()?;
            let token = login["auth"]["client_token"].as_str().context("a login gives a token")?;
            let in_vault = bearing(&vault.api, token.to_owned());
            let status = in_vault.status(&format!("/{}", owner.vault_path(&own))).await?;
            assert_eq!(status, expected, "{reader} reads {owner}");
        }
    }
    for (_, namespace) in tasks {
        scene.aws.nomad().delete(&format!("/job/reveal?namespace={namespace}&purge=true")).await?;
    }
    Ok(())
}

/// Shows its identities, which the platform's own jobs keep from their tasks.
fn revealing_job(namespace: &str) -> serde_json::Value {
    let script = "cat /secrets/nomad_token >nomad; cat /secrets/nomad_shown.jwt >vault";
    json!({"ID": "reveal", "Namespace": namespace, "TaskGroups": [{
        "Name": "reveal",
        "Networks": [{"Mode": "bridge"}],
        "Tasks": [{
            "Name": "reveal", "Driver": "docker",
            "Config": {"image": BUSYBOX_IMAGE, "entrypoint": idle(script)},
            "Identity": {"Name": "default", "File": true},
            "Identities": [{"Name": "shown", "Audience": ["vault.io"], "File": true}],
        }],
    }]})
}

async fn log_in(vault: &Api, env: &EnvId, jwt: &str) -> Result<Reply> {
    let request = bearing(vault, String::new()).request(Method::POST, "/auth/jwt-nomad/login");
    Reply::to(request.json(&json!({"role": env.vault_role(), "jwt": jwt}))).await
}

pub fn bearing(api: &Api, token: String) -> Api {
    let mut api = api.clone();
    api.token = token;
    api
}

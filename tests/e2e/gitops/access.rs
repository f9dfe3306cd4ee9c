//! How the hub gets into a repository, and how a Git server gets through to the hub.

use std::fs;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD as BASE64;
use nomadpaas_lab::{self as lab, Engine, Hub, Reply};
use serde_json::Value;

use super::forge::{Forge, Repository, TOKEN};
use super::{SOURCE, await_source, objects, refuses, runs};
use crate::acme::{self, App};

const SHOP: App = App::new("shop", &["aws"]);

async fn prepare(hub: &Hub, forge: &Forge) -> Result<(Repository, String)> {
    forge.allow(hub).await?;
    acme::create(hub).await?;
    runs(hub, "cluster create aws").await?;
    let repository = forge.repository("acme").await?;
    repository.write("deploy/shop.yaml", &SHOP.yaml())?;
    let commit = repository.push().await?;
    Ok((repository, commit))
}

#[test]
fn https_and_ssh_need_the_credential_and_the_right_server() {
    lab::run(async |lab| {
        let (hub, forge) = (lab.hub().await?, Forge::start(lab).await?);
        let (repository, _) = prepare(&hub, &forge).await?;
        let update = |flags: &str| format!("source update main -t acme --wait {flags}");
        hub.write("token", &format!("{TOKEN}\r\n"))?;
        hub.write("ca.pem", &forge.ca_cert)?;

        let add = |url: &str| format!("source add main {url} -t acme --path deploy --wait");
        let on_disk = format!("file://{}", repository.work.display());
        refuses(&hub, &add(&on_disk), "gitops.allowedUrls").await?;
        refuses(&hub, &add(&repository.https), "certificate").await?;
        refuses(&hub, &update("--ca-cert ca.pem"), "wants a credential").await?;
        runs(&hub, &update("--password-file token")).await?;
        refuses(&hub, &update("--branch next"), "no branch next").await?;
        refuses(&hub, &update("--branch main --path gone"), "no folder gone").await?;
        let moved = format!("--path deploy --url {}/moved/acme.git", forge.https);
        refuses(&hub, &update(&moved), "redirects").await?;

        let (host, user) = (forge.key_pair("host").await?, forge.key_pair("user").await?);
        let (stranger, _sshd) =
            (forge.key_pair("stranger").await?, forge.sshd(&host, &user).await?);
        repository.write("deploy/shop.yaml", &SHOP.updated().yaml())?;
        let commit = repository.push().await?;
        let ssh = format!("--url {} --ssh-key {stranger}", repository.ssh);
        refuses(&hub, &update(&ssh), "needs the server's public keys").await?;
        refuses(&hub, &update(&format!("{ssh} --host-keys {stranger}.pub")), "host key").await?;
        refuses(&hub, &update(&format!("--host-keys {host}.pub")), "refused the key").await?;
        let key = fs::read_to_string(&user)?;
        hub.write("key", key.replace('\n', "\r\n").trim())?;
        let rotated = runs(&hub, &update("--ssh-key key --rotate-webhook-secret -o json")).await?;
        let rotated: Value = serde_json::from_str(&rotated)?;
        let webhook_secret = rotated["webhookSecret"].as_str().context("it has a new secret")?;
        await_source(&hub, SOURCE, &commit, "synced").await?;
        assert_eq!(hub.api.get(&SHOP.path()).await?["revision"], 2);

        let mut seen = [hub.api.get(SOURCE).await?, hub.api.get("/events").await?]
            .map(|it| it.to_string())
            .concat();
        hub.stop().await?;
        for entry in fs::read_dir(&hub.data_dir)? {
            seen += &String::from_utf8_lossy(&fs::read(entry?.path())?);
        }
        seen += &hub.log()?;
        let line_of_key = key.lines().nth(3).context("a key has lines")?;
        let secrets = [TOKEN, &BASE64.encode(format!("git:{TOKEN}")), line_of_key, webhook_secret];
        ensure!(secrets.iter().all(|it| !seen.contains(it)), "a credential got out");

        hub.write("hub.toml", "")?;
        hub.start().await?;
        refuses(&hub, "source sync main -t acme --wait", "gitops.allowedUrls").await
    });
}

#[test]
fn an_owner_syncs_only_what_its_credential_opens_and_only_until_its_key_is_revoked() {
    lab::run(async |lab| {
        let (hub, forge) = (lab.hub().await?, Forge::start(lab).await?);
        let (own, public) = (forge.repository("own").await?, forge.repository("public").await?);
        prepare(&hub, &forge).await?;
        own.write("shop.yaml", &SHOP.yaml())?;
        public.write("blog.yaml", &App::new("blog", &["aws"]).yaml())?;
        let (commit, _) = (own.push().await?, public.push().await?);
        let mut owner = hub.api.clone();
        runs(&hub, "key create ann -t acme --role owner")
            .await?
            .trim()
            .clone_into(&mut owner.token);

        owner.post("/tenants/acme/sources", &forge.source(&public, "1s")).await?;
        refuses(&hub, "source sync main -t acme --wait", "can be read without a credential")
            .await?;
        assert_eq!(hub.api.status("/tenants/acme/apps/blog").await?, 404);
        owner.patch(SOURCE, &serde_json::json!({"url": own.https})).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;

        let said = runs(&hub, "key revoke ann -t acme").await?;
        ensure!(said.contains("suspended the Git source acme/main"), "{said}");
        own.write("shop.yaml", &SHOP.updated().yaml())?;
        let pushed = own.push().await?;
        refuses(&hub, "source sync main -t acme", "is suspended").await?;
        await_source(&hub, SOURCE, &commit, "suspended").await?;
        runs(&hub, "source update main -t acme --resume").await?;
        await_source(&hub, SOURCE, &pushed, "synced").await.map(drop)
    });
}

#[test]
fn any_replica_takes_a_signed_webhook_and_the_next_holder_goes_on_syncing() {
    lab::run(async |lab| {
        let (store, forge) = (lab.store(Engine::Postgres).await?, Forge::start(lab).await?);
        let first = lab.hub_on(&store.url()).await?;
        let (repository, commit) = prepare(&first, &forge).await?;
        let second = lab.twin_of(&first, "second", &store.url())?;
        second.start().await?;
        let mut source = forge.source(&repository, "24h");
        source["path"] = "deploy".into();
        let added = first.api.post("/tenants/acme/sources", &source).await?;
        await_source(&second, SOURCE, &commit, "synced").await?;

        repository.write("deploy/blog.yaml", &App::new("blog", &["aws"]).yaml())?;
        let pushed = repository.push().await?;
        let secret = added["webhookSecret"].as_str().context("it has a secret")?;
        assert_eq!(deliver(&second, &added, "another secret").await?, 401);
        await_source(&second, SOURCE, &commit, "synced").await?;
        assert_eq!(deliver(&second, &added, secret).await?, 204);
        let source = await_source(&second, SOURCE, &pushed, "synced").await?;
        assert_eq!(objects(&source), "blog synced, shop synced");

        first.stop().await?;
        forge.allow(&second).await?;
        repository.write("deploy/shop.yaml", &SHOP.updated().yaml())?;
        let pushed = repository.push().await?;
        assert_eq!(deliver(&second, &added, secret).await?, 204);
        await_source(&second, SOURCE, &pushed, "synced").await?;
        assert_eq!(second.api.get("/tenants/acme/apps/blog").await?["revision"], 1);
        Ok(())
    });
}

/// Posts as GitHub does, and returns the status.
async fn deliver(hub: &Hub, source: &Value, secret: &str) -> Result<u16> {
    const BODY: &str = r#"{"ref": "refs/heads/main"}"#;

    let tag = hmac::sign(&hmac::Key::new(HMAC_SHA256, secret.as_bytes()), BODY.as_bytes());
    let digits: Vec<_> = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let url = hub.api.url() + source["webhookPath"].as_str().context("it has a webhook")?;
    let request = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.post(url);
    let request = request.header("X-Hub-Signature-256", format!("sha256={}", digits.concat()));
    Ok(Reply::to(request.body(BODY)).await?.status)
}

//! Replacing the data key, the ACME key and `hub.key` under a running app.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Engine, Hub, Lab, Node, Part, eventually};
use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::intent::Body;
use nomadpaas_shared::model::signed::Verified;
use nomadpaas_shared::wire::Credentials;
use nomadpaas_shared::wire::trust::Rotated;
use serde_json::{Value, json};

use super::{await_online, cli, stored};
use crate::acme::{self, App, items};
use crate::link::stand_in::StandIn;
use crate::site::await_status;
use crate::writer::{await_lock, roles};

const SHOP: App = App::new("shop", &["aws"]);
const BOTH: [&str; 2] = ["aws-1", "aws-2"];

#[test]
fn a_revoked_agent_opens_nothing_new_and_a_node_that_missed_the_key_loses_nothing() {
    lab::run(async |lab| {
        let pebble = lab.pebble().await?;
        let spec = ClusterSpec::new("aws").nodes(2).agent_config(&pebble.agent_config());
        let (hub, [aws]) = lab.fleet([spec]).await?;
        let footprint = deploy_shop(&hub, &aws).await?;
        let token = cli(&hub, "cluster join-token aws").await?.parse()?;
        let revoked = StandIn::join(&token, "stolen").await?.credentials;
        let (writer, away) = roles(&hub, &aws).await?;
        assert!(opens(&revoked, &mirrored(&aws, "shop").await?));

        let certificate = away.agent.data_dir.join("ledger/certificate.acme.www.json");
        upload_certificate(&hub).await?;
        let uploaded = eventually("it has the certificate", async || Ok(fs::read(&certificate)?));
        let uploaded = uploaded.await?;

        away.cut_off(Part::Agent).await?;
        cli(&hub, "agent revoke stolen --cluster aws").await?;
        upload_certificate(&hub).await?;
        set_secret(&hub, "later").await?;
        assert!(!opens(&revoked, &mirrored(&aws, "later").await?));

        // The hold is encrypted with a key that the other node lacks. If that node took it for
        // damaged, it would overwrite it with its older copy.
        writer.agent.cli("hold shop --tenant acme --reason test".split(' ')).await?.success()?;
        await_status(away, "the new data key").await?;
        let refused = away.agent.cli("release shop --tenant acme".split(' ')).await?;
        assert_ne!(refused.code, Some(0), "{refused:?}");
        SHOP.is_served(away).await?;
        let marked = async || aws.consul().get("/kv/nomadpaas/aws/newest-key").await;
        eventually("the writer has said which key it uses", marked).await?;
        writer.agent.stop().await?;
        eventually("the other does not take its place", async || {
            ensure!(away.agent.log()?.contains("cannot be the writer"), "it does not say so");
            Ok(())
        })
        .await?;
        assert_eq!(fs::read(&certificate)?, uploaded, "it keeps the one that it can open");
        writer.agent.start()?;
        await_lock(&aws, writer).await?;
        away.reconnect(Part::Agent).await?;
        await_status(away, "(test)").await?;
        away.agent.cli("release shop --tenant acme".split(' ')).await?.success()?;

        // One node orders with the new account, and the other answers the challenge for it.
        let blog = App::new("blog", &["aws"]);
        pebble.point(&blog.host(), away.web().ip()).await?;
        let with_tls = blog.yaml().replace(&blog.host(), &format!("{}, tls: true", blog.host()));
        acme::submit(&hub, "acme", with_tls).await?.success()?;
        acme::await_app(&hub, "blog", |it| it.to_string().contains("is valid until")).await?;
        assert_ne!(rotated(away)?.acme_key.context("no new ACME key")?.1, revoked.acme_key);

        SHOP.await_phase(&hub, "healthy").await?;
        assert_eq!(SHOP.footprint(&aws).await?, footprint);
        Ok(())
    });
}

#[test]
fn a_rotated_hub_key_restarts_nothing_shuts_out_the_old_file_and_survives_restore_and_rebuild() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let footprint = deploy_shop(&hub, &aws).await?;
        let (key_file, (writer, away)) = (hub.data_dir.join("hub.key"), roles(&hub, &aws).await?);
        let old_file = fs::read(&key_file)?;
        let old_token = cli(&hub, "cluster join-token aws").await?.parse()?;
        let enrolment = stored(&writer.agent.data_dir.join("enrolment.json"))?;
        let old_keys: Credentials = serde_json::from_value(enrolment["credentials"].clone())?;
        let mut forged = issue_with_a_copy_of_the_key(lab, &hub).await?;
        hub.command(["backup", "before.backup"]).await?.success()?;

        assert!(hub.command(["rotate-key"]).await?.stderr.contains("stop the hub first"));
        away.agent.stop().await?;
        hub.stop().await?;
        hub.command(["rotate-key"]).await?.success()?;
        let new_file = fs::read(&key_file)?;
        fs::write(&key_file, old_file)?;
        assert!(hub.command(["serve"]).await?.stderr.contains("lacks the new secret"));
        fs::write(&key_file, new_file)?;
        hub.start().await?;
        ensure_reencrypted(lab, &hub).await?;

        assert!(forged.refusal().await?.contains("hub.key has been rotated"));
        assert!(StandIn::join(&old_token, "late").await.is_err());
        set_secret(&hub, "later").await?;
        let later = mirrored(&aws, "later").await?;
        assert!(old_keys.intent_key.verify_stored(&later).is_err());
        let mut with_new_signature = old_keys.clone();
        with_new_signature.intent_key.successors = rotated(writer)?.intent_keys;
        with_new_signature.intent_key.verify_stored(&later)?;
        assert!(!opens(&with_new_signature, &later));

        // The agent's cache now has intents signed by each of the two keys.
        writer.agent.restart().await?;
        hub.stop().await?;
        hub.command(["restore", "before.backup", "--replace"]).await?.success()?;
        hub.start().await?;
        ensure_reencrypted(lab, &hub).await?;
        await_secret(&hub, "later").await?;

        // The other node has missed all this, and the rebuilt hub has no record of it.
        hub.stop().await?;
        hub.lose_all_but(&["hub.key", "admin.key"])?;
        hub.start().await?;
        away.agent.start()?;
        await_online(&hub, &BOTH).await?;
        await_secret(&hub, "later").await?;
        SHOP.await_phase(&hub, "healthy").await?;
        assert!(!rotated(away)?.data_keys.is_empty());
        assert!(forged.refusal().await?.contains("hub.key has been rotated"));
        assert!(!writer.agent.log()?.contains("will be fetched again"));
        assert_eq!(SHOP.footprint(&aws).await?, footprint);
        Ok(())
    });
}

#[test]
fn replicas_are_stopped_for_a_rotation_of_hub_key_and_find_each_other_after_it() {
    lab::run(async |lab| {
        let server = lab.store(Engine::Postgres).await?;
        let first = lab.hub_on(&server.url()).await?;
        let second = lab.twin_of(&first, "second", &server.url())?;
        cli(&first, "cluster create aws").await?;
        let token = cli(&first, "cluster join-token aws").await?.parse()?;
        let mut agent = StandIn::join(&token, "n1").await?;

        assert!(second.command(["rotate-key"]).await?.stderr.contains("stop every replica"));
        first.stop().await?;
        first.command(["rotate-key"]).await?.success()?;
        assert!(second.command(["serve"]).await?.stderr.contains("lacks the new secret"));
        fs::copy(first.data_dir.join("hub.key"), second.data_dir.join("hub.key"))?;
        tokio::try_join!(first.start(), second.start())?;

        let _session = agent.connect().await?;
        eventually("the other replica hears of the agent", async || {
            let aws = second.fleet_member("aws").await?;
            ensure!(aws["agents"][0]["node"] == "n1", "{aws}");
            Ok(())
        })
        .await
    });
}

async fn upload_certificate(hub: &Hub) -> Result<()> {
    let made = rcgen::generate_simple_self_signed(["www.acme.example".to_owned()])?;
    hub.write("www.crt", &made.cert.pem())?;
    hub.write("www.key", &made.signing_key.serialize_pem())?;
    cli(hub, "certificate put www --tenant acme --cert www.crt --key www.key").await.map(drop)
}

/// Returns the app's footprint.
async fn deploy_shop(hub: &Hub, aws: &Cluster) -> Result<Value> {
    acme::create(hub).await?;
    hub.api.put("/tenants/acme/secrets/shop", &json!({"data": {"body": SHOP.body()}})).await?;
    acme::submit(hub, "acme", SHOP.yaml_with_secret()).await?.success()?;
    SHOP.await_phase(hub, "healthy").await?;
    SHOP.footprint(aws).await
}

async fn set_secret(hub: &Hub, path: &str) -> Result<()> {
    hub.api.put(&format!("/tenants/acme/secrets/{path}"), &json!({"data": {"a": "b"}})).await?;
    await_secret(hub, path).await
}

async fn await_secret(hub: &Hub, path: &str) -> Result<()> {
    eventually(&format!("the secret {path} is delivered"), async || {
        let secret = hub.api.get(&format!("/tenants/acme/secrets/{path}")).await?;
        ensure!(secret["phase"] == "healthy", "{secret}");
        Ok(())
    })
    .await
}

/// A secret's intent, as Consul has it.
async fn mirrored(aws: &Cluster, path: &str) -> Result<Vec<u8>> {
    let folder = format!("/kv/nomadpaas/aws/intents/secret/acme/default/{path}/?recurse");
    let Blob(bytes) = serde_json::from_value(aws.consul().get(&folder).await?[0]["Value"].take())?;
    Ok(bytes)
}

fn opens(keys: &Credentials, intent: &[u8]) -> bool {
    let intent: Verified = keys.intent_key.verify_stored(intent).expect("the hub signed it");
    matches!(&intent.body, Body::Secret(secret) if secret.decrypt(&keys.data_key).is_some())
}

fn rotated(node: &Node) -> Result<Rotated> {
    Ok(serde_json::from_value(
        stored(&node.agent.data_dir.join("keyring.json"))?["rotated"].take(),
    )?)
}

/// An agent that another hub with the same `hub.key` enrolled, and that now dials `hub`.
async fn issue_with_a_copy_of_the_key(lab: &Lab, hub: &Hub) -> Result<StandIn> {
    let twin = lab.twin_of(hub, "twin", "sqlite:")?;
    twin.start().await?;
    cli(&twin, "cluster create other").await?;
    let token = cli(&twin, "cluster join-token other").await?.parse()?;
    let mut agent = StandIn::join(&token, "stranger").await?;
    twin.stop().await?;
    agent.hub = hub.quic;
    Ok(agent)
}

/// Checks that the hub's records were encrypted again. Ciphertext under the new key starts with
/// that key's label, while under the first key it starts with random bytes.
async fn ensure_reencrypted(lab: &Lab, hub: &Hub) -> Result<()> {
    const LABEL_BYTES: usize = 20;

    let file = lab.dir().join("after.backup");
    hub.command(["backup", &file.to_string_lossy()]).await?.success()?;
    let text = fs::read_to_string(file)?;
    let archive: Value = serde_json::from_str(text.lines().nth(2).context("no entries")?)?;
    let mut labels = Vec::new();
    for entry in items(&archive["entries"]) {
        let Blob(bytes) = serde_json::from_value(entry[1].clone())?;
        let value: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        for encrypted in ["/value/source", "/value/sealed/content"].map(|it| value.pointer(it)) {
            let encrypted = encrypted.cloned().map(serde_json::from_value::<Blob>).transpose()?;
            labels.extend(encrypted.map(|it| it.0[..LABEL_BYTES].to_vec()));
        }
    }
    // The app, its revision and its secret.
    ensure!(labels.len() >= 3 && BTreeSet::from_iter(&labels).len() == 1, "{labels:?}");
    Ok(())
}

//! A revoked key and a deleted cluster stay so, whatever becomes of the hub's store.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Api, Cluster, ClusterSpec, Hub, eventually, throughout};
use serde_json::json;

use super::{cli, mint};
use crate::acme::{self, App};

#[test]
fn a_restore_or_a_rebuild_on_another_machine_revives_no_key_and_no_cluster() {
    lab::run(async |lab| {
        let (hub, [aws, gone]) = lab.fleet(["aws", "gone"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        App::new("shop", &["gone"]).deploy(&hub).await?;
        let stolen = mint(&hub.api, "/keys", "stolen", "admin").await?;
        let kept = mint(&hub.api, "/keys", "kept", "admin").await?;
        hub.command(["backup", "hub.backup"]).await?.success()?;

        hub.api.delete("/keys/stolen").await?;
        hub.api.delete("/clusters/gone?force=true").await?;
        // The agent gets the revocations before this app. So once the app runs, it has stored them.
        App::new("blog", &["aws"]).deploy(&hub).await?;
        tokio::try_join!(hub.stop(), aws.node().agent.stop(), gone.node().agent.stop())?;

        hub.lose_all_but(&["hub.key", "admin.key"])?;
        hub.command(["restore", "hub.backup"]).await?.success()?;
        hub.start().await?;
        let while_unheard = stolen.status("/whoami").await?;
        let secret = is_sent_no_secret(&hub, &gone).await;
        ensure!(while_unheard == 503 && secret.is_ok(), "the key: {while_unheard}; {secret:?}");
        let fresh = mint(&hub.api, "/keys", "fresh", "viewer").await?;
        assert_eq!(fresh.status("/whoami").await?, 200);

        aws.node().agent.start()?;
        await_status(&kept, "/whoami", 200).await?;
        assert_eq!(stolen.status("/whoami").await?, 401);
        assert_eq!(hub.api.status("/clusters/gone").await?, 404);
        ensure!(!has_secret(&gone)?, "the deleted cluster was sent the secret");
        tokio::try_join!(hub.stop(), aws.node().agent.stop(), gone.node().agent.stop())?;

        hub.lose_all_but(&["hub.key", "admin.key"])?;
        hub.start().await?;
        is_sent_no_secret(&hub, &gone).await?;
        aws.node().agent.start()?;
        await_status(&hub.api, "/clusters/gone", 404).await?;
        ensure!(!has_secret(&gone)?, "the deleted cluster was sent the secret");
        Ok(())
    });
}

/// Starts the deleted cluster's agent, which is the first that the hub hears, and sets a secret.
async fn is_sent_no_secret(hub: &Hub, gone: &Cluster) -> Result<()> {
    gone.node().agent.start()?;
    await_status(&hub.api, "/tenants/acme/apps/shop", 200).await?;
    eventually("the deleted cluster has connected", async || {
        let member = hub.fleet_member("gone").await?;
        ensure!(acme::items(&member["agents"]).count() == 1, "{member}");
        Ok(())
    })
    .await?;
    hub.api.put("/tenants/acme/secrets/late", &json!({"data": {"password": "x"}})).await?;
    throughout(Duration::from_secs(2), "the deleted cluster lacks the secret", async || {
        ensure!(!has_secret(gone)?, "it has it");
        Ok(())
    })
    .await
}

fn has_secret(cluster: &Cluster) -> Result<bool> {
    let mut files = fs::read_dir(cluster.node().agent.data_dir.join("ledger"))?.flatten();
    Ok(files.any(|file| file.file_name().to_string_lossy().starts_with("secret.")))
}

async fn await_status(api: &Api, path: &str, wanted: u16) -> Result<()> {
    eventually(&format!("{path} answers {wanted}"), async || {
        let status = api.status(path).await?;
        ensure!(status == wanted, "{status}");
        Ok(())
    })
    .await
}

#[test]
fn a_restore_in_place_needs_no_agent_to_know_what_was_revoked() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        let stolen = mint(&hub.api, "/keys", "stolen", "admin").await?;
        cli(&hub, "cluster create gone").await?;
        hub.command(["backup", "hub.backup"]).await?.success()?;
        hub.api.delete("/keys/stolen").await?;
        hub.api.delete("/clusters/gone").await?;
        hub.stop().await?;

        hub.lose_all_but(&["hub.key", "admin.key", "revocations"])?;
        hub.command(["restore", "hub.backup"]).await?.success()?;
        hub.start().await?;
        assert_eq!(stolen.status("/whoami").await?, 401);
        assert_eq!(hub.api.status("/clusters/gone").await?, 404);
        Ok(())
    });
}

#[test]
fn a_key_ends_with_the_key_that_made_it() {
    const KEYS: &str = "/tenants/acme/keys";

    lab::run(async |lab| {
        let hub = lab.hub().await?;
        acme::create(&hub).await?;
        let (ann, bob) = (
            mint(&hub.api, KEYS, "ann", "owner").await?,
            mint(&hub.api, KEYS, "bob", "owner").await?,
        );
        let (anns, bobs) =
            (mint(&ann, KEYS, "anns", "viewer").await?, mint(&bob, KEYS, "bobs", "viewer").await?);

        cli(&hub, "key revoke ann --tenant acme").await?;
        assert_eq!(anns.status("/whoami").await?, 401);

        cli(&hub, "key revoke bob --tenant acme --cascade=false").await?;
        assert_eq!(bobs.status("/whoami").await?, 200);
        cli(&hub, "key revoke bob --tenant acme --cascade").await?;
        assert_eq!(bobs.status("/whoami").await?, 401);
        Ok(())
    });
}

#[test]
fn a_deleted_tenants_keys_stop_although_a_cluster_is_offline() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let key = mint(&hub.api, "/tenants/acme/keys", "ci", "viewer").await?;
        aws.node().agent.stop().await?;

        hub.api.delete("/tenants/acme").await?;
        assert_eq!(hub.api.get("/tenants/acme").await?["phase"], "deleting");
        assert_eq!(key.status("/tenants/acme").await?, 401);
        Ok(())
    });
}

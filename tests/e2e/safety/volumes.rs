//! Data outlasts its app, and goes only when someone asks for just that.

use anyhow::{Result, ensure};
use nomadpaas_lab::{
    self as lab, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, Reply, StandIn, eventually,
};
use reqwest::Method;
use serde_json::json;

use super::restores::{DIARY_HOST, Snapshot, deploy_diary, diary, unrouted_diary};
use crate::acme::{self, App, NAMESPACE, items};
use crate::resources;

async fn volumes_in(cluster: &Cluster) -> Result<usize> {
    let all = cluster.nomad().get(&format!("/volumes?type=host&namespace={NAMESPACE}")).await?;
    Ok(items(&all).count())
}

async fn is_refused(hub: &Hub, path: &str, reason: &str) -> Result<()> {
    let reply = Reply::to(hub.api.request(Method::DELETE, path)).await?;
    ensure!(reply.status == 409 && reply.body.contains(reason), "{reply:?}");
    Ok(())
}

/// Starts the hub with nothing but its keys.
async fn rebuild(hub: &Hub) -> Result<()> {
    hub.stop().await?;
    hub.lose_all_but(&["hub.key", "admin.key"])?;
    hub.start().await
}

#[test]
fn a_retained_volume_is_listed_and_keeps_its_tenant_until_it_is_deleted() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        deploy_diary(&hub, &aws).await?;
        is_refused(&hub, "/tenants/acme/volumes/diary--data", "the app diary uses").await?;
        hub.api.delete("/tenants/acme/apps/diary").await?;
        acme::await_gone(&hub, "/tenants/acme/apps/diary").await?;

        is_refused(&hub, "/tenants/acme", "the volume diary--data").await?;
        let list = hub.cli(["volume", "list", "--tenant", "acme"]).await?.success()?;
        ensure!(list.contains("diary--data") && list.contains("retained"), "{list}");
        ensure!(volumes_in(&aws).await? == 1, "the volume is gone");

        let delete = ["volume", "delete", "diary--data", "--tenant", "acme", "--yes"];
        hub.cli(delete).await?.success()?;
        ensure!(volumes_in(&aws).await? == 0, "the volume is still there");
        hub.api.delete("/tenants/acme").await?;
        acme::await_gone(&hub, "/tenants/acme").await
    });
}

#[test]
fn force_deletes_an_apps_volume_once_no_instance_mounts_it() {
    const FORCED: &str = "/tenants/acme/volumes/diary--data?force=true";
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let word = deploy_diary(&hub, &aws).await?;
        is_refused(&hub, FORCED, "scale its component to 0").await?;
        aws.node().serves(DIARY_HOST, &word).await?;

        let scale = async |replicas: u32| {
            hub.api.post("/tenants/acme/apps/diary/scale", &json!({"replicas": replicas})).await
        };
        scale(0).await?;
        eventually("the volume is deleted", async || hub.api.delete(FORCED).await).await?;
        scale(1).await?;
        eventually("the diary starts empty", async || {
            let answer = aws.node().get(DIARY_HOST, "/").await?.success()?.body;
            ensure!(answer.trim() != word, "it has its old data");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_schedule_gets_an_empty_volume_for_one_that_is_deleted_between_its_runs() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let mut nightly = unrouted_diary();
        nightly[0]["type"] = json!("cron-task");
        nightly[0]["properties"] =
            json!({"image": BUSYBOX_IMAGE, "cmd": ["true"], "schedule": "0 3 29 2 *"});
        acme::deploy(&hub, "nightly", nightly).await?;
        acme::await_healthy(&hub, "nightly").await?;

        let forced = "/tenants/acme/volumes/nightly--data?force=true";
        eventually("the volume is deleted", async || hub.api.delete(forced).await).await?;
        eventually("the schedule is on again, with a volume", async || {
            let job = aws.nomad().get(&format!("/job/nightly--web?namespace={NAMESPACE}")).await?;
            ensure!(job["Stop"] == false && volumes_in(&aws).await? == 1, "{job}");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_nomad_restore_revives_no_deleted_volume_and_hides_no_folder_that_it_lost() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let delete_app = async |name: &str| {
            let path = format!("/tenants/acme/apps/{name}");
            hub.api.delete(&path).await?;
            acme::await_gone(&hub, &path).await
        };
        acme::create(&hub).await?;
        let word = deploy_diary(&hub, &aws).await?;
        delete_app("diary").await?;
        let snapshot = Snapshot::of_nomad(&aws).await?;
        hub.api.delete("/tenants/acme/volumes/diary--data").await?;
        acme::deploy(&hub, "later", unrouted_diary()).await?;
        acme::await_healthy(&hub, "later").await?;
        delete_app("later").await?;

        snapshot.restore().await?;
        assert_ne!(deploy_diary(&hub, &aws).await?, word);
        let mut changed = diary();
        changed[0]["properties"]["memory"] = json!("48Mi");
        let changed = acme::application("diary", &changed);
        let plan = hub.api.post("/tenants/acme/apps?dryRun=true", &changed).await?;
        let job = plan["plan"]["clusters"][0]["jobs"][0].to_string();
        ensure!(job.contains("MemoryMB") && !job.contains("Source"), "the plan has {job}");

        let delete = ["volume", "delete", "later--data", "--tenant", "acme", "--yes"];
        let said = hub.cli(delete).await?.success()?;
        ensure!(said.contains("later--data. Nomad cannot erase"), "{said}");
        eventually("an event gives the folder", async || {
            let events = hub.api.get("/events?type=node.volume.leftover").await?;
            ensure!(items(&events["items"]).count() == 1, "{events}");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_rebuilt_hub_places_a_claim_with_its_retained_data() {
    lab::run(async |lab| {
        let (hub, [aws, gcp]) =
            lab.fleet([ClusterSpec::new("aws"), ClusterSpec::new("gcp")]).await?;
        tokio::try_join!(aws.node().import(StandIn::Redis), gcp.node().import(StandIn::Redis))?;
        acme::create(&hub).await?;
        resources::claim(&hub, "cache", json!({"class": "redis", "cluster": "gcp"})).await?;
        resources::await_ready(&hub, "cache").await?;
        hub.api.delete("/tenants/acme/resources/cache").await?;
        acme::await_gone(&hub, "/tenants/acme/resources/cache").await?;

        // The hub hears first from the cluster without the data, and knows of no other.
        gcp.node().agent.stop().await?;
        rebuild(&hub).await?;
        hub.await_state("aws", "online").await?;
        let claim = async || resources::claim(&hub, "cache", json!({"class": "redis"})).await;
        let refusal = format!("{:?}", claim().await);
        ensure!(refusal.contains("may have data of this name"), "{refusal}");

        gcp.node().agent.start()?;
        eventually("the claim is accepted", claim).await?;
        resources::await_ready(&hub, "cache").await?;
        let volumes = [volumes_in(&aws).await?, volumes_in(&gcp).await?];
        ensure!(volumes == [0, 1], "aws and gcp have {volumes:?} volumes");
        Ok(())
    });
}

#[test]
fn a_name_that_was_given_again_after_a_restore_inherits_nothing_until_the_two_are_merged() {
    const SHOP: App = App::new("shop", &["aws"]);
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "theirs"}})).await?;
        SHOP.deploy(&hub).await?;
        aws.node().agent.stop().await?;
        rebuild(&hub).await?;
        acme::create(&hub).await?;
        hub.api.put("/tenants/acme/secrets/own", &json!({"data": {"key": "mine"}})).await?;

        aws.node().agent.start()?;
        eventually("the cluster says that it has another acme", async || {
            let member = hub.fleet_member("aws").await?;
            ensure!(member.to_string().contains("nomadpaas tenant merge acme"), "{member}");
            Ok(())
        })
        .await?;
        ensure!(hub.api.status("/tenants/acme/secrets/db").await? == 404, "it has their secret");
        is_refused(&hub, "/tenants/acme?force=true", "another tenant called acme").await?;
        SHOP.is_served(aws.node()).await?;

        hub.cli(["tenant", "merge", "acme", "--yes"]).await?.success()?;
        SHOP.await_phase(&hub, "healthy").await?;
        hub.api.get("/tenants/acme/secrets/db").await?;
        hub.await_state("aws", "online").await.map(drop)
    });
}

//! Restoring Consul or Nomad from an older snapshot rolls back no app, token or volume.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    self as lab, Api, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, Part, Reply, WEB_IMAGES,
    eventually, throughout, under_load, within,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};

pub const DIARY_HOST: &str = "diary.acme.example";
/// Longer than the writer takes to look at everything again.
const QUIET: Duration = Duration::from_secs(20);

pub struct Snapshot<'a> {
    api: &'a Api,
    path: &'static str,
    bytes: Vec<u8>,
}

impl<'a> Snapshot<'a> {
    async fn of_consul(cluster: &'a Cluster) -> Result<Self> {
        Self::take(cluster.consul(), "/snapshot").await
    }

    pub async fn of_nomad(cluster: &'a Cluster) -> Result<Self> {
        Self::take(cluster.nomad(), "/operator/snapshot").await
    }

    async fn take(api: &'a Api, path: &'static str) -> Result<Self> {
        let response = api.request(Method::GET, path).send().await?.error_for_status()?;
        Ok(Self { api, path, bytes: response.bytes().await?.into() })
    }

    pub async fn restore(self) -> Result<()> {
        let request = self.api.request(Method::PUT, self.path).timeout(Duration::from_mins(1));
        Reply::to(request.body(self.bytes)).await?.success().map(drop)
    }
}

/// It answers with a word that it made up when its volume was empty.
pub fn diary() -> Value {
    let script = "[ -s /data/word ] || cat /proc/sys/kernel/random/uuid >/data/word; \
                  exec serve $(cat /data/word)";
    let volume = json!({"type": "host", "source": "data", "mountPath": "/data"});
    json!([{
        "name": "web", "type": "webservice",
        "properties": {
            "image": WEB_IMAGES[0], "port": 8080, "cmd": ["sh", "-c", script], "memory": "32Mi",
            "terminationGracePeriodSeconds": 1,
        },
        "traits": [
            {"type": "volume", "properties": volume},
            {"type": "ingress", "properties": {"host": DIARY_HOST}},
        ],
    }])
}

pub async fn deploy_diary(hub: &Hub, cluster: &Cluster) -> Result<String> {
    acme::deploy(hub, "diary", diary()).await?;
    acme::await_healthy(hub, "diary").await?;
    let word = async || Ok(cluster.node().get(DIARY_HOST, "/").await?.success()?.body);
    Ok(eventually("the diary answers", word).await?.trim().to_owned())
}

/// The [`diary`] with its volume and no ingress, so that it can run beside the other.
pub fn unrouted_diary() -> Value {
    let mut components = diary();
    components[0]["traits"] = json!([components[0]["traits"][0]]);
    components
}

async fn recreate_acme(hub: &Hub) -> Result<()> {
    hub.api.delete("/tenants/acme?force=true").await?;
    acme::await_gone(hub, "/tenants/acme").await?;
    acme::create(hub).await
}

async fn token(hub: &Hub, more: &[&str]) -> Result<String> {
    let command = ["consul-token", "--tenant", "acme", "--cluster", "aws"];
    let fetch = async || hub.cli(command.iter().chain(more).copied()).await?.success();
    Ok(eventually("the cluster gives the token", fetch).await?.trim().to_owned())
}

async fn await_refused(cluster: &Cluster, token: &str) -> Result<()> {
    let mut consul = cluster.consul().clone();
    token.clone_into(&mut consul.token);
    eventually("the token is refused", async || {
        ensure!(consul.status("/acl/token/self").await? == 403, "it works");
        Ok(())
    })
    .await
}

/// The IDs of the job's running allocations.
async fn running(cluster: &Cluster, job: &str) -> Result<Vec<Value>> {
    let all = cluster.nomad().get(&format!("/job/{job}/allocations?namespace={NAMESPACE}")).await?;
    Ok(items(&all)
        .filter(|it| it["ClientStatus"] == "running")
        .map(|it| it["ID"].clone())
        .collect())
}

/// Waits until an instance other than `old` is healthy, which takes a token that works.
async fn await_mended(hub: &Hub, cluster: &Cluster, app: &str, old: &[Value]) -> Result<()> {
    within(Duration::from_mins(3), "the instances are replaced", async || {
        let now = running(cluster, &format!("{app}--web")).await?;
        ensure!(!now.is_empty() && now.iter().all(|it| !old.contains(it)), "{now:?} run");
        Ok(())
    })
    .await?;
    acme::await_healthy(hub, app).await.map(drop)
}

#[test]
fn a_restored_consul_destroys_no_volume_and_revives_no_deleted_tenants_token() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let earlier_owners = token(&hub, &[]).await?;
        let snapshot = Snapshot::of_consul(&aws).await?;
        recreate_acme(&hub).await?;
        let word = deploy_diary(&hub, &aws).await?;
        aws.node().agent.restart().await?;
        hub.await_state("aws", "online").await?;
        let volumes = format!("/volumes?type=host&namespace={NAMESPACE}");
        let volume = aws.nomad().get(&volumes).await?[0]["ID"].clone();
        let old = running(&aws, "diary--web").await?;

        snapshot.restore().await?;
        throughout(QUIET * 2, "the volume stays", async || {
            let now = aws.nomad().get(&volumes).await?;
            ensure!(now[0]["ID"] == volume, "the volumes are {now}");
            Ok(())
        })
        .await?;
        await_refused(&aws, &earlier_owners).await?;
        await_mended(&hub, &aws, "diary", &old).await?;
        eventually("it has its data", async || aws.node().serves(DIARY_HOST, &word).await).await
    });
}

#[test]
fn an_app_is_routed_and_mended_after_a_restore_and_a_rotated_token_stays_void() {
    const SHOP: App = App::new("shop", &["aws"]);
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let rotated = token(&hub, &[]).await?;
        let snapshot = Snapshot::of_consul(&aws).await?;
        token(&hub, &["--rotate"]).await?;
        SHOP.deploy(&hub).await?;
        SHOP.await_served(aws.node()).await?;
        let old = running(&aws, "shop--web").await?;

        let restore = async {
            snapshot.restore().await?;
            await_refused(&aws, &rotated).await?;
            await_mended(&hub, &aws, "shop", &old).await
        };
        under_load(&aws.nodes, &SHOP.host(), "a restore of Consul", Box::pin(restore)).await?;

        // This snapshot has what the agent wrote after the first restore.
        let (rotated, snapshot) = (token(&hub, &[]).await?, Snapshot::of_consul(&aws).await?);
        token(&hub, &["--rotate"]).await?;
        let noticed = || {
            Ok::<_, anyhow::Error>(aws.node().agent.log()?.matches("lost recent changes").count())
        };
        let before = noticed()?;
        snapshot.restore().await?;
        eventually("the writer notices the second restore", async || {
            ensure!(noticed()? > before, "it has not");
            Ok(())
        })
        .await?;
        await_refused(&aws, &rotated).await
    });
}

#[test]
fn after_a_wipe_a_node_that_missed_changes_undoes_nothing_and_runs_no_task_again() {
    const SHOP: App = App::new("shop", &["aws"]);
    const BLOG: App = App::new("blog", &["aws"]);
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        let (current, stale) = (&aws.nodes[0], &aws.nodes[1]);
        acme::create(&hub).await?;
        let task = json!({"image": BUSYBOX_IMAGE, "cmd": ["true"], "memory": "32Mi"});
        acme::deploy(
            &hub,
            "migrate",
            json!([{"name": "once", "type": "task", "properties": task}]),
        )
        .await?;
        tokio::try_join!(
            SHOP.deploy(&hub),
            BLOG.deploy(&hub),
            acme::await_healthy(&hub, "migrate")
        )?;
        BLOG.await_served(stale).await?;
        stale.agent.stop().await?;
        SHOP.updated().deploy(&hub).await?;
        hub.api.delete(&BLOG.path()).await?;
        acme::await_gone(&hub, &BLOG.path()).await?;
        aws.nomad().delete(&format!("/job/migrate--once?namespace={NAMESPACE}&purge=true")).await?;
        tokio::try_join!(hub.stop(), current.agent.stop())?;

        let consul = current.daemon(Part::Consul);
        tokio::try_join!(consul.stop(), stale.daemon(Part::Consul).stop())?;
        current.wipe_consul().await?;
        stale.daemon(Part::Consul).start()?;
        stale.agent.start()?;
        eventually("the stale node has the lock", async || {
            let lock = aws.consul().get("/kv/nomadpaas/aws/writer").await?;
            lock[0]["Session"].as_str().map(drop).context("nobody has it")
        })
        .await?;
        let nothing_goes_back = async || {
            let jobs = aws.nomad().get(&format!("/jobs?namespace={NAMESPACE}")).await?;
            ensure!(items(&jobs).all(|it| it["ID"] == "shop--web"), "Nomad has {jobs}");
            let job = aws.nomad().get(&SHOP.job_path("")).await?;
            let task = job["TaskGroups"][0]["Tasks"][0].to_string();
            ensure!(task.contains(&SHOP.updated().body()), "the shop runs {task}");
            Ok(())
        };
        throughout(QUIET / 2, "nothing goes back", nothing_goes_back).await?;

        current.agent.start()?;
        within(Duration::from_mins(2), "the shop is in the catalog again", async || {
            nothing_goes_back().await?;
            let listed =
                aws.consul().get("/health/service/acme--default--shop--web?passing").await?;
            ensure!(items(&listed).count() > 0, "it is not");
            Ok(())
        })
        .await?;
        SHOP.updated().await_served(stale).await?;
        BLOG.await_removed(&aws).await
    });
}

#[test]
fn a_restored_nomad_gives_the_next_tenant_its_own_data_and_nothing_of_the_last() {
    const OLD: App = App::new("old", &["aws"]);
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "old"}})).await?;
        OLD.deploy(&hub).await?;
        acme::deploy(&hub, "former", unrouted_diary()).await?;
        acme::await_healthy(&hub, "former").await?;
        let snapshot = Snapshot::of_nomad(&aws).await?;
        recreate_acme(&hub).await?;
        let word = deploy_diary(&hub, &aws).await?;
        let old = running(&aws, "diary--web").await?;

        snapshot.restore().await?;
        await_mended(&hub, &aws, "diary", &old).await?;
        eventually("it has its data", async || aws.node().serves(DIARY_HOST, &word).await).await?;
        let jobs = aws.nomad().get(&format!("/jobs?namespace={NAMESPACE}")).await?;
        ensure!(items(&jobs).all(|it| it["ID"] == "diary--web"), "Nomad has {jobs}");
        let variables = aws.nomad().get(&format!("/vars?namespace={NAMESPACE}")).await?;
        ensure!(items(&variables).count() == 0, "Nomad has {variables}");
        let volumes = hub.api.get("/tenants/acme/volumes").await?;
        let apps: Vec<_> = items(&volumes["items"]).map(|it| &it["app"]).collect();
        ensure!(apps == ["diary"], "the tenant has {volumes}");
        Ok(())
    });
}

#[test]
fn after_a_nomad_restore_apps_and_volumes_can_be_deleted_and_made_again() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let word = deploy_diary(&hub, &aws).await?;
        let snapshot = Snapshot::of_nomad(&aws).await?;
        let replaced = running(&aws, "diary--web").await?;
        hub.cli(["restart", "diary", "--tenant", "acme"]).await?.success()?;
        await_mended(&hub, &aws, "diary", &replaced).await?;
        acme::deploy(&hub, "later", unrouted_diary()).await?;
        acme::await_healthy(&hub, "later").await?;
        let lost = running(&aws, "later--web").await?;

        snapshot.restore().await?;
        await_mended(&hub, &aws, "later", &lost).await?;
        hub.api.delete("/tenants/acme/apps/later").await?;
        acme::await_gone(&hub, "/tenants/acme/apps/later").await?;
        let said =
            hub.cli(["volume", "delete", "later--data", "-t", "acme", "--yes"]).await?.success()?;
        ensure!(said.contains("Nomad cannot erase"), "{said}");
        acme::deploy(&hub, "later", unrouted_diary()).await?;
        acme::await_healthy(&hub, "later").await?;

        // Nomad still lists the instance that was replaced before the restore.
        hub.api.delete("/tenants/acme/apps/diary").await?;
        within(Duration::from_mins(3), "the diary is gone", async || {
            ensure!(hub.api.status("/tenants/acme/apps/diary").await? == 404, "it is not");
            Ok(())
        })
        .await?;
        assert_eq!(deploy_diary(&hub, &aws).await?, word);
        hub.api.delete("/tenants/acme?force=true").await?;
        acme::await_gone(&hub, "/tenants/acme").await
    });
}

//! The last release's own programs run some apps, and are then replaced by today's.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{
    self as lab, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, StandIn, WEB_IMAGES, eventually,
    programs, throughout, under_load,
};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};
use crate::resources;

const SHOP: App = App::new("shop", &[]);

/// Longer than the agents' timer, so that every app has been reconciled again.
const QUIET: Duration = Duration::from_secs(40);

#[test]
#[ignore = "needs the last release's programs, which `make test-upgrade` builds"]
fn an_upgrade_restarts_no_job_and_the_next_change_brings_the_new_defaults() {
    lab::run_for(Duration::from_mins(10), async |lab| {
        ensure!(programs::product_dir() != programs::build_dir(), "run `make test-upgrade`");
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        move_in(&hub, &aws).await?;
        ensure!(kill_timeout(&aws).await? == 5, "these are not the last release's programs");

        let gcp = lab.cluster(ClusterSpec::new("gcp")).await?;
        hub.enrol(&gcp).await?;
        begin_rollout(&hub).await?;
        let volumes = async || aws.nomad().get("/volumes?type=host&namespace=*").await;
        let kept = volumes().await?;
        let upgrade = async {
            let before = footprints(&aws).await?;
            hub.upgrade().await?;
            hub.await_state("aws", "online").await?;
            ensure!(rollout_state(&hub).await? == "soaking", "the rollout is not under way");
            stays(&hub, &aws, &before).await?;

            // Older agents are sent a tenant that has been edited, with its new defaults.
            hub.api.patch("/tenants/beta", &json!({"quotas": {"apps": 9}})).await?;
            let before = edited(&hub, &aws, before).await?;
            for node in &aws.nodes {
                node.agent.upgrade().await?;
                stays(&hub, &aws, &before).await?;
            }

            gcp.node().agent.upgrade().await?;
            eventually("the rollout is complete", async || {
                let state = rollout_state(&hub).await?;
                ensure!(state == "complete", "it is {state}");
                Ok(())
            })
            .await?;
            ensure!(volumes().await? == kept, "the volumes have changed");
            let listed = hub.api.get("/tenants/acme/volumes").await?;
            ensure!(items(&listed["items"]).count() == items(&kept).count(), "{listed}");
            hub.api.patch("/tenants/acme/secrets/shop", &json!({"data": {"body": "next"}})).await?;
            eventually("the new value has rolled out", async || {
                ensure!(kill_timeout(&aws).await? == 30, "the job is as it was");
                aws.node().serves(&SHOP.host(), "next").await
            })
            .await?;
            acme::await_healthy(&hub, "shop").await
        };
        under_load(&aws.nodes, &SHOP.host(), "the upgrade", Box::pin(upgrade)).await.map(drop)
    });
}

/// `acme` has an app with a secret, a claim, a volume, a task and a schedule. `beta` has a plain
/// one, and every default. The load needs `acme` to have no rate limit.
async fn move_in(hub: &Hub, aws: &Cluster) -> Result<()> {
    acme::create(hub).await?;
    hub.api.post("/tenants", &json!({"name": "beta", "domain": "beta.example"})).await?;
    for node in &aws.nodes {
        node.import(StandIn::Redis).await?;
    }
    resources::claim(hub, "cache", json!({"class": "redis"})).await?;
    resources::await_ready(hub, "cache").await?;
    hub.api.put("/tenants/acme/secrets/shop", &json!({"data": {"body": "first"}})).await?;

    let web = |traits: Value| {
        let properties = json!({"image": WEB_IMAGES[0], "port": 8080, "memory": "32Mi"});
        json!({"name": "web", "type": "webservice", "properties": properties, "traits": traits})
    };
    let busybox = |name: &str, kind: &str, script: &str| {
        let properties =
            json!({"image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", script], "memory": "32Mi"});
        json!({"name": name, "type": kind, "properties": properties})
    };
    let mut files = busybox("files", "worker", "sleep 9999");
    let volume = json!({"type": "host", "source": "data", "mountPath": "/data"});
    files["traits"] = json!([{"type": "volume", "properties": volume}]);
    let mut report = busybox("report", "cron-task", "true");
    report["properties"]["schedule"] = json!("0 0 29 2 *");
    let site = web(json!([
        {"type": "scaler", "properties": {"replicas": 2}},
        {"type": "ingress", "properties": {"host": SHOP.host()}},
        {"type": "vault-secret", "properties": {"path": "shop", "env": {"BODY": "body"}}},
        {"type": "binding", "properties": {"resource": "cache", "env": {"REDIS_URL": "url"}}},
    ]));
    let shop = json!([site, files, report, busybox("migrate", "task", "true")]);
    hub.api.post("/tenants/acme/apps", &acme::application("shop", &shop)).await?;
    let blog = web(json!([{"type": "ingress", "properties": {"host": "blog.beta.example"}}]));
    hub.api.post("/tenants/beta/apps", &acme::application("blog", &json!([blog]))).await?;
    eventually("both apps are healthy", async || are_healthy(hub).await).await?;
    for node in &aws.nodes {
        eventually("shop is routed", async || node.serves(&SHOP.host(), "first").await).await?;
    }
    Ok(())
}

/// Leaves an app's second revision soaking on `aws`, with `gcp` yet to get it.
async fn begin_rollout(hub: &Hub) -> Result<()> {
    for (revision, nap, soak, phase) in
        [(1, "9998", "1s", "complete"), (2, "9999", "100s", "soaking")]
    {
        let properties = json!({"image": BUSYBOX_IMAGE, "cmd": ["sleep", nap], "memory": "32Mi"});
        let worker = json!([{"name": "main", "type": "worker", "properties": properties}]);
        let mut app = acme::application("wave", &worker);
        app["spec"]["policies"] = json!([
            {"name": "where", "type": "topology", "properties": {"clusters": ["aws", "gcp"]}},
            {"name": "how", "type": "rollout", "properties": {"batch": 1, "soak": soak}},
        ]);
        hub.api.post("/tenants/acme/apps", &app).await?;
        acme::await_app(hub, "wave", |app| {
            let first = &app["clusters"][0];
            app["rollout"]["state"] == phase
                && first["phase"] == "healthy"
                && first["revision"] == revision
        })
        .await?;
    }
    Ok(())
}

async fn rollout_state(hub: &Hub) -> Result<Value> {
    Ok(hub.api.get("/tenants/acme/apps/wave").await?["rollout"]["state"].clone())
}

async fn are_healthy(hub: &Hub) -> Result<()> {
    for path in ["/tenants/acme/apps/shop", "/tenants/beta/apps/blog"] {
        let app = hub.api.get(path).await?;
        ensure!(app["phase"] == "healthy", "{app}");
    }
    Ok(())
}

type Footprints = BTreeMap<String, Value>;

/// By job, what changes when it is registered anew or one of its containers is restarted.
async fn footprints(aws: &Cluster) -> Result<Footprints> {
    let (jobs, allocations) = (
        aws.nomad().get("/jobs?namespace=*").await?,
        aws.nomad().get("/allocations?namespace=*").await?,
    );
    let footprint = |job: &Value| {
        let own = items(&allocations).filter(|it| it["JobID"] == job["ID"]);
        let starts = own.map(|it| {
            let tasks = it["TaskStates"].as_object().into_iter().flatten();
            (it["ID"].to_string(), json!(tasks.map(|it| &it.1["StartedAt"]).collect::<Vec<_>>()))
        });
        json!({"index": job["JobModifyIndex"], "starts": starts.collect::<Footprints>()})
    };
    Ok(items(&jobs).map(|job| (job["ID"].to_string(), footprint(job))).collect())
}

/// Waits until the older agents have put `beta`'s new settings into its job's tags.
async fn edited(hub: &Hub, aws: &Cluster, before: Footprints) -> Result<Footprints> {
    eventually("beta's job has been updated", async || {
        let job = aws.nomad().get("/job/blog--web?namespace=tenant-beta").await?;
        ensure!(job["Version"] == 1 && job["Stable"] == true, "it is at {}", job["Version"]);
        are_healthy(hub).await
    })
    .await?;
    let after = footprints(aws).await?;
    let is_restarted = before.iter().any(|(job, it)| after[job]["starts"] != it["starts"]);
    ensure!(!is_restarted, "{before:?} became {after:?}");
    Ok(after)
}

async fn stays(hub: &Hub, aws: &Cluster, before: &Footprints) -> Result<()> {
    throughout(QUIET, "no job changes", async || {
        let now = footprints(aws).await?;
        ensure!(now == *before, "{before:?} became {now:?}");
        Ok(())
    })
    .await?;
    are_healthy(hub).await
}

/// In seconds.
async fn kill_timeout(aws: &Cluster) -> Result<u64> {
    let job = aws.nomad().get(&format!("/job/shop--web?namespace={NAMESPACE}")).await?;
    Ok(job["TaskGroups"][0]["Tasks"][0]["KillTimeout"].as_u64().unwrap_or_default() / 1_000_000_000)
}

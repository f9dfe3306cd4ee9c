//! A tenant works with its running app through the hub alone, on two real clusters.

mod exec;
mod logs;
mod orders;

use std::fs;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{
    self as lab, Api, Cluster, ClusterSpec, Hub, Lab, Reply, WEB_IMAGES, eventually,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{self, items};

const SHOP: &str = "/tenants/acme/apps/shop";
const HOST: &str = "shop.acme.example";
const TOKEN_FILE: &str = "nomad.token";

struct Scene {
    hub: Hub,
    /// Its agent has only the tokens that `setup` makes.
    aws: Cluster,
    gcp: Cluster,
}

#[test]
fn a_tenant_reads_and_enters_its_own_instances_and_no_others() {
    lab::run(async |lab| {
        let scene = Scene::start(lab).await?;
        the_clusters_lists_are_nomads(&scene).await?;
        logs::are_merged_and_narrowed(&scene).await?;
        exec::has_input_output_a_terminal_and_an_exit_code(&scene).await?;
        exec::ends_with_its_client_or_its_key(&scene).await?;
        another_tenant_gains_nothing_from_an_id(&scene).await?;
        logs::are_whole_without_a_cluster_that_has_yet_to_join(&scene).await
    });
}

#[test]
fn a_tenant_runs_scales_and_restarts_its_app() {
    lab::run(async |lab| {
        let scene = Scene::start(lab).await?;
        orders::a_run_starts_now_and_does_not_overlap(&scene).await?;
        orders::a_scale_is_no_drift_and_a_restart_drops_no_request(&scene).await
    });
}

#[test]
fn logs_outlast_an_outage_and_not_a_reader_that_stalls() {
    lab::run(async |lab| {
        let scene = Scene::start(lab).await?;
        logs::go_on_after_an_outage(&scene).await?;
        logs::a_reader_that_stalls_or_leaves_frees_everything(&scene).await?;
        logs::are_what_nomad_has_after_a_flood(&scene).await?;
        logs::end_with_their_app(&scene).await
    });
}

impl Scene {
    async fn start(lab: &Lab) -> Result<Self> {
        let token_file = lab.dir().join(TOKEN_FILE).display().to_string();
        let aws = ClusterSpec::new("aws").for_exec().agent_env("NOMAD_TOKEN_FILE", token_file);
        let (hub, aws, gcp) =
            tokio::try_join!(lab.hub(), lab.cluster(aws), lab.cluster(ClusterSpec::new("gcp")))?;
        use_the_writers_tokens(lab, &aws).await?;
        tokio::try_join!(hub.enrol(&aws), hub.enrol(&gcp))?;
        acme::create(&hub).await?;
        let scene = Self { hub, aws, gcp };
        scene.deploy("one").await?;
        Ok(scene)
    }

    /// `web` is on both clusters, and says `greeting` as it starts.
    async fn deploy(&self, greeting: &str) -> Result<()> {
        let script = format!("seq 3; echo {greeting}; echo '<b>oops</b>' >&2; exec serve");
        let mut web = component("web", "webservice", &["aws", "gcp"], &script);
        web["properties"]["port"] = json!(8080);
        web["properties"]["readinessProbe"] =
            json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1});
        web["traits"] = json!([{"type": "ingress", "properties": {"host": HOST}}]);
        let mut nightly = component("nightly", "cron-task", &["aws"], "echo reported; sleep 5");
        nightly["properties"]["schedule"] = json!("0 3 29 2 *");
        nightly["properties"]["concurrencyPolicy"] = json!("Forbid");
        acme::deploy(&self.hub, "shop", json!([web, nightly])).await?;
        acme::await_healthy(&self.hub, "shop").await.map(drop)
    }

    /// The ids of the instances of `web` that are running on `cluster`, with none on its way.
    async fn webs(&self, cluster: &str, count: usize) -> Result<Vec<String>> {
        eventually(&format!("{cluster} runs {count} of web"), async || {
            let path = format!("{SHOP}/instances?component=web&cluster={cluster}");
            let list = self.hub.api.get(&path).await?;
            let active: Vec<_> =
                items(&list["items"]).filter(|it| it["state"] != "complete").collect();
            let is_ready = |it: &&Value| it["state"] == "running" && it["healthy"] == true;
            ensure!(list["unreachable"] == json!([]), "{list}");
            ensure!(active.len() == count && active.iter().all(is_ready), "{list}");
            Ok(active.iter().filter_map(|it| Some(it["id"].as_str()?.to_owned())).collect())
        })
        .await
    }

    /// The hub's API with a new key, which is named after its role.
    async fn signed_in(&self, tenant: &str, role: &str) -> Result<Api> {
        let path = format!("/tenants/{tenant}/keys");
        let issued = self.hub.api.post(&path, &json!({"name": role, "role": role})).await?;
        let mut api = self.hub.api.clone();
        issued["key"].as_str().context("a key is text")?.clone_into(&mut api.token);
        Ok(api)
    }

    /// Newest first.
    async fn events(&self, kind: &str) -> Result<Vec<Value>> {
        let page = self.hub.api.get(&format!("/events?type={kind}")).await?;
        Ok(items(&page["items"]).cloned().collect())
    }
}

fn component(name: &str, kind: &str, clusters: &[&str], script: &str) -> Value {
    let properties = json!({"image": WEB_IMAGES[0], "cmd": ["sh", "-c", script], "cpu": "50m", "memory": "32Mi"});
    json!({"name": name, "type": kind, "targetClusters": clusters, "properties": properties})
}

async fn use_the_writers_tokens(lab: &Lab, aws: &Cluster) -> Result<()> {
    let (mut setup, out) = (aws.node().command("nomadpaas-agent")?, lab.dir().join("tokens"));
    setup.args(["setup", "--cluster", "aws", "--out"]).arg(&out);
    setup.env("NOMAD_ADDR", aws.nomad().url()).env("NOMAD_TOKEN", &aws.nomad().token);
    setup.env("CONSUL_HTTP_ADDR", aws.consul().url()).env("CONSUL_HTTP_TOKEN", &aws.consul().token);
    Finished::run(&mut setup).await?.success()?;
    let tokens = fs::read_to_string(out.join("writer.env"))?;
    let token = |name| tokens.lines().find_map(|line| line.strip_prefix(name)).context(name);
    fs::write(lab.dir().join(TOKEN_FILE), token("NOMAD_TOKEN=")?)?;
    aws.node().agent.use_consul_token(token("CONSUL_HTTP_TOKEN=")?)
}

async fn the_clusters_lists_are_nomads(scene @ Scene { hub, aws, .. }: &Scene) -> Result<()> {
    let node = hub.api.get("/clusters/aws/nodes").await?["items"][0].take();
    assert_eq!((&node["name"], &node["status"]), (&json!(aws.node().name()), &json!("ready")));
    assert_eq!((&node["eligible"], &node["resources"]["cpuMhz"]), (&json!(true), &json!(16_000)));

    // This job is named like a component's, but the platform does not own it.
    let task = json!({"Name": "t", "Driver": "docker", "Config": {"image": WEB_IMAGES[0]}});
    let group = json!({"Name": "g", "Networks": [{"Mode": "bridge"}], "Tasks": [task]});
    let job = json!({"ID": "shop--other", "Namespace": acme::NAMESPACE, "TaskGroups": [group]});
    aws.nomad().post("/jobs", &json!({"Job": job})).await?;
    let (mut jobs, mut query) = (Vec::new(), String::new());
    loop {
        let page = hub.api.get(&format!("/clusters/aws/jobs?limit=2{query}")).await?;
        jobs.extend(items(&page["items"]).map(|job| json!([job["id"], job["managed"]])));
        let Some(next) = page["next"].as_str() else { break };
        query = format!("&cursor={next}");
    }
    assert_eq!(
        json!(jobs),
        json!([["shop--nightly", true], ["shop--other", false], ["shop--web", true]])
    );

    let named = hub.api.get("/clusters/aws/jobs?name=OTHER").await?;
    assert_eq!(items(&named["items"]).map(|job| &job["id"]).collect::<Vec<_>>(), ["shop--other"]);

    let web = scene.webs("aws", 1).await?.remove(0);
    let all = hub.api.get("/clusters/aws/allocations?namespace=tenant-acme").await?;
    let found = items(&all["items"]).find(|it| it["id"] == web).context("web is not listed")?;
    assert_eq!((&found["job"], &found["status"]), (&json!("shop--web"), &json!("running")));
    assert_eq!(
        hub.api.get("/clusters/aws/allocations?namespace=default").await?["items"],
        json!([])
    );
    Ok(())
}

/// The other tenant has an app and a component of the same names, on the same cluster.
async fn another_tenant_gains_nothing_from_an_id(scene @ Scene { hub, .. }: &Scene) -> Result<()> {
    hub.api.post("/tenants", &json!({"name": "beta", "domain": "beta.example"})).await?;
    let beta = scene.signed_in("beta", "owner").await?;
    let own = json!([component("web", "worker", &["aws"], "echo beta; exec serve")]);
    beta.post("/tenants/beta/apps", &acme::application("shop", &own)).await?;
    let theirs = "/tenants/beta/apps/shop";
    eventually("beta reads its own logs, and only those", async || {
        let lines = logs::read(&beta, &format!("{theirs}/logs")).await?;
        ensure!(lines == ["aws web stdout beta"], "{lines:?}");
        Ok(())
    })
    .await?;

    let (web, commands) = (scene.webs("aws", 1).await?.remove(0), scene.events("app.exec").await?);
    let all = hub.api.get("/clusters/aws/allocations").await?;
    let unmanaged = items(&all["items"]).find(|it| it["job"] == "shop--other");
    let unmanaged = unmanaged.and_then(|it| it["id"].as_str()).context("it was not placed")?;
    for (api, app, id, status) in [
        (&beta, theirs, &*web, 404),
        (&beta, theirs, &web[..8], 404),
        (&beta, SHOP, &*web, 403),
        (&hub.api, SHOP, unmanaged, 404),
    ] {
        assert_eq!(api.status(&format!("{app}/logs?instance={id}")).await?, status);
        let path = format!("{app}/exec?instance={id}");
        assert_eq!(exec::refusal(api, &path).await?, status);
        let restart = api.request(Method::POST, &format!("{app}/restart"));
        assert_eq!(Reply::to(restart.json(&json!({"instance": id}))).await?.status, status);
    }
    assert_eq!(beta.status("/clusters/aws/allocations").await?, 403);
    assert_eq!(scene.events("app.exec").await?, commands);
    Ok(())
}

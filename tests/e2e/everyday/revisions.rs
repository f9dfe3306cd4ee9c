//! The hub records whether each revision became healthy or failed, and rollbacks use that.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Engine, Hub, Node, WEB_IMAGES, throughout};
use serde_json::{Value, json};

use crate::acme::{self, App, items};

const NEEDS_APPROVAL: &str = "  workflow: {steps: [{type: deploy, properties: {auto: false}}]}\n";

#[test]
fn every_replica_knows_which_revisions_were_healthy() {
    lab::run(async |lab| {
        let store = lab.store(Engine::Etcd).await?;
        let first = lab.hub_on(&store.url()).await?;
        let second = lab.twin_of(&first, "second", &store.url())?;
        second.start().await?;
        let aws = lab.cluster(ClusterSpec::new("aws")).await?;
        first.enrol(&aws).await?;
        acme::create(&first).await?;
        let (hubs, node) = ([&first, &second], aws.node());
        all_pass(tokio::join!(
            a_rollback_passes_over_a_crashed_revision(hubs, node),
            a_crashed_revision_is_neither_current_nor_promoted(&second, node),
            a_rollout_goes_back_past_a_crashed_revision(&first),
        ))
    });
}

#[test]
fn neither_a_pause_nor_a_dead_hub_takes_a_rollout_past_its_gates() {
    lab::run(async |lab| {
        let (hub, [aws, _gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;
        let (paused, late, aborted) = tokio::join!(
            the_end_of_a_pause_is_no_approval(&hub),
            a_late_wave_waits_for_approval(&hub),
            a_rollback_after_an_abort_picks_what_runs(&hub, aws.node()),
        );
        all_pass((paused, late, aborted, a_soak_waits_for_a_hub(&hub).await))
    });
}

#[test]
fn a_revision_that_was_stored_without_an_outcome_can_be_rolled_back_to() {
    lab::run(async |lab| {
        let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/0.1.0");
        let mut hub = lab.unstarted_hub("hub", "sqlite:")?;
        fs::create_dir(&hub.data_dir)?;
        for key in ["hub.key", "admin.key"] {
            fs::copy(release.join("hub").join(key), hub.data_dir.join(key))?;
        }
        hub.read_admin_key()?;
        hub.command(["restore", &release.join("hub.backup").to_string_lossy()]).await?.success()?;
        hub.start().await?;
        let plan = hub.api.post("/tenants/acme/apps/shop/rollback?dryRun=true", &json!({})).await?;
        ensure!(plan["restores"] == 1, "{plan}");
        Ok(())
    });
}

/// The cases share a lab, and one that fails does not hide the others.
fn all_pass<const N: usize>(cases: impl Into<[Result<()>; N]>) -> Result<()> {
    let errors = cases.into().into_iter().filter_map(Result::err);
    let errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

async fn cli(hub: &Hub, line: &str) -> Result<String> {
    hub.cli(line.split(' ')).await?.success()
}

async fn deploy(hub: &Hub, app: App) -> Result<()> {
    let file = format!("{}.yaml", app.name);
    hub.write(&file, &app.yaml())?;
    cli(hub, &format!("deploy -f {file} --tenant acme --wait")).await.map(drop)
}

async fn submit(hub: &Hub, yaml: String) -> Result<Value> {
    acme::submit(hub, "acme", yaml).await?.success()?.json()
}

/// Deploys a revision with another image and a migration that fails, and waits for the revert.
async fn crash(hub: &Hub, app: App) -> Result<()> {
    let properties = json!({
        "image": WEB_IMAGES[1], "cmd": ["sh", "-c", "exit 7"], "backoffLimit": 0,
        "cpu": "20m", "memory": "16Mi",
    });
    let task = json!({"name": "migrate", "type": "task", "properties": properties});
    // With the default host, it could run in another environment too.
    let yaml = app.yaml().replace(&format!("{{host: {}}}", app.host()), "{}");
    let yaml = yaml.replace(WEB_IMAGES[0], WEB_IMAGES[1]);
    submit(hub, format!("{yaml}    - {task}\n")).await?;
    app.await_phase(hub, "rolledBack").await.map(drop)
}

async fn steer(hub: &Hub, app: App, verb: &str) -> Result<Value> {
    let view = hub.api.post(&format!("{}/rollout/{verb}", app.path()), &json!({})).await?;
    Ok(view["rollout"].clone())
}

/// Checks one field of each revision, newest first.
async fn history_has(hub: &Hub, app: App, field: &str, expected: Value) -> Result<()> {
    let history = hub.api.get(&format!("{}/revisions", app.path())).await?;
    let found: Value = items(&history["items"]).map(|it| it[field].clone()).collect();
    ensure!(found == expected, "{field} of {} is {found}, not {expected}", app.name);
    Ok(())
}

/// Rolls back, and checks that this restores `revision`, which is the content of `app`.
async fn rolls_back_to(hub: &Hub, node: &Node, app: App, revision: u32) -> Result<()> {
    let said = cli(hub, &format!("rollback {} --tenant acme", app.name)).await?;
    let history = hub.api.get(&format!("{}/revisions", app.path())).await?;
    let restored = &history["items"][0]["restores"];
    ensure!(*restored == revision, "{} went back to {restored}, not {revision}", app.name);
    ensure!(said.contains(&format!("back to revision {revision}")), "{said}");
    app.await_phase(hub, "healthy").await?;
    app.await_served(node).await
}

/// Each step goes to the other replica as soon as the one before it has returned.
async fn a_rollback_passes_over_a_crashed_revision(hubs: [&Hub; 2], node: &Node) -> Result<()> {
    let ([first, second], shop) = (hubs, App::new("shop", &["aws"]));
    deploy(second, shop).await?;
    crash(first, shop.updated()).await?;
    deploy(second, shop.updated().updated()).await?;
    rolls_back_to(first, node, shop, 1).await?;
    history_has(second, shop, "outcome", json!(["healthy", "healthy", "rolledBack", "healthy"]))
        .await
}

async fn a_crashed_revision_is_neither_current_nor_promoted(hub: &Hub, node: &Node) -> Result<()> {
    let blog = App::new("blog", &["aws"]);
    deploy(hub, blog).await?;
    crash(hub, blog.updated()).await?;
    let components = cli(hub, "components blog --tenant acme").await?;
    let shows_what_runs = || {
        ensure!(
            components.contains(WEB_IMAGES[0]) && !components.contains("migrate"),
            "{components}"
        );
        Ok(())
    };
    let is_not_promoted = async || {
        let ended = hub.cli("promote blog --tenant acme --to prod".split(' ')).await?;
        ensure!(ended.code == Some(1) && ended.stderr.contains("is not healthy"), "{ended:?}");
        Ok(())
    };
    let current = history_has(hub, blog, "current", json!([false, true])).await;
    all_pass((current, shows_what_runs(), is_not_promoted().await))?;
    rolls_back_to(hub, node, blog, 1).await
}

async fn a_rollout_goes_back_past_a_crashed_revision(hub: &Hub) -> Result<()> {
    let news = App::new("news", &["aws"]);
    deploy(hub, news).await?;
    crash(hub, news.updated()).await?;
    submit(hub, news.updated().updated().yaml() + NEEDS_APPROVAL).await?;
    let rollout = steer(hub, news, "abort").await?;
    ensure!(rollout["fallback"] == 1, "news went back to {}", rollout["fallback"]);
    let is_back = |app: &Value| app["clusters"][0]["phase"] == "healthy";
    acme::await_app(hub, news.name, is_back).await?;
    history_has(hub, news, "current", json!([false, false, true])).await
}

async fn the_end_of_a_pause_is_no_approval(hub: &Hub) -> Result<()> {
    let wiki = App::new("wiki", &["aws"]);
    submit(hub, wiki.yaml() + NEEDS_APPROVAL).await?;
    steer(hub, wiki, "pause").await?;
    steer(hub, wiki, "resume").await?;
    stays_in(hub, wiki, "awaitingApproval").await?;
    steer(hub, wiki, "resume").await?;
    wiki.await_phase(hub, "healthy").await?;
    history_has(hub, wiki, "outcome", json!(["healthy"])).await
}

async fn a_late_wave_waits_for_approval(hub: &Hub) -> Result<()> {
    let mail = App::new("mail", &[]);
    let selector = json!({"clusterLabelSelector": {"mail": "yes"}});
    let policies = json!([{"name": "all", "type": "topology", "properties": selector}]);
    let step = json!({"type": "deploy", "properties": {"policies": ["all"], "auto": false}});
    let yaml = mail.yaml().replace("      targetClusters: []\n", "");
    cli(hub, "cluster label aws mail=yes").await?;
    submit(hub, format!("{yaml}  policies: {policies}\n  workflow: {{steps: [{step}]}}\n")).await?;
    cli(hub, "cluster label gcp mail=yes").await?;
    steer(hub, mail, "resume").await?;
    acme::await_app(hub, mail.name, |app| app["rollout"]["waves"][0]["state"] == "passed").await?;
    stays_in(hub, mail, "awaitingApproval").await?;
    steer(hub, mail, "resume").await?;
    mail.await_phase(hub, "healthy").await.map(drop)
}

async fn a_rollback_after_an_abort_picks_what_runs(hub: &Hub, node: &Node) -> Result<()> {
    let shop = App::new("shop", &["aws"]);
    deploy(hub, shop).await?;
    deploy(hub, shop.updated()).await?;
    submit(hub, shop.updated().updated().yaml() + NEEDS_APPROVAL).await?;
    steer(hub, shop, "abort").await?;
    rolls_back_to(hub, node, shop.updated(), 2).await
}

/// The hub is down for a wave's whole soak time. It must also still have the revisions' outcomes
/// afterwards.
async fn a_soak_waits_for_a_hub(hub: &Hub) -> Result<()> {
    const SOAK: Duration = Duration::from_secs(20);
    let docs = App::new("docs", &["aws"]);
    deploy(hub, docs).await?;
    let policy =
        json!([{"type": "rollout", "properties": {"soak": format!("{}s", SOAK.as_secs())}}]);
    submit(hub, format!("{}  policies: {policy}\n", docs.updated().yaml())).await?;
    acme::await_app(hub, docs.name, |app| app["rollout"]["state"] == "soaking").await?;
    hub.kill().await?;
    tokio::time::sleep(SOAK).await;
    hub.start().await?;
    acme::await_app(hub, docs.name, |app| app["clusters"][0]["phase"] == "healthy").await?;
    stays_in(hub, docs, "soaking").await?;
    docs.await_phase(hub, "healthy").await?;
    history_has(hub, docs, "outcome", json!(["healthy", "healthy"])).await
}

/// Watches for long enough that the hub looks at the rollout several times.
async fn stays_in(hub: &Hub, app: App, state: &str) -> Result<()> {
    throughout(Duration::from_secs(2), &format!("{} is {state}", app.name), async || {
        let view = hub.api.get(&app.path()).await?;
        let found = view["rollout"]["state"].as_str().context("it has no rollout")?;
        ensure!(found == state, "it is {found}");
        Ok(())
    })
    .await
}

//! A failure is found soon, and its cause is kept.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, WEB_IMAGES, eventually, within};
use serde_json::{Value, json};

use crate::acme::{self, NAMESPACE, await_app, deploy, items};

/// Several times what the agent takes to judge a revision, and well short of Nomad's own five
/// minutes.
const VERDICT: Duration = Duration::from_secs(150);

/// Nothing listens there on a node of the lab.
const MISSING_IMAGE: &str = "127.0.0.1:1/gone:1";
const LATE_IMAGE: &str = "127.0.0.1:1/late:1";

/// What a failing container prints. Only its output has the word, and not its script. It then
/// pauses, since on a busy node Nomad stops reading a container before it has all the output.
const LAST_WORDS: &str = "echo boom-$((6*7)) >&2; sleep 1";
const PRINTED: &str = "boom-42";

fn component(name: &str, kind: &str, script: &str) -> Value {
    let properties = json!({"image": WEB_IMAGES[0], "cmd": ["sh", "-c", script], "cpu": "20m", "memory": "16Mi"});
    json!({"name": name, "type": kind, "properties": properties})
}

fn with(mut component: Value, property: &str, value: Value) -> Value {
    component["properties"][property] = value;
    component
}

fn worker(script: &str) -> Value {
    component("main", "worker", script)
}

/// It is ready once it serves `path`.
fn probed(script: &str, path: &str) -> Value {
    let probe = json!({"httpGet": {"path": path, "port": 8080}, "periodSeconds": 1});
    with(worker(script), "readinessProbe", probe)
}

fn recreated(mut component: Value) -> Value {
    let strategy = json!({"strategy": {"type": "Recreate"}});
    component["traits"] = json!([{"type": "k8s-update-strategy", "properties": strategy}]);
    component
}

/// Waits until the app is in `phase`, with each of `parts` in its message.
async fn await_verdict(hub: &Hub, name: &str, phase: &str, parts: &[&str]) -> Result<()> {
    within(VERDICT, &format!("{name} is {phase} with {parts:?}"), async || {
        let app = hub.api.get(&format!("/tenants/acme/apps/{name}")).await?;
        let message = app["message"].as_str().unwrap_or_default();
        ensure!(app["phase"] == phase && parts.iter().all(|it| message.contains(it)), "{app}");
        Ok(())
    })
    .await
}

/// Runs a CLI command, and returns its standard output and error.
async fn cli(hub: &Hub, command: &str, app: &str) -> Result<String> {
    let finished = hub.cli([command, app, "--tenant", "acme"]).await?;
    let notes = finished.stderr.clone();
    Ok(finished.success()? + &notes)
}

/// Waits until one line of what the command prints has all of `parts`.
async fn await_line(hub: &Hub, command: &str, app: &str, parts: &[&str]) -> Result<()> {
    eventually(&format!("`{command} {app}` prints {parts:?}"), async || {
        let printed = cli(hub, command, app).await?;
        ensure!(printed.lines().any(|line| parts.iter().all(|it| line.contains(it))), "{printed}");
        Ok(())
    })
    .await
}

#[test]
fn a_crash_loop_or_a_missing_image_is_reverted_soon_and_a_slow_start_is_not() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let daemon = |script| component("main", "daemon", script);
        let (good, crash) = (|| worker("exec serve"), format!("{LAST_WORDS}; exit 3"));
        let missing = |it| with(it, "image", json!(MISSING_IMAGE));
        let migration = missing(component("migrate", "task", "true"));
        // It crashes twice, and then takes longer to start than a crash loop takes to fail.
        let slow = "echo >>/alloc/n; [ $(wc -l </alloc/n) -gt 2 ] || exit 1; sleep 45; exec serve";
        let apps = [
            ("crash", good(), json!([probed(&crash, "/healthz")]), "exit code 3"),
            ("image", recreated(good()), json!([recreated(missing(good()))]), "Failed to pull"),
            ("task", good(), json!([migration, good()]), "Failed to pull"),
            ("daemon", daemon("exec serve"), json!([daemon("exit 4")]), "exit code 4"),
            ("slow", good(), json!([probed(slow, "/healthz")]), ""),
        ];
        for (name, first, ..) in &apps {
            deploy(&hub, name, json!([first])).await?;
        }
        for (name, _, second, _) in &apps {
            acme::await_healthy(&hub, name).await?;
            deploy(&hub, name, second.clone()).await?;
        }
        for (name, .., cause) in &apps[..4] {
            await_verdict(&hub, name, "rolledBack", &["back on revision 1", "1 of 1 ready", cause])
                .await?;
        }
        await_verdict(&hub, "slow", "healthy", &[]).await?;

        await_line(&hub, "ps", "crash", &["failed", " 2 ", WEB_IMAGES[0], "exit code 3"]).await?;
        await_line(&hub, "ps", "crash", &["running", " 1 ", WEB_IMAGES[0]]).await?;
        await_line(&hub, "ps", "image", &["failed", " 2 ", MISSING_IMAGE]).await?;
        aws.nomad().put("/system/gc", &json!({})).await?;
        for command in ["status", "logs"] {
            await_line(&hub, command, "crash", &["revision 2 failed on aws", "exit code 3"])
                .await?;
            await_line(&hub, command, "crash", &[PRINTED]).await?;
        }

        deploy(&hub, "crash", json!([worker("exec serve fixed")])).await?;
        acme::await_healthy(&hub, "crash").await?;
        assert!(!cli(&hub, "logs", "crash").await?.contains("revision 2 failed"));
        Ok(())
    });
}

#[test]
fn a_first_revision_reads_failed_and_recovers_even_after_nomad_has_given_up() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        deploy(&hub, "late", json!([with(worker("exec serve"), "image", json!(LATE_IMAGE))]))
            .await?;
        deploy(&hub, "greedy", json!([worker("x=x; while true; do x=$x$x; done")])).await?;
        await_verdict(&hub, "greedy", "failed", &["ran out of memory"]).await?;
        await_line(&hub, "ps", "greedy", &["failed", "ran out of memory"]).await?;
        hub.api.delete("/tenants/acme/apps/greedy").await?;
        await_verdict(&hub, "late", "failed", &["Failed to pull"]).await?;

        // This is what Nomad does when a deployment's five minutes are up.
        let job = |under| format!("/job/late--main{under}?namespace={NAMESPACE}");
        let deployment = aws.nomad().get(&job("/deployment")).await?["ID"].take();
        let id = deployment.as_str().context("the job has a deployment")?;
        let fail = format!("/deployment/fail/{id}?namespace={NAMESPACE}");
        aws.nomad().post(&fail, &json!({"DeploymentID": id})).await?;
        await_verdict(&hub, "late", "failed", &["Failed to pull", "trying it again"]).await?;

        aws.node().tag_image(WEB_IMAGES[0], LATE_IMAGE).await?;
        await_verdict(&hub, "late", "healthy", &[]).await?;
        assert_eq!(hub.api.get("/events?type=app.drift").await?["items"], json!([]));
        Ok(())
    });
}

#[test]
fn a_purged_migration_still_shows_its_cause_and_lines_until_its_app_is_gone() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        deploy(&hub, "ledger", json!([worker("exec serve")])).await?;
        acme::await_healthy(&hub, "ledger").await?;
        let migration = component("migrate", "task", &format!("seq 99; {LAST_WORDS}; exit 7"));
        let migration = with(migration, "backoffLimit", json!(0));
        deploy(&hub, "ledger", json!([migration, worker("exec serve")])).await?;
        await_verdict(&hub, "ledger", "rolledBack", &["exit code 7"]).await?;
        await_purged(&aws, "ledger--migrate").await?;

        for command in ["logs", "status"] {
            await_line(&hub, command, "ledger", &[PRINTED]).await?;
            await_line(&hub, command, "ledger", &["revision 2 failed on aws", "exit code 7"])
                .await?;
        }
        let logs = cli(&hub, "logs", "ledger").await?;
        assert!(logs.contains("| 50\n") && !logs.contains("| 49\n"), "{logs}");
        await_line(&hub, "ps", "ledger", &["migrate", "failed", " 2 ", "exit code 7"]).await?;
        for path in ["/tenants/acme/apps/ledger", "/tenants/acme/apps/ledger/instances", "/events"]
        {
            assert!(!hub.api.get(path).await?.to_string().contains(PRINTED), "{path}");
        }

        // The worker is not restarted, and is part of the new revision all the same.
        deploy(&hub, "ledger", json!([component("migrate", "task", "true"), worker("exec serve")]))
            .await?;
        acme::await_healthy(&hub, "ledger").await?;
        let workers = hub.api.get("/tenants/acme/apps/ledger/instances?component=main").await?;
        assert_eq!(items(&workers["items"]).map(|it| &it["revision"]).collect::<Vec<_>>(), [3]);

        let migration = with(component("migrate", "task", "exit 8"), "backoffLimit", json!(0));
        deploy(&hub, "ledger", json!([migration, worker("exec serve")])).await?;
        await_verdict(&hub, "ledger", "rolledBack", &["exit code 8"]).await?;
        let kept = ["failures", "job-history"].map(|it| format!("/kv/nomadpaas/aws/{it}/?keys"));
        for path in &kept {
            assert_eq!(aws.consul().status(path).await?, 200, "{path}");
        }
        hub.api.delete("/tenants/acme/apps/ledger").await?;
        acme::await_gone(&hub, "/tenants/acme/apps/ledger").await?;
        for path in &kept {
            assert_eq!(aws.consul().status(path).await?, 404, "{path}");
        }
        Ok(())
    });
}

async fn await_purged(cluster: &Cluster, job: &str) -> Result<()> {
    eventually(&format!("{job} is purged"), async || {
        let status = cluster.nomad().status(&format!("/job/{job}?namespace={NAMESPACE}")).await?;
        ensure!(status == 404, "Nomad answers {status}");
        Ok(())
    })
    .await
}

#[test]
fn a_probe_that_has_never_passed_says_why_on_any_node() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        // The writer's own Consul knows nothing of the checks on the other node.
        let lock = aws.consul().get("/kv/nomadpaas/aws/writer").await?;
        let session = lock[0]["Session"].as_str().context("there is a writer")?;
        let writer = aws.consul().get(&format!("/session/info/{session}")).await?[0]["Node"].take();
        let nodes = aws.nomad().get("/nodes").await?;
        let node = items(&nodes).find(|it| it["Name"] == writer).and_then(|it| it["ID"].as_str());
        let path = format!("/node/{}/eligibility", node.context("the writer is on a node")?);
        aws.nomad().post(&path, &json!({"Eligibility": "ineligible"})).await?;

        let probe = |action| with(worker("exec serve"), "readinessProbe", action);
        let apps = [
            ("http", probed("exec serve", "/absent"), "HTTP GET /absent: 404 Not Found"),
            ("tcp", probe(json!({"tcpSocket": {"port": 81}})), "TCP port 81: Connection refused"),
        ];
        for (name, component, _) in &apps {
            deploy(&hub, name, json!([component])).await?;
        }
        for (name, _, cause) in apps {
            let says_why =
                |app: &Value| app["message"].as_str().is_some_and(|it| it.contains(cause));
            let app = await_app(&hub, name, says_why).await?;
            assert!(app["phase"] == "progressing" && !app.to_string().contains("<HTML>"), "{app}");
        }
        Ok(())
    });
}

#[test]
fn a_new_tenants_worker_that_is_stopped_by_hand_does_not_wait_for_the_timer() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        // The writer has opened its event stream by the time that it has provisioned a tenant.
        hub.api.post("/tenants", &json!({"name": "first", "domain": "first.example"})).await?;
        eventually("a namespace is made", async || {
            aws.nomad().get("/namespace/tenant-first").await
        })
        .await?;
        acme::create(&hub).await?;
        deploy(&hub, "shop", json!([worker("exec serve")])).await?;
        acme::await_healthy(&hub, "shop").await?;

        let job = format!("/job/shop--main?namespace={NAMESPACE}");
        aws.nomad().delete(&job).await?;
        // The timer's next pass is 30 s after the one that found the app healthy.
        within(Duration::from_secs(20), "the job is restored", async || {
            ensure!(aws.nomad().get(&job).await?["Stop"] == false, "it is stopped");
            Ok(())
        })
        .await
    });
}

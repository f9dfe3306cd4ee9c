//! What an application file produces, from the hub down to its containers.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    self as lab, BUSYBOX_IMAGE, Cluster, ClusterSpec, Hub, eventually, throughout,
};
use serde_json::{Value, json};

use crate::acme::{self, NAMESPACE, await_app, await_healthy, deploy, items};

/// A component that runs `script` in the lab's busybox.
fn component(name: &str, kind: &str, script: &str) -> Value {
    let properties = json!({"image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", script], "cpu": "20m", "memory": "16Mi"});
    json!({"name": name, "type": kind, "properties": properties, "traits": []})
}

/// Sets the value at a path of keys, and gives the whole back.
fn with(mut value: Value, path: &str, new: Value) -> Value {
    *path.split('.').fold(&mut value, |value, key| &mut value[key]) = new;
    value
}

const IDLE: &str = "trap 'exit 0' TERM; sleep 9999 & wait";

async fn job(cluster: &Cluster, id: &str, under: &str) -> Result<Value> {
    cluster.nomad().get(&format!("/job/{id}{under}?namespace={NAMESPACE}")).await
}

async fn allocations(cluster: &Cluster, id: &str) -> Result<Vec<String>> {
    let all = job(cluster, id, "/allocations").await?;
    let mut ids: Vec<_> =
        items(&all).filter_map(|it| Some(it["ID"].as_str()?.to_owned())).collect();
    ids.sort();
    Ok(ids)
}

async fn jobs(cluster: &Cluster, prefix: &str) -> Result<Value> {
    cluster.nomad().get(&format!("/jobs?namespace={NAMESPACE}&prefix={prefix}")).await
}

async fn deploy_example(hub: &Hub, file: &str) -> Result<String> {
    let text =
        fs::read_to_string(format!("{}/../examples/{file}.yaml", env!("CARGO_MANIFEST_DIR")))?;
    let reply = acme::submit(hub, "acme", text.replace("busybox:1.37", BUSYBOX_IMAGE))
        .await?
        .success()?
        .json()?;
    assert_eq!(reply["warnings"], json!([]), "{file}");
    Ok(reply["app"]["name"].as_str().context("an app has a name")?.to_owned())
}

#[test]
fn the_example_of_each_type_runs_and_a_group_still_reaches_itself_on_another_node() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        let mut names = Vec::new();
        for file in
            ["webservice", "worker", "task", "cron-task", "daemon", "service-group", "kubevela"]
        {
            names.push(deploy_example(&hub, file).await?);
        }
        for name in &names {
            await_healthy(&hub, name).await?;
        }
        for (host, body) in [("site", "a webservice"), ("vela", "KubeVela"), ("assistant", "tools")]
        {
            let (host, body) = (format!("{host}.acme.example"), format!("Hello from {body}"));
            eventually(&host, async || aws.node().serves(&host, &body).await).await?;
        }
        assert_eq!(allocations(&aws, "monitor--load").await?.len(), 2, "a daemon is on every node");

        aws.nomad()
            .post(
                &format!("/job/reports--nightly/periodic/force?namespace={NAMESPACE}"),
                &json!({}),
            )
            .await?;
        eventually("the cron-task's run completes", async || {
            let runs = jobs(&aws, "reports--nightly/").await?;
            ensure!(runs[0]["JobSummary"]["Summary"]["nightly"]["Complete"] == 1, "{runs}");
            Ok(())
        })
        .await?;

        let before = await_healthy(&hub, "assistant").await?["clusters"][0]["endpoints"].clone();
        assert_eq!(items(&before).map(|it| &it["name"]).collect::<Vec<_>>(), ["front", "tools"]);
        let first = &job(&aws, "assistant--stack", "/allocations").await?[0];
        let node = first["NodeID"].as_str().context("it has a node")?;
        aws.nomad()
            .post(&format!("/node/{node}/eligibility"), &json!({"Eligibility": "ineligible"}))
            .await?;
        aws.nomad()
            .post(
                &format!("/allocation/{}/stop", first["ID"].as_str().context("it has an ID")?),
                &json!({}),
            )
            .await?;
        let node_of = |endpoints: &Value| {
            endpoints[0]["address"].as_str().and_then(|it| Some(it.split_once(':')?.0.to_owned()))
        };
        await_app(&hub, "assistant", |app| {
            let now = node_of(&app["clusters"][0]["endpoints"]);
            app["phase"] == "healthy" && now.is_some() && now != node_of(&before)
        })
        .await?;
        eventually("it answers again", async || {
            aws.node().serves("assistant.acme.example", "Hello from tools").await
        })
        .await
    });
}

#[test]
fn a_volume_outlives_its_app_unless_it_is_asked_not_to() {
    lab::run(async |lab| {
        let spec = ClusterSpec::new("aws").agent_config("datacenters = ['far.away', 'dc*']");
        let (hub, [aws]) = lab.fleet([spec]).await?;
        acme::create(&hub).await?;
        let volumes =
            async || aws.nomad().get(&format!("/volumes?type=host&namespace={NAMESPACE}")).await;
        for (starts, query, left) in [(1, "", 1), (2, "?volumes=true", 0)] {
            await_healthy(&hub, &deploy_example(&hub, "volume").await?).await?;
            let page = eventually("it is served", async || {
                aws.node().get("diary.acme.example", "/").await?.success()
            });
            assert_eq!(page.await?.body.lines().count(), starts);
            hub.api.delete(&format!("/tenants/acme/apps/diary{query}")).await?;
            acme::await_gone(&hub, "/tenants/acme/apps/diary").await?;
            assert_eq!(items(&volumes().await?).count(), left);
        }
        Ok(())
    });
}

#[test]
fn a_task_runs_once_per_spec_and_its_dependant_waits_for_it() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let books = with(component("books", "worker", IDLE), "dependsOn", json!(["migrate"]));
        let ledger = |script| json!([component("migrate", "task", script), books]);

        deploy(&hub, "ledger", with_retries_off(ledger("exit 7"))).await?;
        let failed =
            await_app(&hub, "ledger", |app| app["phase"] == "failed").await?["message"].to_string();
        assert!(
            failed.contains("exit code 7") && failed.contains("books: waiting for migrate"),
            "{failed}"
        );
        assert_eq!(items(&jobs(&aws, "ledger--books").await?).count(), 0);

        deploy(&hub, "ledger", ledger("true")).await?;
        await_healthy(&hub, "ledger").await?;
        eventually("Nomad has collected the task", async || {
            aws.nomad().put("/system/gc", &json!({})).await?;
            ensure!(items(&jobs(&aws, "ledger--migrate").await?).count() == 0, "it is still there");
            Ok(())
        })
        .await?;
        aws.node().agent.restart().await?;
        await_healthy(&hub, "ledger").await?;
        throughout(Duration::from_secs(3), "the task stays finished", async || {
            ensure!(items(&jobs(&aws, "ledger--migrate").await?).count() == 0, "it runs again");
            Ok(())
        })
        .await?;

        deploy(&hub, "ledger", ledger("echo again")).await?;
        await_healthy(&hub, "ledger").await?;
        assert_eq!(allocations(&aws, "ledger--migrate").await?.len(), 1);
        Ok(())
    });
}

fn with_retries_off(mut components: Value) -> Value {
    components[0]["properties"]["backoffLimit"] = json!(0);
    components
}

#[test]
fn a_new_type_replaces_the_job_with_its_runs_and_an_autoscaled_count_survives() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let cron =
            with(component("work", "cron-task", IDLE), "properties.schedule", json!("0 0 1 1 *"));
        deploy(&hub, "shop", json!([cron])).await?;
        await_healthy(&hub, "shop").await?;
        aws.nomad()
            .post(&format!("/job/shop--work/periodic/force?namespace={NAMESPACE}"), &json!({}))
            .await?;
        eventually("a run is under way", async || {
            let runs = jobs(&aws, "shop--work/").await?;
            ensure!(runs[0]["JobSummary"]["Summary"]["work"]["Running"] == 1, "{runs}");
            Ok(())
        })
        .await?;

        let scaled = |max: u32| {
            let scaler = json!([{"type": "scaler", "properties": {"min": 1, "max": max}}]);
            json!([with(component("work", "worker", IDLE), "traits", scaler)])
        };
        deploy(&hub, "shop", scaled(5)).await?;
        await_healthy(&hub, "shop").await?;
        let all = jobs(&aws, "shop--").await?;
        assert_eq!(items(&all).map(|it| &it["Type"]).collect::<Vec<_>>(), ["service"]);

        let scale = json!({"Count": 3, "Target": {"Group": "work"}});
        aws.nomad().post(&format!("/job/shop--work/scale?namespace={NAMESPACE}"), &scale).await?;
        await_app(&hub, "shop", |app| {
            app["phase"] == "healthy" && app["message"].to_string().contains("3 of 3")
        })
        .await?;
        assert_eq!(job(&aws, "shop--work", "").await?["Version"], 1, "scaling is no drift");
        for (max, count) in [(4, 3), (2, 2)] {
            deploy(&hub, "shop", scaled(max)).await?;
            await_healthy(&hub, "shop").await?;
            assert_eq!(job(&aws, "shop--work", "").await?["TaskGroups"][0]["Count"], count);
        }
        Ok(())
    });
}

#[test]
fn neither_scale_nor_ingress_nor_a_sibling_restarts_anything_and_text_arrives_as_written() {
    lab::run(async |lab| {
        const TEXT: &str = "${X} $$ $${NOMAD_JOB_ID} %{a} {{ env \"HOME\" }} 'one'\n\"two\" 🎉";
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let shop = |replicas: u32, host: &str, sibling: &str| {
            let mut web = component("web", "webservice", r#"exec serve "$0|$TEXT""#);
            web["properties"]["args"] = json!([TEXT]);
            web["properties"]["env"] = json!({"TEXT": TEXT});
            web["properties"]["port"] = json!(8080);
            web["traits"] = json!([
                {"type": "scaler", "properties": {"replicas": replicas}},
                {"type": "ingress", "properties": {"host": host}},
            ]);
            json!([web, component("queue", "worker", &format!("echo {sibling}; {IDLE}"))])
        };
        let mut seen = Vec::new();
        for (replicas, host, sibling) in
            [(1, "a", "v1"), (2, "a", "v1"), (2, "b", "v1"), (2, "b", "v2")]
        {
            let host = format!("{host}.acme.example");
            deploy(&hub, "shop", shop(replicas, &host, sibling)).await?;
            await_healthy(&hub, "shop").await?;
            eventually(&host, async || aws.node().serves(&host, &format!("{TEXT}|{TEXT}")).await)
                .await?;
            seen.push((
                allocations(&aws, "shop--web").await?,
                allocations(&aws, "shop--queue").await?.len(),
            ));
        }
        let counts: Vec<_> = seen.iter().map(|(web, queue)| (web.len(), *queue)).collect();
        assert_eq!(counts, [(1, 1), (2, 1), (2, 1), (2, 2)], "allocations ever made");
        let web = job(&aws, "shop--web", "/allocations").await?;
        assert!(
            items(&web)
                .all(|it| it["ClientStatus"] == "running"
                    && it["TaskStates"]["web"]["Restarts"] == 0),
            "{web}"
        );
        Ok(())
    });
}

#[test]
fn each_way_to_fail_reaches_the_apps_message() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let worker = |script| component("main", "worker", script);
        let huge = |kind| with(component("main", kind, IDLE), "properties.memory", json!("900Gi"));
        let elsewhere = json!([{"type": "affinity", "properties": {"cloud": "moon"}}]);
        let probe = json!({"httpGet": {"path": "/nothing", "port": 8080}, "periodSeconds": 1});
        let process = json!({"driver": "raw_exec", "cmd": ["/bin/true"]});
        let cases = [
            ("room", huge("worker"), "not enough memory on 1 node"),
            ("daemon", huge("daemon"), "not enough memory on 1 node"),
            (
                "cron",
                with(huge("cron-task"), "properties.schedule", json!("0 0 1 1 *")),
                "not enough memory",
            ),
            ("cloud", with(worker(IDLE), "traits", elsewhere), "${meta.cloud} = moon"),
            (
                "image",
                with(worker(IDLE), "properties.image", json!("127.0.0.1:1/gone:1")),
                "Failed to pull `127.0.0.1:1/gone:1`",
            ),
            ("exit", worker("exit 42"), "exit code 42"),
            ("memory", worker("x=x; while true; do x=$x$x; done"), "ran out of memory"),
            (
                "check",
                with(worker("exec serve"), "properties.readinessProbe", probe),
                r#"the check "readiness of main" is failing: HTTP GET /nothing: 404"#,
            ),
            ("driver", with(worker(IDLE), "properties", process), "allowedDrivers"),
        ];
        for (name, component, _) in &cases {
            deploy(&hub, name, json!([component])).await?;
        }
        await_healthy(&hub, "cron").await?;
        aws.nomad()
            .post(&format!("/job/cron--main/periodic/force?namespace={NAMESPACE}"), &json!({}))
            .await?;
        for (name, _, cause) in cases {
            let app = await_app(&hub, name, |app| {
                app["message"].as_str().is_some_and(|it| it.contains(cause))
            })
            .await?;
            assert_ne!(app["phase"], "healthy");
            println!("{name}: {}", app["message"]);
        }
        Ok(())
    });
}

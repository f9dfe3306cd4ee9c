//! A plan says what the deploy then does, and itself does nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, Cluster, ClusterSpec, Hub, WEB_IMAGES, eventually};
use serde_json::{Value, json};

use crate::acme::{self, NAMESPACE, items};

#[test]
fn the_plans_counts_are_what_the_deploy_then_does() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let mut shop = Shop::new(&hub, &aws);
        eventually("the tenant is on aws", async || {
            let plan = shop.plan("").await?;
            ensure!(plan["clusters"][0]["checked"] == true, "{plan}");
            Ok(())
        })
        .await?;

        counts_hold_for_each_kind_of_change(&mut shop).await?;
        what_cannot_run_is_named(&mut shop).await?;
        a_new_environment_is_planned_and_not_made(&mut shop).await?;

        aws.node().agent.stop().await?;
        hub.await_state("aws", "offline").await?;
        let plan = shop.plan("").await?["clusters"][0].take();
        assert_eq!((&plan["checked"], &plan["jobs"]), (&json!(false), &json!([])));
        assert_eq!(plan["message"], "its writer is not connected");
        Ok(())
    });
}

async fn counts_hold_for_each_kind_of_change(shop: &mut Shop<'_>) -> Result<()> {
    let created = ["node create start 1", "reader create start 1", "side create start 1"];
    shop.plan_and_deploy(&[&created[..], &["web create start 2"]].concat()).await?;
    shop.plan_and_deploy(&[]).await?;

    // Nomad's own plan shows one canary for this, and nothing replaced.
    shop.part("web")["properties"]["image"] = json!(WEB_IMAGES[1]);
    shop.part("node")["properties"]["image"] = json!(WEB_IMAGES[1]);
    shop.secret()["stringData"]["unread"] = json!("new");
    shop.plan_and_deploy(&["node update restart 1", "web update restart 2"]).await?;

    shop.part("web")["traits"][1]["properties"]["pathPrefix"] = json!("/shop");
    shop.secret()["stringData"]["salt"] = json!("new");
    let plan = shop.plan_and_deploy(&["reader update restart 1", "web update inPlace 2"]).await?;
    let routes = json!([
        {"action": "remove", "what": "http://shop.acme.example/"},
        {"action": "add", "what": "http://shop.acme.example/shop"},
    ]);
    assert_eq!(plan["clusters"][0]["routes"], routes);

    shop.part("web")["traits"][0]["properties"]["replicas"] = json!(3);
    shop.components.remove("reader");
    shop.plan_and_deploy(&["reader remove stop 1", "web update inPlace 2 start 1"]).await?;

    shop.part("web")["traits"][0]["properties"]["replicas"] = json!(1);
    shop.part("web")["properties"]["image"] = json!(WEB_IMAGES[0]);
    shop.part("node")["type"] = json!("worker");
    let expected = ["node update start 1 stop 1", "web update restart 1 stop 2"];
    let plan = shop.plan_and_deploy(&expected).await?;
    assert_eq!(
        (&plan["quota"]["before"]["cpuMhz"], &plan["quota"]["after"]["cpuMhz"]),
        (&json!(250), &json!(150))
    );
    Ok(())
}

async fn what_cannot_run_is_named(shop: &mut Shop<'_>) -> Result<()> {
    let mut huge = component("huge", "worker", &json!([scaler(3)]));
    huge["properties"]["cpu"] = json!("9000MHz");
    let mut bare = component("bare", "worker", &json!([]));
    bare["properties"] = json!({"driver": "raw_exec", "cmd": ["/bin/true"]});
    shop.components.extend([("huge", huge), ("bare", bare)]);
    let plan = shop.plan("").await?;
    assert_eq!(promised(&plan), ["bare refused", "huge create start 3 unplaced 2"]);
    let messages: Vec<_> = items(&plan["clusters"][0]["jobs"]).map(|job| &job["message"]).collect();
    assert_eq!(messages[0], "the driver raw_exec is not among the agent's allowedDrivers");
    assert_eq!(messages[1], "it cannot be placed: not enough cpu on 1 node");
    shop.components.retain(|name, _| *name == "side");
    Ok(())
}

/// The default environment has a job of the same ID, and the volume does not exist yet.
async fn a_new_environment_is_planned_and_not_made(shop: &mut Shop<'_>) -> Result<()> {
    let volume = json!({"type": "host", "source": "data", "mountPath": "/data"});
    shop.part("side")["traits"] = json!([{"type": "volume", "properties": volume}]);
    let plan = shop.plan("&env=test").await?;
    assert_eq!(promised(&plan), ["side create start 1"]);
    let access = &plan["clusters"][0]["access"];
    assert_eq!(
        access[0],
        json!({"action": "add", "what": "the Nomad namespace tenant-acme--test"})
    );
    assert_eq!(shop.aws.nomad().status("/namespace/tenant-acme--test").await?, 404);
    let volumes = shop.aws.nomad().get("/volumes?type=host&namespace=*").await?;
    assert_eq!(items(&volumes).count(), 0);
    Ok(())
}

fn component(name: &str, kind: &str, traits: &Value) -> Value {
    let properties = json!({"image": WEB_IMAGES[0], "cpu": "50m", "memory": "32Mi"});
    json!({"name": name, "type": kind, "targetClusters": ["aws"], "properties": properties, "traits": traits})
}

fn scaler(replicas: u32) -> Value {
    json!({"type": "scaler", "properties": {"replicas": replicas}})
}

/// What the plan says of each job that changes, such as `web update restart 2`.
fn promised(plan: &Value) -> Vec<String> {
    let jobs = items(&plan["clusters"][0]["jobs"]).map(|job| {
        let kinds = ["inPlace", "restart", "start", "stop", "unplaced"].into_iter();
        let counts = kinds.map(|kind| (kind, &job["instances"][kind])).filter(|(_, n)| **n != 0);
        let counts = counts.map(|(kind, count)| format!(" {kind} {count}"));
        let words = [format!("{} {}", job["component"], job["action"])].into_iter().chain(counts);
        words.collect::<String>().replace('"', "")
    });
    let mut jobs: Vec<_> = jobs.filter(|job| !job.ends_with(" unchanged")).collect();
    jobs.sort();
    jobs
}

/// A running allocation, by its ID.
type Running = BTreeMap<String, Allocation>;

#[derive(Debug, PartialEq)]
struct Allocation {
    component: String,
    is_system: bool,
    version: u64,
    restarts: u64,
}

/// What became of a component's instances, in the plan's terms.
fn done(component: &str, before: &Running, after: &Running) -> Value {
    let count = |one: &Running,
                 other: &Running,
                 test: fn(&Allocation, Option<&Allocation>) -> bool| {
        one.iter().filter(|(id, it)| it.component == component && test(it, other.get(*id))).count()
    };
    let gone = count(before, after, |_, now| now.is_none());
    let new = count(after, before, |_, then| then.is_none());
    let restarted =
        count(before, after, |then, now| now.is_some_and(|it| it.restarts > then.restarts));
    let updated = count(before, after, |then, now| now.is_some_and(|it| it.version > then.version));
    let [was_system, is_system] =
        [before, after].map(|all| all.values().any(|it| it.component == component && it.is_system));
    let replaced = if was_system == is_system { gone.min(new) } else { 0 };
    json!({
        "start": new - replaced,
        "restart": replaced + restarted,
        "inPlace": updated,
        "stop": gone - replaced,
        "unplaced": 0,
    })
}

struct Shop<'a> {
    hub: &'a Hub,
    aws: &'a Cluster,
    components: BTreeMap<&'static str, Value>,
}

impl<'a> Shop<'a> {
    fn new(hub: &'a Hub, aws: &'a Cluster) -> Self {
        let ingress = json!({"type": "ingress", "properties": {"host": "shop.acme.example"}});
        let mut web = component("web", "webservice", &json!([scaler(2), ingress]));
        web["properties"]["port"] = json!(8080);
        let secret = json!({
            "name": "spice",
            "mountToEnv": {"envName": "SALT", "secretKey": "salt"},
            "stringData": {"salt": "old", "unread": "old"},
        });
        let storage = json!([{"type": "storage", "properties": {"secret": [secret]}}]);
        let components = [
            ("web", web),
            ("side", component("side", "worker", &json!([]))),
            ("node", component("node", "daemon", &json!([]))),
            ("reader", component("reader", "worker", &storage)),
        ];
        Self { hub, aws, components: components.into() }
    }

    fn part(&mut self, name: &'static str) -> &mut Value {
        self.components.entry(name).or_default()
    }

    fn secret(&mut self) -> &mut Value {
        &mut self.part("reader")["traits"][0]["properties"]["secret"][0]
    }

    async fn plan(&self, query: &str) -> Result<Value> {
        let app = acme::application("shop", &self.components.values().cloned().collect());
        let path = format!("/tenants/acme/apps?dryRun=true{query}");
        Ok(self.hub.api.post(&path, &app).await?["plan"].take())
    }

    async fn plan_and_deploy(&self, expected: &[&str]) -> Result<Value> {
        let (before, traces) = (self.running().await?, self.traces().await?);
        let plan = self.plan("").await?;
        assert_eq!(promised(&plan), expected, "{plan}");
        assert_eq!(self.traces().await?, traces, "a plan writes nothing");

        acme::deploy(self.hub, "shop", self.components.values().cloned().collect()).await?;
        eventually(&format!("the deploy has done {expected:?}"), async || {
            let app = self.hub.api.get("/tenants/acme/apps/shop").await?;
            ensure!(app["phase"] == "healthy", "{app}");
            let after = self.running().await?;
            for job in items(&plan["clusters"][0]["jobs"]) {
                let done = done(job["component"].as_str().unwrap_or_default(), &before, &after);
                ensure!(done == job["instances"], "it did {done} for {job}");
            }
            self.is_tidied().await
        })
        .await?;
        Ok(plan)
    }

    async fn running(&self) -> Result<Running> {
        let all = self.aws.nomad().get(&format!("/allocations?namespace={NAMESPACE}")).await?;
        let running = items(&all).filter(|it| it["ClientStatus"] == "running").map(|it| {
            let component = it["TaskGroup"].as_str()?.to_owned();
            let allocation = Allocation {
                is_system: it["JobType"] == "system",
                version: it["JobVersion"].as_u64()?,
                restarts: it["TaskStates"][&component]["Restarts"].as_u64()?,
                component,
            };
            Some((it["ID"].as_str()?.to_owned(), allocation))
        });
        running.collect::<Option<_>>().with_context(|| format!("cannot read {all}"))
    }

    /// After a deploy is healthy, the writer still deletes the old copies of its secrets. That
    /// changes the app's record, and must not be taken for a write by the next plan.
    async fn is_tidied(&self) -> Result<()> {
        let key = "/kv/nomadpaas/aws/records/app/acme/default/shop?raw";
        let record = self.aws.consul().get(key).await?["value"]["applied"].take();
        let jobs = record["jobs"].as_object().context("the record lists no jobs")?;
        ensure!(jobs.len() == self.components.len(), "{record}");
        for (job, rotation) in record["rotations"].as_object().into_iter().flatten() {
            ensure!(jobs.contains_key(job) && items(&rotation["copies"]).count() == 1, "{record}");
        }
        Ok(())
    }

    /// What a write to a job, or to the record of one, would change.
    async fn traces(&self) -> Result<Vec<Value>> {
        let jobs = self.aws.nomad().get("/jobs?namespace=*").await?;
        let keys = self.aws.consul().get("/kv/nomadpaas/aws/?recurse").await?;
        let records = items(&keys)
            .filter(|it| it["Key"].as_str().is_some_and(|key| key.contains("/records/app/")));
        let indexes = items(&jobs)
            .map(|it| &it["JobModifyIndex"])
            .chain(records.map(|it| &it["ModifyIndex"]));
        Ok(indexes.cloned().collect())
    }
}

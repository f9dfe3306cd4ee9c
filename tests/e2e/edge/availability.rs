//! No request is lost to an update, and no route to an outage.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{
    self as lab, Backend, ClusterSpec, Hub, Node, Part, WEB_IMAGES, eventually, throughout,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Proxy, route};
use crate::acme::{self, App, items};

/// Nothing but an image, a port, a scale and a host: every update setting is the default.
fn web(name: &str, replicas: u32, image: &str) -> Value {
    let traits = json!([
        {"type": "scaler", "properties": {"replicas": replicas}},
        {"type": "ingress", "properties": {"host": format!("{name}.acme.example")}},
    ]);
    let properties = json!({"image": image, "port": 8080, "cpu": "20m", "memory": "16Mi"});
    json!([{"name": "web", "type": "webservice", "properties": properties, "traits": traits}])
}

/// Updates the app under steady load, until its last old container has gone, and counts the answers.
async fn update_under_load(
    hub: &Hub,
    cluster: &lab::Cluster,
    name: &str,
    replicas: u32,
) -> Result<BTreeMap<String, u32>> {
    let (node, host) = (cluster.node(), format!("{name}.acme.example"));
    acme::deploy(hub, name, web(name, replicas, WEB_IMAGES[0])).await?;
    acme::await_healthy(hub, name).await?;
    eventually("it is served", async || node.serves(&host, WEB_IMAGES[0]).await).await?;

    let mut answers = BTreeMap::new();
    let load = async {
        loop {
            let answer = match node.get(&host, "/").await {
                Ok(reply) => format!("{} {}", reply.status, reply.body.trim()),
                Err(error) => format!("{error:#}"),
            };
            *answers.entry(answer).or_default() += 1;
            sleep(Duration::from_millis(10)).await;
        }
    };
    let update = async {
        acme::deploy(hub, name, web(name, replicas, WEB_IMAGES[1])).await?;
        acme::await_healthy(hub, name).await?;
        eventually("the old containers are gone", async || {
            let all = cluster
                .nomad()
                .get(&format!("/job/{name}--web/allocations?namespace={}", acme::NAMESPACE))
                .await?;
            ensure!(
                items(&all).all(|it| it["JobVersion"] == 1 || it["ClientStatus"] == "complete"),
                "{all}"
            );
            Ok(())
        })
        .await
    };
    tokio::select! {
        updated = update => updated?,
        () = load => {}
    }
    Ok(answers)
}

#[test]
fn a_rolling_update_fails_no_request_with_one_replica_or_with_three() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let (one, three) = tokio::try_join!(
            update_under_load(&hub, &aws, "one", 1),
            update_under_load(&hub, &aws, "three", 3)
        )?;
        println!("one replica: {one:?}\nthree replicas: {three:?}");
        for answers in [one, three] {
            assert!(
                answers.keys().eq(&WEB_IMAGES.map(|image| format!("200 {image}"))),
                "{answers:?}"
            );
        }
        Ok(())
    });
}

/// Restarts the agent and Traefik, and checks that both routes and the file stand.
async fn survives_restarts(hub: &Hub, node: &Node, problem: &str) -> Result<()> {
    let before = fs::read(&node.route_file)?;
    let has_problem = async || {
        let member = hub.fleet_member("aws").await?;
        ensure!(member["message"].as_str().is_some_and(|it| it.contains(problem)), "{member}");
        Ok(())
    };
    eventually("the running agent has noticed", has_problem).await?;
    node.agent.restart().await?;
    node.daemon(Part::Traefik).restart().await?;
    eventually("the restarted agent has noticed", has_problem).await?;

    let traefik = Proxy { node, web: node.web() };
    traefik.answers("shop.acme.example", "/", 200).await?;
    throughout(Duration::from_secs(4), "every route is served", async || {
        for host in ["shop.acme.example", "legacy.example"] {
            traefik.get(host, "/").await?.success()?;
        }
        ensure!(fs::read(&node.route_file)? == before, "the route file changed");
        Ok(())
    })
    .await
}

#[test]
fn every_route_survives_restarts_with_the_agents_policy_deleted_or_consul_down() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, consul, backend) = (aws.node(), aws.consul(), Backend::start("a").await?);
        acme::create(&hub).await?;
        route(&hub, &aws, "shop", json!({"host": "shop.acme.example"}), &[backend.address]).await?;
        let mut legacy = lab::Registration::new("legacy", backend.address).register();
        legacy["Service"]["Meta"] = json!({"domain": "legacy.example"});

        let rules = r#"node_prefix "" { policy = "read" } service_prefix "" { policy = "read" } key_prefix "nomadpaas/" { policy = "read" }"#;
        let policy = consul.put("/acl/policy", &json!({"Name": "edge", "Rules": rules})).await?;
        let token = consul.put("/acl/token", &json!({"Policies": [{"Name": "edge"}]})).await?;
        node.agent.configure("writer = false")?;
        node.agent.use_consul_token(token["SecretID"].as_str().unwrap())?;
        node.agent.restart().await?;
        consul.put("/catalog/register", &legacy).await?;
        Proxy { node, web: node.web() }.answers("legacy.example", "/", 200).await?;

        consul.delete(&format!("/acl/policy/{}", policy["ID"].as_str().unwrap())).await?;
        consul
            .put(
                "/catalog/register",
                &lab::Registration::new("wakes-watchers", backend.address).register(),
            )
            .await?;
        survives_restarts(&hub, node, "hides its catalog").await?;

        node.agent.use_consul_token(&consul.token)?;
        node.daemon(Part::Consul).kill().await?;
        survives_restarts(&hub, node, "Consul is unreachable").await
    });
}

#[test]
fn stock_traefik_serves_a_managed_app_by_its_tags_and_the_edge_serves_the_hub() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let node = aws.node();
        hub.api.post("/tenants", &json!({"name": "acme", "domain": "acme.example"})).await?;
        let shop = App::new("shop", &["aws"]);
        shop.deploy(&hub).await?;

        let mut service =
            lab::Registration::new("hub", lab.expose(hub.api.address).await?).register();
        service["Service"]["Meta"] = json!({"domain": "paas.example", "health_uri": "/readyz"});
        aws.consul().put("/catalog/register", &service).await?;
        Proxy { node, web: node.web() }.answers("paas.example", "/api/v1/fleet", 401).await?;
        let fleet =
            node.visit(node.web(), "paas.example", "/api/v1/fleet").bearer_auth(&hub.api.token);
        assert_eq!(lab::Reply::to(fleet).await?.success()?.json()?["items"][0]["name"], "aws");

        let ours = node.traefik_api().get("/http/routers/acme--default--shop--web--0@file").await?;
        node.agent.stop().await?;
        let stock = node.catalog_traefik().await?;
        let reply = Proxy { node, web: stock.web }.answers(&shop.host(), "/", 200).await?;
        assert_eq!(
            (reply.body.trim(), reply.header("x-content-type-options")),
            (&*shop.body(), "nosniff")
        );
        let theirs = &stock.api.get("/http/routers?search=shop.acme.example").await?[0];
        for field in ["rule", "priority", "entryPoints"] {
            assert_eq!(theirs[field], ours[field], "{field}");
        }
        assert_eq!([theirs, &ours].map(|router| items(&router["middlewares"]).count()), [2, 2]);
        Ok(())
    });
}

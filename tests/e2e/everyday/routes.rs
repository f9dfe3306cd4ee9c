//! A route moves to a new component or app only once that is healthy.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{
    self as lab, Backend, ClusterSpec, Hub, Node, Part, Registration, WEB_IMAGES, eventually,
    throughout, under_load,
};
use serde_json::{Value, json};

use crate::acme::{self, application};
use crate::writer;

pub const HOST: &str = "shop.acme.example";

/// Two replicas that answer with `name`, once they have had 5 s to start.
pub fn site(name: &str, ingress: Option<Value>) -> Value {
    let script = format!("trap 'exit 0' TERM; sleep 5 & wait; exec serve {name}");
    let scaler = json!({"type": "scaler", "properties": {"replicas": 2}});
    let ingress = ingress.map(|it| json!({"type": "ingress", "properties": it}));
    json!({
        "name": name,
        "type": "webservice",
        "properties": {"image": WEB_IMAGES[0], "port": 8080, "cmd": ["sh", "-c", script], "cpu": "20m", "memory": "32Mi"},
        "traits": ([Some(scaler), ingress].into_iter().flatten().collect::<Vec<_>>()),
    })
}

fn routed(name: &str) -> Value {
    site(name, Some(json!({"host": HOST})))
}

/// Deploys the app `shop`, and waits until every node answers with `body`.
async fn serve(hub: &Hub, nodes: &[Node], components: Value, body: &str) -> Result<()> {
    acme::deploy(hub, "shop", components).await?;
    for node in nodes {
        eventually(&format!("{body} answers"), async || node.serves(HOST, body).await).await?;
    }
    acme::await_healthy(hub, "shop").await.map(drop)
}

#[test]
fn a_route_stays_on_the_old_component_until_the_new_one_is_healthy() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let nodes = &aws.nodes;
        acme::create(&hub).await?;
        serve(&hub, nodes, json!([routed("web")]), "web").await?;

        under_load(nodes, HOST, "a rename", serve(&hub, nodes, json!([routed("api")]), "api"))
            .await?;
        let both = json!([site("api", None), routed("front")]);
        under_load(nodes, HOST, "a move to a new sibling", serve(&hub, nodes, both, "front"))
            .await?;

        // The exact path takes the requests for `/` alone, which the load asks for.
        let mut exact = routed("home");
        let gateway = json!({"domain": HOST, "http": {"/": 8080}, "pathType": "Exact"});
        exact["traits"][1] = json!({"type": "gateway", "properties": gateway});
        let split = serve(&hub, nodes, json!([routed("front"), exact]), "home");
        under_load(nodes, HOST, "a path that is split off", split).await
    });
}

#[test]
fn an_unmanaged_service_keeps_its_host_until_an_app_can_serve_it() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, legacy) = (aws.node(), Backend::start("legacy").await?);
        let rule =
            format!("traefik.http.routers.old.rule=Host(`{HOST}`) || Host(`wiki.acme.example`)");
        let tags = vec!["traefik.enable=true".to_owned(), rule];
        let service = Registration { tags, ..Registration::new("legacy", legacy.address) };
        aws.consul().put("/catalog/register", &service.register()).await?;
        eventually("the service is routed", async || node.get(HOST, "/").await?.success()).await?;

        let migration = async {
            acme::create(&hub).await?;
            acme::await_provisioned(&hub).await?;
            let app = application("shop", &json!([routed("web")]));
            eventually("a dry run says whose host it takes", async || {
                let plan = hub.api.post("/tenants/acme/apps?dryRun=true", &app).await?;
                ensure!(plan["warnings"].to_string().contains("legacy"), "{plan}");
                Ok(())
            })
            .await?;
            let warnings = hub.api.post("/tenants/acme/apps", &app).await?["warnings"].to_string();
            ensure!(warnings.contains(&format!("takes {HOST} from the unmanaged")), "{warnings}");
            eventually("the app answers", async || node.serves(HOST, "web").await).await
        };
        let migration =
            under_load(&aws.nodes, "wiki.acme.example", "the host that stays", migration);
        under_load(&aws.nodes, HOST, "the host that moves", migration).await?;

        // An app that is down does not send its visitors back to the service that it replaced.
        let mut idle = routed("web");
        idle["traits"][0]["properties"]["replicas"] = 0.into();
        acme::deploy(&hub, "shop", json!([idle])).await?;
        eventually("the host answers 503", async || {
            let reply = node.get(HOST, "/").await?;
            assert!(!reply.body.starts_with("legacy"));
            ensure!(reply.status == 503, "{reply:?}");
            Ok(())
        })
        .await
    });
}

#[test]
fn a_writer_that_is_cut_off_yields_to_a_connected_peer() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws").nodes(2)]).await?;
        acme::create(&hub).await?;
        serve(&hub, &aws.nodes, json!([routed("web")]), "web").await?;
        let (writer, peer) = writer::roles(&hub, &aws).await?;

        writer.cut_off(Part::Agent).await?;
        let rename = serve(&hub, &aws.nodes, json!([routed("api")]), "api");
        under_load(&aws.nodes, HOST, "a rename that the writer has not heard of", rename).await?;
        writer::await_lock(&aws, peer).await
    });
}

#[test]
fn a_host_stays_with_its_old_app_while_the_one_that_takes_it_fails() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        acme::deploy(&hub, "store", json!([site("idle", None)])).await?;
        serve(&hub, &aws.nodes, json!([routed("web")]), "web").await?;
        acme::await_healthy(&hub, "store").await?;
        let hand_over = async |taker: Value| {
            hub.write(
                "apps/shop.yaml",
                &application("shop", &json!([site("web", None)])).to_string(),
            )?;
            hub.write("apps/store.yaml", &application("store", &json!([taker])).to_string())?;
            hub.cli(["deploy", "-f", "apps", "--tenant", "acme"]).await?.success()
        };

        let attempts = async {
            let mut crashing = routed("front");
            crashing["properties"]["cmd"] = json!(["false"]);
            hand_over(crashing).await?;
            acme::await_app(&hub, "store", |app| app["phase"] == "rolledBack").await?;
            throughout(Duration::from_secs(8), "the old app serves", async || {
                aws.node().serves(HOST, "web").await
            })
            .await?;
            acme::await_app(&hub, "shop", |app| {
                app["message"].to_string().contains("front of store")
            })
            .await?;

            hand_over(routed("front")).await?;
            eventually("the new app answers", async || aws.node().serves(HOST, "front").await)
                .await?;
            acme::await_healthy(&hub, "shop").await
        };
        under_load(&aws.nodes, HOST, "a host that moves at the second try", attempts)
            .await
            .map(drop)
    });
}

//! A request that is refused names the field at fault, and changes nothing.

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Hub, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use crate::acme::{self, App, items};

const SHOP: App = App::new("shop", &["aws"]);
const COMPONENT: &str = "/spec/components/0";
const HOST: &str = "/spec/components/0/traits/1/properties/host";

#[test]
fn a_bad_app_gets_a_4xx_that_names_the_field_and_changes_nothing() {
    lab::run(async |lab| {
        let hub = hub_with_shop(lab.hub().await?).await?;
        let before = state(&hub).await?;

        let update = SHOP.updated().yaml();
        for (good, bad, status, pointer) in [
            ("kind: Application", "kind: Deployment", 400, "/kind"),
            ("{name: shop}", "{name: Not_A_Name}", 400, "/metadata/name"),
            ("memory: 32Mi", "memory: lots", 400, &format!("{COMPONENT}/properties/memory")),
            ("[aws]", "[aws, mars]", 400, &format!("{COMPONENT}/targetClusters/1")),
            ("shop.acme.example", "shop.other.example", 403, HOST),
            ("shop.acme.example", "shop.notacme.example", 403, HOST),
            ("{name: shop}", "{name: copycat}", 409, HOST),
        ] {
            let reply = acme::submit(&hub, "acme", update.replace(good, bad)).await?;
            let error = refusal(&reply, status, pointer)?;
            assert!(error["line"].is_u64(), "{bad} has no line: {reply:?}");
        }

        let unparsable = acme::submit(&hub, "acme", update.replace("[aws]", "[aws")).await?;
        assert_eq!(unparsable.status, 400);
        assert!(unparsable.json()?["errors"][0]["line"].is_u64(), "{unparsable:?}");
        assert_eq!(acme::submit(&hub, "acme", String::new()).await?.status, 400);

        let no_tenant = acme::submit(&hub, "nobody", update.clone()).await?;
        assert_eq!(no_tenant.status, 404);
        assert!(no_tenant.json()?["detail"].to_string().contains("nobody"), "{no_tenant:?}");

        hub.write("bad.yaml", &update.replace("memory: 32Mi", "memory: lots"))?;
        for command in ["render", "deploy"] {
            let ended = hub.cli([command, "-f", "bad.yaml", "--tenant", "acme"]).await?;
            assert_eq!(ended.code, Some(1));
            let located = ["bad.yaml:14", "memory"].iter().all(|part| ended.stderr.contains(part));
            assert!(located, "{ended:?}");
        }

        assert_eq!(state(&hub).await?, before);
        Ok(())
    });
}

#[test]
fn an_unknown_component_type_is_blamed_alone_and_not_on_its_traits() {
    lab::run(async |lab| {
        let hub = hub_with_shop(lab.hub().await?).await?;
        let yaml = SHOP.yaml().replace("type: webservice", "type: mainframe");
        let reply = acme::submit(&hub, "acme", yaml).await?;
        refusal(&reply, 400, &format!("{COMPONENT}/type")).map(drop)
    });
}

#[test]
fn a_bad_tenant_cluster_or_key_is_refused_and_changes_nothing() {
    lab::run(async |lab| {
        let hub = hub_with_shop(lab.hub().await?).await?;
        let before = state(&hub).await?;
        let post =
            async |path, body| Reply::to(hub.api.request(Method::POST, path).json(&body)).await;

        for (path, body, status, pointer) in [
            ("/tenants", json!({"name": "a--b", "domain": "b.example"}), 400, "/name"),
            ("/tenants", json!({"name": "beta", "domain": "not a host"}), 400, "/domain"),
            ("/tenants", json!({"name": "acme", "domain": "b.example"}), 409, "/name"),
            ("/clusters", json!({"name": "No Good"}), 400, "/name"),
            ("/clusters", json!({"name": "aws"}), 409, "/name"),
            ("/clusters/aws/join-tokens", json!({"ttl": "soon"}), 400, "/ttl"),
        ] {
            refusal(&post(path, body).await?, status, pointer)?;
        }
        assert_eq!(post("/clusters/mars/join-tokens", json!({})).await?.status, 404);

        let mut stranger = hub.api.clone();
        for key in ["", "not-the-key"] {
            key.clone_into(&mut stranger.token);
            assert_eq!(stranger.status("/tenants").await?, 401);
            let delete = Reply::to(stranger.request(Method::DELETE, &SHOP.path())).await?;
            assert_eq!(delete.status, 401);
        }

        assert_eq!(state(&hub).await?, before);
        Ok(())
    });
}

/// No agent is needed for the hub to accept an app.
async fn hub_with_shop(hub: Hub) -> Result<Hub> {
    hub.api.post("/clusters", &json!({"name": "aws"})).await?;
    acme::create(&hub).await?;
    SHOP.submit(&hub).await?;
    Ok(hub)
}

async fn state(hub: &Hub) -> Result<Vec<Value>> {
    let mut lists = Vec::new();
    for path in ["/clusters", "/tenants", "/tenants/acme/apps"] {
        lists.push(hub.api.get(path).await?);
    }
    Ok(lists)
}

/// The one error of a problem document, provided that it has this status and this pointer.
fn refusal(reply: &Reply, status: u16, pointer: &str) -> Result<Value> {
    let problem = reply.json()?;
    let pointers: Vec<_> = items(&problem["errors"]).map(|error| &error["pointer"]).collect();
    ensure!(
        reply.status == status && pointers == [pointer],
        "not {status} at {pointer}: {reply:?}"
    );
    Ok(problem["errors"][0].clone())
}

//! A hub that has only `hub.key` recovers its state from the agents.

use anyhow::Result;
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use super::await_reconnection;
use crate::acme::{self, App, items};

const SECRET: &str = "/tenants/acme/secrets/db";

#[test]
fn recover_rebuilds_the_hub_and_a_cluster_that_was_away_comes_back_later() {
    lab::run(async |lab| {
        let (mut hub, [aws, gcp]) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        let [shop, wiki] = ["shop", "wiki"].map(|name| App::new(name, &["aws", "gcp"]));
        let blog = App::new("blog", &["gcp"]);
        acme::create(&hub).await?;
        for cluster in ["aws", "gcp"] {
            let patch = hub.api.request(Method::PATCH, &format!("/clusters/{cluster}"));
            Reply::to(patch.json(&json!({"labels": {"cloud": cluster}}))).await?.success()?;
        }
        hub.api.put(SECRET, &json!({"data": {"password": "hunter2"}})).await?;
        acme::submit(&hub, "acme", selecting(blog, "cloud: gcp")).await?.success()?;
        tokio::try_join!(shop.deploy(&hub), blog.await_phase(&hub, "healthy"), wiki.deploy(&hub))?;
        let before = identities(&hub).await?;
        let footprints = (shop.footprint(&aws).await?, blog.footprint(&gcp).await?);

        // Only aws learns of this deletion before the hub is lost.
        gcp.node().agent.stop().await?;
        hub.api.delete(&wiki.path()).await?;
        wiki.await_removed(&aws).await?;
        hub.stop().await?;
        hub.lose_all_but(&["hub.key"])?;

        let account = hub.command(["recover", "--quiet-for", "20s"]).await?.success()?;
        println!("{account}");
        for line in [
            "Clusters: 1\n  aws ",
            "cloud=aws\n",
            "Apps: 1\n  acme/default/shop  revision 1 on aws\n",
            "Secrets: 1\n  acme/default/db\n",
            "have not connected: 1\n  gcp\n",
            "These cannot come back",
        ] {
            assert!(account.contains(line), "no {line:?}");
        }

        hub.read_admin_key()?;
        hub.start().await?;
        gcp.node().agent.start()?;
        tokio::try_join!(await_reconnection(&hub, &aws), await_reconnection(&hub, &gcp))?;
        tokio::try_join!(shop.await_phase(&hub, "healthy"), blog.await_phase(&hub, "healthy"))?;
        wiki.await_removed(&gcp).await?;

        assert_eq!(identities(&hub).await?, before);
        let clusters = &hub.api.get(&blog.path()).await?["clusters"];
        assert_eq!(items(clusters).map(|it| &it["name"]).collect::<Vec<_>>(), ["gcp"]);
        assert_eq!(hub.api.get(SECRET).await?["keys"], json!(["password"]));
        assert_eq!(shop.submit(&hub).await?["changed"], false, "the hub has the document");
        assert_eq!((shop.footprint(&aws).await?, blog.footprint(&gcp).await?), footprints);
        Ok(())
    });
}

/// The app's file, with a selector in place of its clusters' names.
fn selecting(app: App, labels: &str) -> String {
    let yaml = app.yaml();
    let lines: Vec<_> = yaml.lines().filter(|line| !line.contains("targetClusters")).collect();
    let policy = format!("{{type: topology, properties: {{clusterLabelSelector: {{{labels}}}}}}}");
    format!("{}\n  policies: [{policy}]\n", lines.join("\n"))
}

async fn identities(hub: &Hub) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for path in ["/clusters/aws", "/clusters/gcp", "/tenants/acme"] {
        let it = hub.api.get(path).await?;
        all.push(json!([it["id"], it["createdAt"], it["labels"], it["domain"], it["rateLimit"]]));
    }
    Ok(all)
}

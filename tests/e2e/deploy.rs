//! The main job: from an OAM file to an answer through each cluster's edge.

use anyhow::ensure;
use nomadpaas_lab::{self as lab, ClusterSpec, eventually};
use serde_json::{Value, json};

use crate::acme::{self, App, NAMESPACE, items};

#[test]
fn an_app_its_update_and_its_delete_reach_both_clusters() {
    lab::run(async |lab| {
        let (hub, clusters) = lab.fleet(["aws", "gcp"].map(ClusterSpec::new)).await?;
        acme::create(&hub).await?;

        let shop = App::new("shop", &["aws", "gcp"]);
        let accepted = shop.submit(&hub).await?;
        let both = ["aws", "gcp"].map(|cluster| json!({"component": "web", "cluster": cluster}));
        assert_eq!(accepted["submitted"], json!(both));
        assert_eq!(shop.await_phase(&hub, "healthy").await?["revision"], 1);
        for cluster in &clusters {
            shop.await_served(cluster.node()).await?;
        }

        assert_eq!(shop.deploy(&hub).await?["revision"], 1, "an identical spec is no revision");
        let updated = shop.updated().deploy(&hub).await?;
        let revisions: Vec<_> = items(&updated["clusters"]).map(|on| &on["revision"]).collect();
        assert_eq!(revisions, [2, 2], "{updated}");
        for cluster in &clusters {
            shop.updated().await_served(cluster.node()).await?;
        }

        hub.api.delete(&shop.path()).await?;
        acme::await_gone(&hub, &shop.path()).await?;
        for cluster in &clusters {
            shop.await_removed(cluster).await?;
        }

        let events = hub.api.get("/events").await?;
        let count = |kind| items(&events["items"]).filter(|event| event["type"] == kind).count();
        assert_eq!((count("tenant.create"), count("app.deploy")), (1, 2), "{events}");
        Ok(())
    });
}

#[test]
fn the_cli_takes_an_app_from_its_file_to_its_deletion() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let cli = async |line: &str| hub.cli(line.split(' ')).await?.success();
        let shop = App::new("shop", &["aws"]);
        hub.write("shop.yaml", &shop.yaml())?;

        let jobs: Value = serde_json::from_str(&cli("render -f shop.yaml --tenant acme").await?)?;
        assert_eq!(jobs[0]["ID"], "shop--web");

        cli("tenant create acme --domain acme.example").await?;
        cli("deploy -f shop.yaml --tenant acme --wait").await?;
        assert_eq!(hub.api.get(&shop.path()).await?["phase"], "healthy", "--wait waits");
        shop.await_served(aws.node()).await?;
        let verdict = aws.nomad().post("/validate/job", &json!({"Job": jobs[0]})).await?;
        assert_eq!(verdict["Error"], "");

        let app = cli("status shop --tenant acme").await?;
        assert!(app.contains("aws") && app.contains("healthy"), "{app}");
        let fleet = cli("status").await?;
        assert!(fleet.contains("aws") && fleet.contains("online"), "{fleet}");

        cli("delete shop --tenant acme").await?;
        shop.await_removed(&aws).await
    });
}

#[test]
fn one_name_in_two_environments_is_two_apps_and_both_go_with_their_tenant() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        acme::create(&hub).await?;
        let shop = App::new("shop", &["aws"]);
        shop.submit(&hub).await?;
        let staging_host = "staging.acme.example";
        hub.write("staging.yaml", &shop.updated().yaml().replace(&shop.host(), staging_host))?;
        let deploy = "deploy -f staging.yaml --tenant acme --env staging --wait";
        hub.cli(deploy.split(' ')).await?.success()?;

        shop.await_served(aws.node()).await?;
        let staged = async || aws.node().serves(staging_host, &shop.updated().body()).await;
        eventually("staging is served", staged).await?;
        aws.nomad().get("/job/shop--web?namespace=tenant-acme--staging").await?;

        assert!(hub.api.delete("/tenants/acme").await.is_err(), "a tenant with apps needs force");
        hub.api.delete("/tenants/acme?force=true").await?;
        acme::await_gone(&hub, "/tenants/acme").await?;
        shop.await_removed(&aws).await?;
        for (api, list) in [
            (aws.nomad(), "/namespaces"),
            (aws.consul(), "/acl/policies"),
            (aws.consul(), "/acl/tokens"),
        ] {
            let left = api.get(list).await?.to_string();
            ensure!(!left.contains(NAMESPACE), "{list} still holds the tenant: {left}");
        }
        Ok(())
    });
}

//! From a push to a served app.

use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, ClusterSpec, Hub, throughout};

use super::forge::Forge;
use super::{SOURCE, await_source, objects, refuses, runs};
use crate::acme::{self, App};

const SHOP: App = App::new("shop", &["aws"]);
const BLOG: App = App::new("blog", &["aws"]);

#[test]
fn pushes_are_served_and_neither_a_broken_file_nor_a_lost_repository_removes_anything() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (forge, node) = (Forge::start(lab).await?, &aws.nodes[0]);
        forge.allow(&hub).await?;
        acme::create(&hub).await?;
        let repository = forge.repository("acme").await?;
        repository.write("shop.yaml", &SHOP.yaml())?;
        repository.push().await?;
        hub.api.post("/tenants/acme/sources", &forge.source(&repository, "1s")).await?;
        SHOP.await_served(node).await?;

        repository.write("shop.yaml", &SHOP.updated().yaml())?;
        repository.write("apps/prod/blog.yaml", &BLOG.yaml())?;
        let commit = repository.push().await?;
        SHOP.updated().await_served(node).await?;
        BLOG.await_served(node).await?;
        await_source(&hub, SOURCE, &commit, "synced").await?;
        let blog = hub.api.get("/tenants/acme/apps/blog?env=prod").await?;
        ensure!(blog["git"]["commit"] == *commit && blog["git"]["state"] == "synced", "{blog}");

        let shop = SHOP.updated().updated();
        repository.write("shop.yaml", &shop.yaml())?;
        repository.write("apps/prod/blog.yaml", &BLOG.yaml().replace("32Mi", "plenty"))?;
        let commit = repository.push().await?;
        let source = await_source(&hub, SOURCE, &commit, "failed").await?;
        assert_eq!(objects(&source), "shop synced, blog failed");
        let shown = runs(&hub, "source show main -t acme").await?;
        ensure!(shown.contains("apps/prod/blog.yaml:14  spec.components[0]"), "{shown}");
        shop.await_served(node).await?;

        forge.set_down(true);
        repository.remove("apps/prod/blog.yaml")?;
        let removal = repository.push().await?;
        await_source(&hub, SOURCE, &commit, "unreachable").await?;
        hub.stop().await?;
        hub.start().await?;
        refuses(&hub, "source sync main -t acme --wait", "503").await?;
        assert_eq!(objects(&hub.api.get(SOURCE).await?), "shop unknown, blog failed");
        shop.await_phase(&hub, "healthy").await?;
        assert_ne!(hub.api.get("/tenants/acme/apps/blog?env=prod").await?["phase"], "deleting");
        BLOG.await_served(node).await?;

        forge.set_down(false);
        acme::await_gone(&hub, "/tenants/acme/apps/blog?env=prod").await?;
        await_source(&hub, SOURCE, &removal, "synced").await?;
        an_edit_needs_force_and_stands_until_git_takes_it_back(&hub).await?;
        shop.await_served(node).await
    });
}

async fn an_edit_needs_force_and_stands_until_git_takes_it_back(hub: &Hub) -> Result<()> {
    hub.write("app.yaml", &SHOP.yaml())?;
    runs(hub, "plan -t acme").await?;
    for line in ["deploy -t acme", "rollback -t acme", "delete shop -t acme"] {
        refuses(hub, line, "belongs to the Git source main; change shop.yaml").await?;
    }
    runs(hub, "deploy -t acme --force").await?;
    runs(hub, "source sync main -t acme --wait").await?;
    let status = runs(hub, "status -t acme").await?;
    ensure!(
        status.contains("revision 4") && status.contains("outOfSync: admin forced"),
        "{status}"
    );

    runs(hub, "source sync main -t acme --force --wait").await?;
    let logged = hub.api.get("/events?type=source.*,app.deploy").await?;
    throughout(Duration::from_secs(3), "polls of one commit log nothing", async || {
        let (app, now) = (hub.api.get(&SHOP.path()).await?, "/events?type=source.*,app.deploy");
        ensure!(app["revision"] == 5 && hub.api.get(now).await? == logged, "{app}");
        Ok(())
    })
    .await
}

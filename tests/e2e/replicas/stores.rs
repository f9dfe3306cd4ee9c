//! Acknowledged writes survive a kill on each kind of store, and a restore from one kind into
//! another.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use nomadpaas_lab::{self as lab, Engine, Hub, StoreServer, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::refused;
use crate::acme::{self, App, items};

const SHOP: App = App::new("shop", &["aws"]);

#[test]
fn killing_the_hub_during_deploys_loses_none_on_sqlite() {
    kill_during_deploys(None);
}

#[test]
fn killing_the_hub_or_its_store_during_deploys_loses_none_on_postgres() {
    kill_during_deploys(Some(Engine::Postgres));
}

#[test]
fn killing_the_hub_or_its_store_during_deploys_loses_none_on_etcd() {
    kill_during_deploys(Some(Engine::Etcd));
}

fn kill_during_deploys(engine: Option<Engine>) {
    lab::run(async |lab| {
        let server = match engine {
            Some(engine) => Some(lab.store(engine).await?),
            None => None,
        };
        let hub = lab.hub_on(&server.as_ref().map_or("sqlite:".into(), StoreServer::url)).await?;
        prepare(&hub).await?;

        let acknowledged = RefCell::new(BTreeSet::new());
        let await_more = async || {
            let goal = acknowledged.borrow().len() + 20;
            eventually("more deploys are acknowledged", async || {
                ensure!(acknowledged.borrow().len() >= goal, "{acknowledged:?}");
                Ok(())
            })
            .await
        };
        let killing = async {
            for _ in 0..3 {
                await_more().await?;
                hub.kill().await?;
                hub.start().await?;
            }
            if let Some(server) = &server {
                await_more().await?;
                server.kill().await?;
                server.start().await?;
            }
            await_more().await?;
            hub.kill().await
        };
        tokio::select! {
            killed = killing => killed?,
            _ = join_all((0..8).map(|lane| keep_deploying(&hub, lane, &acknowledged))) => {}
        }

        hub.start().await?;
        let kept = app_names(&hub).await?;
        let lost: Vec<_> = acknowledged.take().difference(&kept).cloned().collect();
        ensure!(lost.is_empty(), "{lost:?} were acknowledged, and are lost");
        Ok(())
    });
}

async fn keep_deploying(hub: &Hub, lane: u32, acknowledged: &RefCell<BTreeSet<String>>) {
    for number in 0..u32::MAX {
        let name = format!("app{lane}-{number}");
        match acme::submit(hub, "acme", SHOP.yaml().replace(SHOP.name, &name)).await {
            Ok(reply) if reply.status == 202 => drop(acknowledged.borrow_mut().insert(name)),
            _ => sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn app_names(hub: &Hub) -> Result<BTreeSet<String>> {
    let (mut names, mut cursor) = (BTreeSet::new(), String::new());
    loop {
        let path = format!("/tenants/acme/apps?limit=1000{cursor}");
        let page = hub.api.get(&path).await?;
        names.extend(items(&page["items"]).filter_map(|app| app["name"].as_str()).map(Into::into));
        let Some(next) = page["next"].as_str() else { return Ok(names) };
        cursor = format!("&cursor={next}");
    }
}

async fn prepare(hub: &Hub) -> Result<()> {
    hub.api.post("/clusters", &json!({"name": "aws"})).await?;
    acme::create(hub).await
}

#[test]
fn a_backup_of_each_store_restores_into_another() {
    lab::run(async |lab| {
        let (postgres, etcd) =
            tokio::try_join!(lab.store(Engine::Postgres), lab.store(Engine::Etcd))?;
        let mut hub = lab.hub_on("memory:").await?;
        prepare(&hub).await?;
        refused(&hub.command(["backup", "hub.backup"]).await?, "only inside a running hub")?;
        hub.stop().await?;
        hub = lab.twin_of(&hub, "first", "sqlite:")?;
        hub.start().await?;
        prepare(&hub).await?;
        // More keys than etcd takes in one transaction.
        for number in 0..40 {
            let yaml = SHOP.yaml().replace(SHOP.name, &format!("app{number}"));
            acme::submit(&hub, "acme", yaml).await?.success()?;
        }
        hub.api.put("/tenants/acme/secrets/db", &json!({"data": {"password": "x"}})).await?;
        let before = contents(&hub).await?;

        let file = lab.dir().join("hub.backup").display().to_string();
        for (name, store) in [("a", postgres.url()), ("b", etcd.url()), ("c", "sqlite:".into())] {
            let next = lab.twin_of(&hub, name, &store)?;
            hub.command(["backup", &file]).await?.success()?;
            next.command(["restore", &file]).await?.success()?;
            next.start().await?;
            assert_eq!(contents(&next).await?, before, "in {name}");
            hub = next;
        }

        let elsewhere = lab.twin_of(&hub, "elsewhere", &postgres.url())?;
        refused(&elsewhere.command(["restore", "--replace", &file]).await?, "stop every replica")
    });
}

async fn contents(hub: &Hub) -> Result<Vec<Value>> {
    let mut contents = Vec::new();
    for list in ["/tenants", "/tenants/acme/apps", "/tenants/acme/secrets", "/clusters", "/events"]
    {
        contents.push(hub.api.get(list).await?);
    }
    Ok(contents)
}

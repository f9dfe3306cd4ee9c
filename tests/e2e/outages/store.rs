//! A hub whose store is in trouble says so, and loses nothing.

use std::fs::{self, File};
use std::io;

use anyhow::{Result, ensure};
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, Hub, Reply};
use reqwest::Method;
use serde_json::json;

use crate::acme::items;

#[test]
fn a_full_disk_or_a_damaged_store_is_named_and_costs_nothing_that_was_acknowledged() {
    lab::run(async |lab| {
        let hub = lab.hub().await?;
        hub.move_to_a_small_disk().await?;
        outlasts_a_full_disk(&hub).await?;

        let said = hub.command(["backup", "hub.backup"]).await?.success()?;
        assert!(said.contains("2 tenants") && said.contains("hub.key"), "{said}");
        refused(&hub.command(["restore", "--replace", "hub.backup"]).await?, "stop the hub")?;
        hub.stop().await?;
        refused(&hub.command(["restore", "hub.backup"]).await?, "--replace")?;

        hub.lose_all_but(&["hub.key", "admin.key"])?;
        let (store, garbage) = (hub.data_dir.join("hub.db"), "garbage ".repeat(1000));
        fs::write(&store, &garbage)?;
        for command in [&["serve"][..], &["backup", "hub.backup"], &["restore", "hub.backup"]] {
            refused(&hub.command(command.iter().copied()).await?, "the store is damaged")?;
        }
        assert!(fs::read_to_string(&store)? == garbage, "the damaged store was written to");

        fs::remove_file(&store)?;
        hub.command(["restore", "hub.backup"]).await?.success()?;
        hub.start().await?;
        assert_eq!(count_tenants(&hub).await?, 2);
        Ok(())
    });
}

/// The hub has two tenants when this returns.
async fn outlasts_a_full_disk(hub: &Hub) -> Result<()> {
    let create = async |n: usize| {
        let tenant = json!({"name": format!("t{n}"), "domain": format!("t{n}.example")});
        Reply::to(hub.api.request(Method::POST, "/tenants").json(&tenant)).await
    };
    create(0).await?.success()?;
    let ballast = hub.data_dir.join("ballast");
    let filled = io::copy(&mut io::repeat(0), &mut File::create(&ballast)?);
    assert_eq!(filled.map_err(|error| error.kind()), Err(io::ErrorKind::StorageFull));

    let refusal = create(1).await?;
    assert!(refusal.status == 503 && refusal.body.contains("disk is full"), "{refusal:?}");
    assert_eq!(count_tenants(hub).await?, 1);

    fs::remove_file(&ballast)?;
    create(1).await?.success()?;
    hub.kill().await?;
    hub.start().await?;
    assert_eq!(count_tenants(hub).await?, 2);
    Ok(())
}

async fn count_tenants(hub: &Hub) -> Result<usize> {
    Ok(items(&hub.api.get("/tenants").await?["items"]).count())
}

fn refused(ended: &Finished, cause: &str) -> Result<()> {
    ensure!(ended.code == Some(1) && ended.stderr.contains(cause), "not {cause:?}: {ended:?}");
    Ok(())
}

//! While nothing changes, neither the hub nor an agent writes anything.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{self as lab, Api, Cluster, ClusterSpec, Hub, eventually, throughout};

use crate::acme::{self, App, items};

/// Longer than the 30 s after which the writer looks at every settled object again.
const WATCH: Duration = Duration::from_secs(35);

/// Longer than any reaction to the last change takes to reach a disk.
const SETTLE: Duration = Duration::from_secs(3);

/// Things that a write would change, by name.
type Marks = BTreeMap<String, String>;

#[test]
fn an_idle_system_writes_nothing_and_a_restart_rewrites_nothing() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let shop = App::new("shop", &["aws"]);
        acme::create(&hub).await?;
        shop.deploy(&hub).await?;

        let settled = eventually("the deploy has settled", async || {
            let marks = all_marks(&hub, &aws).await?;
            let unchanged = async || same(&marks, &all_marks(&hub, &aws).await?);
            throughout(SETTLE, "nothing changed", unchanged).await.map(|()| marks)
        })
        .await?;
        let unchanged = async || same(&settled, &all_marks(&hub, &aws).await?);
        throughout(WATCH, "nothing was written", unchanged).await?;

        // Only the writer's lock and the hub's events have any reason to change now.
        let applied = applied_marks(&aws).await?;
        hub.stop().await?;
        assert!(aws.node().agent.stop().await?.success(), "TERM is a clean exit");
        hub.start().await?;
        aws.node().agent.start()?;
        shop.deploy(&hub).await?;
        let unchanged = async || same(&applied, &applied_marks(&aws).await?);
        throughout(SETTLE, "nothing was applied again", unchanged).await
    });
}

fn same(before: &Marks, now: &Marks) -> Result<()> {
    let differs = |name: &&String| before.get(*name) != now.get(*name);
    let mut changed: Vec<_> = before.keys().chain(now.keys()).filter(differs).collect();
    changed.sort_unstable();
    changed.dedup();
    ensure!(changed.is_empty(), "written: {changed:?}");
    Ok(())
}

/// The marks of everything that the agent writes in order to apply intents.
async fn applied_marks(cluster: &Cluster) -> Result<Marks> {
    let mut marks = Marks::new();
    // Even a register that changes nothing leaves an evaluation.
    for (api, list, id) in [
        (cluster.nomad(), "/jobs?namespace=*", "ID"),
        (cluster.nomad(), "/evaluations?namespace=*", "ID"),
        (cluster.nomad(), "/namespaces", "Name"),
        (cluster.consul(), "/acl/policies", "Name"),
        (cluster.consul(), "/acl/tokens", "AccessorID"),
    ] {
        mark_list(&mut marks, api, list, id).await?;
    }
    mark_files(&mut marks, &cluster.node().route_file)?;
    Ok(marks)
}

/// [`applied_marks`], and those of the hub's and the agent's own records.
async fn all_marks(hub: &Hub, cluster: &Cluster) -> Result<Marks> {
    let mut marks = applied_marks(cluster).await?;
    mark_list(&mut marks, cluster.consul(), "/kv/?recurse", "Key").await?;
    mark_files(&mut marks, &cluster.node().agent.data_dir)?;
    mark_files(&mut marks, &hub.data_dir)?;
    Ok(marks)
}

async fn mark_list(marks: &mut Marks, api: &Api, path: &str, id: &str) -> Result<()> {
    let list = api.get(path).await?;
    ensure!(list[0]["ModifyIndex"].is_u64(), "{path} has nothing to watch: {list}");
    let mark = |item: &serde_json::Value| {
        (format!("{path} {}", item[id]), item["ModifyIndex"].to_string())
    };
    marks.extend(items(&list).map(mark));
    Ok(())
}

fn mark_files(marks: &mut Marks, path: &Path) -> Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| mark_files(marks, &entry?.path()));
    }
    // SQLite's readers coordinate through this file, which holds no data.
    if !path.to_string_lossy().ends_with("-shm") {
        let mark = format!("{} {:?}", metadata.ino(), metadata.modified()?);
        marks.insert(path.display().to_string(), mark);
    }
    Ok(())
}

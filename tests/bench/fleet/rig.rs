//! A real hub, and a lightweight agent from the load generator for each of its clusters.

use std::fs;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use nomadpaas_lab::{Hub, Lab, eventually};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::figures::{Usage, line};
use super::swarm::Swarm;
use super::{APPS, app, create_tenant};

/// Calls to the API in flight while a fleet is set up.
const CALLERS: usize = 32;

/// The pause between reads of an app's status. Each read makes the hub go through all the app's
/// clusters.
const STATUS_PAUSE: Duration = Duration::from_millis(200);

pub struct Rig {
    pub hub: Hub,
    pub swarm: Swarm,
    pub size: usize,
}

/// What the hub and the swarm had used at some moment.
pub struct Reading {
    pub hub: Usage,
    pub swarm: Usage,
}

impl Rig {
    pub async fn set(lab: &Lab, size: usize) -> Result<Self> {
        let (hub, start) = (lab.hub().await?, Instant::now());
        let mut swarm = Swarm::start(&lab.folder_in_memory("keys").await?)?;
        create_tenant(&hub.api).await?;
        let tokens = stream::iter(0..size).map(async |index| {
            let name = format!("c{index}");
            let labels = json!({"cloud": "aws", "region": format!("r{}", index % 20)});
            hub.api.post("/clusters", &json!({"name": name, "labels": labels})).await?;
            let issued = hub.api.post(&format!("/clusters/{name}/join-tokens"), &json!({})).await?;
            issued["token"].as_str().map(str::to_owned).context("no token was issued")
        });
        swarm.join(&tokens.buffer_unordered(CALLERS).try_collect::<Vec<_>>().await?).await?;
        swarm.until(|seen| seen.syncs >= size).await?;

        println!(
            "\n{size} clusters: real links over QUIC and mTLS; clusters and agents' disks simulated"
        );
        line("created and enrolled in", format_args!("{:.1?}", start.elapsed()));
        line("hub", Usage::of(&hub)?);
        Ok(Self { hub, swarm, size })
    }

    /// Removes this hub and its state, so that the lab can run another.
    pub async fn shut_down(self) -> Result<()> {
        self.hub.kill().await?;
        Ok(fs::remove_dir_all(self.hub.data_dir.parent().context("the hub has no folder")?)?)
    }

    /// Deploys `apps` one after another to every cluster. Returns the time from the first call to
    /// each acknowledgement.
    pub async fn deploy(&mut self, apps: Range<usize>, revision: usize) -> Result<Vec<Duration>> {
        let (start, expected) = (SystemTime::now(), apps.len() * self.size);
        for index in apps {
            self.hub.api.post(APPS, &app(index, revision)).await?;
        }
        let seen = self.swarm.until(|seen| seen.receipts.len() >= expected).await?;
        ensure!(seen.syncs == 0, "{} agents lost their link meanwhile", seen.syncs);
        seen.receipts.iter().map(|at| Ok(at.duration_since(start)?)).collect()
    }

    /// Returns once every cluster has reported the app healthy.
    pub async fn await_healthy(&self, index: usize) -> Result<()> {
        eventually("the hub calls the app healthy", async || {
            sleep(STATUS_PAUSE).await;
            let app = self.hub.api.get(&format!("{APPS}/a{index}")).await?;
            ensure!(app["phase"] == "healthy", "{}", app["message"]);
            Ok(())
        })
        .await
    }

    pub fn read(&self) -> Result<Reading> {
        Ok(Reading { hub: Usage::of(&self.hub)?, swarm: self.swarm.usage()? })
    }

    /// Prints what each has used since `earlier`, and returns the hub's part.
    pub fn account(&self, earlier: &Reading) -> Result<Usage> {
        let now = self.read()?;
        let hub = now.hub.since(earlier.hub);
        line("hub", hub);
        line("load generator", now.swarm.since(earlier.swarm));
        Ok(hub)
    }
}

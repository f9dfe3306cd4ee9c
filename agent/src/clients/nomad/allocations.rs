//! Calls that Nomad forwards to an allocation's node. Nomad does not check their namespace, so they
//! take an [`Allocation`] from a listing and never an ID that a user gave.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use serde::Deserialize;
use tokio::time::timeout;

use super::{Allocation, Nomad, Result, Scoped};

const LOGS: &str = "alloc/logs";

/// How long to wait for a restart to be refused. Nomad confirms one only when the tasks have
/// stopped, which can take their whole grace period, and goes on even if no one waits.
const RESTART_WAIT: Duration = Duration::from_secs(8);

/// Most allocations stop within this time. A node is asked only about those that take longer.
const USUAL_STOP: TimeDelta = TimeDelta::seconds(30);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct LogFile {
    /// `{task}.{stream}.{number}`, if Nomad made it. The tasks can write to the folder too.
    pub name: String,
    pub size: u64,
}

impl Nomad {
    pub async fn log_files(&self, allocation: &Allocation) -> Result<Vec<LogFile>> {
        self.get(["client", "fs", "ls", &allocation.id]).query(&[("path", LOGS)]).list().await
    }

    /// Reads up to `limit` bytes. It asks for at least 1, since to Nomad 0 means the whole file.
    pub async fn read_log(
        &self,
        allocation: &Allocation,
        name: &str,
        offset: u64,
        limit: u64,
    ) -> Result<Bytes> {
        let request = self.get(["client", "fs", "readat", &allocation.id]);
        let request = request.query(&[("path", format!("{LOGS}/{name}"))]);
        let response =
            request.query(&[("offset", offset), ("limit", limit.max(1))]).success().await?;
        response.bytes().await.map_err(|error| self.http.unreachable(&error))
    }

    /// Restarts the allocation's running tasks in place.
    pub async fn restart(&self, allocation: &Allocation) -> Result<()> {
        let path = ["client", "allocation", &allocation.id, "restart"];
        let request = self.request(Method::POST, path).with(|it| it.body("{}"));
        timeout(RESTART_WAIT, request.timeout(2 * RESTART_WAIT).done()).await.unwrap_or(Ok(()))
    }
}

impl Scoped<'_> {
    /// Marks as complete the allocations that Nomad lists as running although they have ended. A
    /// node reports an end only once, so a server restored from an earlier snapshot never hears of
    /// it, and whatever waits for that allocation would wait for ever.
    pub(super) async fn mark_stale_as_complete(self, mut all: Vec<Allocation>) -> Vec<Allocation> {
        for it in all.iter_mut().filter(|it| it.is_active() && it.desired_status != "run") {
            if self.has_ended_on_node(&it.id, it.modify_time).await {
                "complete".clone_into(&mut it.client_status);
            }
        }
        all
    }

    /// Whether an allocation that was told to stop, and last changed at `modify_time`, has ended.
    ///
    /// Nomad has no call for a node's own view of an allocation. So this asks the node to collect
    /// it, which works only once it has ended, and then checks whether its files are gone.
    pub(super) async fn has_ended_on_node(self, id: &str, modify_time: i64) -> bool {
        if modify_time == 0 || Utc::now() - DateTime::from_timestamp_nanos(modify_time) < USUAL_STOP
        {
            return false;
        }
        drop(self.collect(id).await);
        let folder = self.get(["client", "fs", "stat", id]).query(&[("path", "/")]);
        folder.success().await.is_err_and(|error| {
            error.says("no such file or directory") || error.says("Unknown allocation")
        })
    }
}

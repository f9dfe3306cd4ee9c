//! Calls that Nomad forwards to an allocation's node. Nomad does not check their namespace, so they
//! take an [`Allocation`] from a listing and never an ID that a user gave.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use serde::Deserialize;
use tokio::time::timeout;

use super::{Allocation, Nomad, Result};

const LOGS: &str = "alloc/logs";

/// How long to wait for a restart to be refused. Nomad confirms one only when the tasks have
/// stopped, which can take their whole grace period, and goes on even if no one waits.
const RESTART_WAIT: Duration = Duration::from_secs(8);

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

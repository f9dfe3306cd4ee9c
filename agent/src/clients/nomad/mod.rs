//! Nomad's HTTP API.

mod acl;
mod agent;
mod allocations;
mod capacity;
mod events;
mod exec;
mod identities;
mod inventory;
mod namespaces;
mod network;
mod nodes;
mod plan;
mod types;
mod variables;
mod versions;
mod volumes;

pub use acl::{AgentPolicy, AgentToken};
pub use capacity::{JobKey, NodeUsage, Reservation};
pub use exec::{ExecReader, ExecWriter};
pub use namespaces::{Capabilities, Namespace};
pub use network::{HostPort, NetworkAllocation, NodeAddress};
use nomadpaas_daemon::Sources;
pub use plan::{Plan, Updates};
use reqwest::Method;
use serde::Serialize;
use tokio::sync::Notify;
pub use types::*;
pub use variables::{Variable, WorkloadPolicy, Workloads};
pub use versions::AllocationDetail;

use super::Result;
use super::call::{Call, optional};
use super::environment::{self, EnvVars};
use super::http::Http;
use crate::model::error::{ApiError, Fault, ReconcileError};
use crate::model::settings::Access;

const ENV_VARS: EnvVars = EnvVars {
    server: "Nomad",
    prefix: "NOMAD",
    address: "NOMAD_ADDR",
    default_address: "127.0.0.1:4646",
    token: "NOMAD_TOKEN",
    token_header: "x-nomad-token",
    use_tls: None,
    skip_verify: ("NOMAD_SKIP_VERIFY", true),
};

/// The evaluation priority of the agent's purges, by which it tells them from other people's. It
/// can be the lowest, since the agent purges a job only once its allocations have ended.
const OWN_PURGE_PRIORITY: u8 = 1;

pub struct Nomad {
    http: Http,
    region: Option<String>,
    /// Tells the event stream that there may be a namespace which it does not cover.
    namespace_written: Notify,
}

/// How a conditional write went.
#[derive(Debug, PartialEq)]
#[must_use]
pub enum CasOutcome {
    Done,
    /// Someone else wrote first, and nothing was changed.
    Conflict,
}

impl CasOutcome {
    pub fn or_conflict(self) -> Result<(), ReconcileError> {
        (self == Self::Done).then_some(()).ok_or(ReconcileError::Conflict)
    }
}

/// Nomad's API within one namespace.
#[derive(Clone, Copy)]
pub struct Scoped<'a> {
    nomad: &'a Nomad,
    namespace: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Submission<J> {
    job: J,
    diff: bool,
    enforce_index: bool,
    job_modify_index: u64,
}

impl Nomad {
    pub fn new(file: &Access, sources: &mut Sources) -> anyhow::Result<Self> {
        let http = Http::find(&ENV_VARS, file, sources)?;
        let region = environment::process("NOMAD_REGION");
        Ok(Self { http, region, namespace_written: Notify::new() })
    }

    pub fn connection_info(&self) -> Option<super::ConnectionInfo> {
        self.http.info()
    }

    pub fn replace(&self, other: &Self) {
        self.http.replace(&other.http);
    }

    #[cfg(feature = "simulation")]
    pub fn simulated(transport: super::Transport) -> anyhow::Result<Self> {
        let http = Http::simulated(ENV_VARS.server, transport)?;
        Ok(Self { http, region: None, namespace_written: Notify::new() })
    }

    fn request<'a>(&self, method: Method, path: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.http.request(method, path).query(&[("region", &self.region)])
    }

    fn get<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Call<'_> {
        self.request(Method::GET, path)
    }

    /// The allocations of every namespace that match the filter expression, without task states.
    fn filtered_allocations(&self, filter: &str) -> Call<'_> {
        let query = [("namespace", "*"), ("task_states", "false"), ("filter", filter)];
        self.get(["allocations"]).query(&query)
    }

    /// Whether the token may do anything. Fails if the servers cannot be reached or do not know it.
    pub async fn has_management_token(&self) -> Result<bool> {
        // A Nomad client can describe a token from its cache, but only a server can list nodes.
        self.get(["nodes"]).query(&[("per_page", 1)]).done().await?;
        Ok(self.own_token().await?.is_none_or(|token| token.is_management()))
    }

    pub fn within<'a>(&'a self, namespace: &'a str) -> Scoped<'a> {
        Scoped { nomad: self, namespace }
    }
}

impl<'n> Scoped<'n> {
    fn request<'a>(self, method: Method, path: impl IntoIterator<Item = &'a str>) -> Call<'n> {
        self.nomad.request(method, path).query(&[("namespace", self.namespace)])
    }

    fn get<'a>(self, path: impl IntoIterator<Item = &'a str>) -> Call<'n> {
        self.request(Method::GET, path)
    }

    pub async fn jobs(self, prefix: &str) -> Result<Vec<JobStub>> {
        self.get(["jobs"]).query(&[("prefix", prefix), ("meta", "true")]).list().await
    }

    pub async fn job(self, id: &str) -> Result<Option<LiveJob>> {
        let job = optional(self.get(["job", id]).read().await)?.map(LiveJob::read).transpose();
        job.map_err(|error| self.nomad.http.unreadable(error))
    }

    pub async fn allocations(self, job: &str) -> Result<Vec<Allocation>> {
        Ok(self.mark_stale_as_complete(self.get(["job", job, "allocations"]).read().await?).await)
    }

    pub async fn latest_deployment(self, job: &str) -> Result<Option<Deployment>> {
        self.get(["job", job, "deployment"]).read().await
    }

    pub async fn evaluations(self, job: &str) -> Result<Vec<Evaluation>> {
        self.get(["job", job, "evaluations"]).list().await
    }

    /// Starts a run of a periodic job now.
    pub async fn launch(self, job: &str) -> Result<()> {
        self.request(Method::POST, ["job", job, "periodic", "force"]).done().await
    }

    /// Registers `job` if the live one is still at `index`, which is 0 for none.
    pub async fn register(self, job: &impl Serialize, index: u64) -> Result<CasOutcome> {
        let body = Submission { job, diff: false, enforce_index: true, job_modify_index: index };
        match self.request(Method::POST, ["jobs"]).json(&body).done().await {
            Err(error) if error.says("Enforcing job modify index") => Ok(CasOutcome::Conflict),
            answer => answer.map(|()| CasOutcome::Done),
        }
    }

    /// Stops the job if it is still at `index`. A `DELETE` cannot be conditional, so this registers
    /// the job again with `Stop` set. `None` if Nomad now rejects the job itself.
    pub async fn stop_at(self, id: &str, index: u64) -> Result<Option<CasOutcome>> {
        let job: Option<serde_json::Map<_, _>> = optional(self.get(["job", id]).read().await)?;
        let Some(mut job) = job else { return Ok(Some(CasOutcome::Conflict)) };
        job.insert("Stop".into(), true.into());
        match self.register(&job, index).await {
            Err(ApiError { fault: Fault::Refused { .. }, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn stop(self, id: &str) -> Result<()> {
        self.request(Method::DELETE, ["job", id]).done().await
    }

    pub async fn purge(self, id: &str) -> Result<()> {
        let request = self.request(Method::DELETE, ["job", id]).query(&[("purge", true)]);
        request.query(&[("eval_priority", OWN_PURGE_PRIORITY)]).done().await
    }
}

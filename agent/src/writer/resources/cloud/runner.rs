//! Runs OpenTofu for one claim, as a job in the platform's namespace, and gives it its credentials.

use std::collections::BTreeMap;

use nomadpaas_shared::names::{AppId, Namespace};
use nomadpaas_shared::translate::run::{self, Action, Run};
use nomadpaas_shared::translate::{Job, Target};

use super::access;
use super::plan::RunResult;
use super::state::State;
use crate::clients::nomad::{Allocation, Scoped, Variable};
use crate::model::error::{ReconcileError, Result};
use crate::writer::Context;
use crate::writer::jobs::{ObservedJob, cause, observe_job};

/// How much of the end of OpenTofu's standard error is searched for errors.
const ERROR_BYTES: u64 = 32 * 1024;

pub struct Runner<'a> {
    cx: &'a Context<'a>,
    claim: &'a AppId,
    state: State,
    namespace: Namespace,
    job: String,
}

pub enum Progress {
    /// It has no node yet, and Nomad may have said why.
    Unplaced(Option<String>),
    Running,
    Ended(RunResult),
    /// It was never registered, or Nomad no longer has it.
    Lost,
}

/// A run that is ready to be registered. It has no `Debug`, since it holds credentials.
pub struct Launch {
    job: Job,
    /// The index of the job that it replaces.
    over: u64,
    environment: BTreeMap<String, String>,
}

impl<'a> Runner<'a> {
    pub fn new(cx: &'a Context<'a>, claim: &'a AppId, state: State) -> Self {
        let (namespace, job) = (Namespace::of_platform(), claim.run_job().to_string());
        Self { cx, claim, state, namespace, job }
    }

    fn nomad(&self) -> Scoped<'_> {
        self.cx.nomad.within(self.namespace.as_str())
    }

    async fn seen(&self) -> Result<ObservedJob> {
        let mut seen = ObservedJob::default();
        observe_job(self.nomad(), &self.job, &mut seen).await?;
        if seen.job.as_ref().is_some_and(|job| !job.stub.is_managed(self.namespace.as_str())) {
            let Self { job, namespace, .. } = self;
            return Err(ReconcileError::Terminal(format!(
                "a job in {namespace} that NomadPaaS does not manage is already called {job}; \
                 remove it"
            )));
        }
        Ok(seen)
    }

    pub async fn observe(&self, run: &Run) -> Result<Progress> {
        let ObservedJob { job, allocations, unplaced, .. } = self.seen().await?;
        if allocations.iter().any(Allocation::is_active) {
            return Ok(Progress::Running);
        }
        let id = run.id.to_string();
        let Some(job) = job.filter(|job| job.stub.meta.get(run::RUN_KEY) == Some(&id)) else {
            return Ok(Progress::Lost);
        };
        if job.stub.stop {
            return Ok(Progress::Ended(RunResult::Failed("someone stopped its job".into())));
        }
        let mut own =
            allocations.iter().filter(|it| it.job_version == job.version && it.is_wanted());
        Ok(match own.find(|it| matches!(&*it.client_status, "complete" | "failed")) {
            Some(ended) => Progress::Ended(self.verdict(run, ended).await),
            None if job.stub.is_dead() => Progress::Lost,
            None => Progress::Unplaced(unplaced.as_ref().map(cause::of_placement)),
        })
    }

    async fn verdict(&self, run: &Run, ended: &Allocation) -> RunResult {
        let mut events = ended.task_states.values().flat_map(|task| &task.events);
        let exit = events.rfind(|event| event.r#type == "Terminated");
        match exit.and_then(|event| event.details.get("exit_code")?.parse().ok()) {
            Some(0) => RunResult::Done,
            Some(run::DRIFTED) if run.action == Action::Check => RunResult::Drifted,
            Some(run::DESTRUCTIVE) if run.action == Action::Apply => RunResult::Failed(
                "its plan would destroy or replace something, which needs `deletionPolicy: Delete`"
                    .into(),
            ),
            _ => {
                let why = self.errors(ended).await.or_else(|| cause::of_allocation(ended));
                RunResult::Failed(why.unwrap_or_else(|| "its job failed".into()))
            }
        }
    }

    /// The headings of OpenTofu's errors. The details are left out, since they quote code and
    /// values.
    async fn errors(&self, ended: &Allocation) -> Option<String> {
        let nomad = self.cx.nomad;
        let files = nomad.log_files(ended).await.ok()?;
        let file = files.iter().rfind(|file| file.name.contains(".stderr.") && file.size > 0)?;
        let offset = file.size.saturating_sub(ERROR_BYTES);
        let log = nomad.read_log(ended, &file.name, offset, ERROR_BYTES).await.ok()?;
        let log = String::from_utf8_lossy(&log);
        let mut headings: Vec<_> =
            log.lines().filter_map(|line| line.strip_prefix("Error: ")).collect();
        headings.dedup();
        (!headings.is_empty()).then(|| format!("{:.500}", headings.join("; ")))
    }

    /// Builds the run's job, or says what it waits for. No module runs on a cluster until its
    /// operator has stored credentials for it.
    pub async fn prepare(&self, run: &Run) -> Result<Result<Launch, String>> {
        let live = self.cx.settings.load();
        let (policy, namespace) = (&live.policy, &self.namespace);
        let target = Target { datacenters: &policy.datacenters, ..Target::new(self.claim) };
        let module = run.component.claim().and_then(|claim| claim.module());
        let Some((module, job)) = module.zip(run.job(&target, &self.state.key())) else {
            return Err(ReconcileError::Terminal("the claim has no module".into()));
        };
        if let Some(violation) = policy.violation(&run.component) {
            return Err(ReconcileError::Terminal(violation));
        }
        let path = format!("credentials/{}", module.credentials);
        let Some(credentials) = self.nomad().variable(&path).await? else {
            return Ok(Err(format!(
                "waiting for the cluster's operator to give the class its credentials, with \
                 `nomad var put -namespace {namespace} {path} KEY=VALUE`"
            )));
        };
        let seen = self.seen().await?;
        if seen.allocations.iter().any(Allocation::is_active) {
            return Err(ReconcileError::retry("waiting for an earlier run of OpenTofu to end"));
        }
        let over = seen.job.map_or(0, |job| job.stub.job_modify_index);
        Ok(Ok(Launch { job, over, environment: credentials.items }))
    }

    pub async fn launch(&self, Launch { job, over, mut environment }: Launch) -> Result<()> {
        let (nomad, consul) = (self.nomad(), self.cx.consul);
        if let Some(address) = consul.address() {
            environment.entry("CONSUL_HTTP_ADDR".into()).or_insert(address);
        }
        let token = access::grant(consul, &self.state).await?;
        environment.extend(token.map(|token| ("CONSUL_HTTP_TOKEN".into(), token)));

        let path = run::variable_path(self.claim);
        let modify_index = nomad.variable(&path).await?.map_or(0, |it| it.modify_index);
        let variable = Variable { items: environment, modify_index };
        nomad.swap_variable(&path, &variable).await?.or_conflict()?;
        nomad.register(&job, over).await?.or_conflict()
    }

    /// Deletes the run's credentials and its token. The job stays, for its logs.
    pub async fn revoke_access(&self) -> Result<()> {
        let (nomad, path) = (self.nomad(), run::variable_path(self.claim));
        if nomad.variable(&path).await?.is_some() {
            nomad.erase_variable(&path).await?;
        }
        Ok(access::revoke(self.cx.consul, &self.state).await?)
    }

    pub async fn clear(&self) -> Result<()> {
        if self.seen().await?.job.is_some() {
            self.nomad().purge(&self.job).await?;
        }
        self.revoke_access().await
    }
}

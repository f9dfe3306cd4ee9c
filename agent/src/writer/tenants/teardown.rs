//! Removes an environment from Nomad and Consul, in the order that they need.
//!
//! The steps follow from what is left and from no record of progress, so any agent can go on from
//! wherever another crashed.

use nomadpaas_shared::names::EnvId;
use uuid::Uuid;

use super::plan::Observed;
use super::provision;
use crate::clients::consul::{ConfigEntry, Instance};
use crate::clients::nomad::{Allocation, JobStub, Volume};
use crate::model::error::{ApiError, ReconcileError, Result};
use crate::writer::{Context, Term, jobs};

const FINAL_CHECK: ReconcileError =
    ReconcileError::retry("waiting for a final check that nothing of the deleted tenant is left");
const EMPTYING: ReconcileError =
    ReconcileError::retry("waiting for Consul to empty the tenant's namespace");

/// Which parts to remove. After a restore, only one of Nomad and Consul may have a deleted tenant's
/// objects.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope {
    pub nomad: bool,
    /// The id that its policy, role and token were made for.
    pub consul: Option<Uuid>,
    pub may_destroy_data: bool,
}

#[derive(Debug, Clone, Default)]
struct Remains {
    may_destroy_data: bool,
    provided: Observed,
    jobs: Vec<JobStub>,
    allocations: Vec<Allocation>,
    variables: Vec<String>,
    volumes: Vec<Volume>,
    /// The tokens of workloads that never logged out.
    logins: Vec<String>,
    instances: Vec<Instance>,
    config_entries: Vec<ConfigEntry>,
    has_keys: bool,
}

#[derive(Debug, PartialEq)]
enum Step<'a> {
    Token(&'a str),
    Stop(&'a str),
    Job(&'a str),
    AllocationFiles(&'a str),
    Variable(&'a str),
    Volume(&'a str),
    Namespace,
    Role(&'a str),
    Policy(&'a str),
    Instance(&'a Instance),
    ConfigEntry(&'a ConfigEntry),
    Keys,
    ConsulNamespace,
}

/// Removes what it can, and succeeds only if it found nothing. The environment could write until
/// its tokens were deleted, so only a further pass shows that nothing is left.
pub async fn tear_down(term: &Term<'_>, env: &EnvId, scope: Scope) -> Result<()> {
    let remains = observe(term, env, scope).await?;
    let (steps, outcome) = remains.plan(env);
    for step in &steps {
        // A writer that was replaced must not remove what belongs to a new tenant of the same name.
        term.records.confirm_lock().await?;
        apply(term, env, step).await?;
    }
    outcome.and(if steps.is_empty() { Ok(()) } else { Err(FINAL_CHECK) })
}

async fn observe(cx: &Context<'_>, env: &EnvId, scope: Scope) -> Result<Remains, ApiError> {
    let (wanted, seen) = provision::observe(cx, env, scope.consul.unwrap_or_default()).await?;
    let (nomad, consul) = (cx.nomad.within(&wanted.namespace.name), cx.consul);
    let mut remains = Remains { may_destroy_data: scope.may_destroy_data, ..Remains::default() };
    if scope.consul.is_some() {
        if let Some(role) = seen.role.as_ref().and_then(|role| role.id.as_deref()) {
            remains.logins = consul.holders(role).await?;
        }
        remains.instances = consul.instances_under(&env.service_prefix()).await?;
        remains.config_entries = consul.config_entries_under(&env.service_prefix()).await?;
        remains.has_keys = !consul.keys(&env.key_prefix()).await?.is_empty();
        remains.provided = Observed { namespace: None, ..seen.clone() };
    }
    // These are read even if the namespace is gone, since its dead jobs and volumes return if it is
    // recreated.
    if scope.nomad {
        remains.jobs = nomad.jobs("").await?;
        remains.allocations = nomad.all_allocations().await?;
        remains.variables = nomad.all_variables().await?;
        remains.volumes = nomad.host_volumes().await?;
        remains.provided.namespace = seen.namespace;
    }
    Ok(remains)
}

impl Remains {
    /// The steps that can be taken now, and what keeps the rest from being taken.
    fn plan(&self, env: &EnvId) -> (Vec<Step<'_>>, Result<()>) {
        let Observed { namespace, consul_namespace, policy, role, token } = &self.provided;
        // The owner's access ends whatever else has to wait.
        let mut steps: Vec<_> = token.iter().map(|it| Step::Token(&it.accessor_id)).collect();
        if let Some(error) = self.obstacle(env) {
            // Only a restore of Nomad leaves the platform's own jobs running by now.
            let revived =
                self.jobs.iter().filter(|it| !it.stop && it.is_managed(env.namespace().as_str()));
            steps.extend(revived.map(|it| Step::Stop(&it.id)));
            return (steps, Err(error));
        }
        steps.extend(self.jobs.iter().map(|it| Step::Job(&it.id)));
        steps.extend(self.variables.iter().map(|it| Step::Variable(it)));
        steps.extend(self.volumes.iter().map(|it| Step::Volume(&it.id)));
        if namespace.is_some() {
            steps.extend(self.allocations.iter().map(|it| Step::AllocationFiles(&it.id)));
            steps.push(Step::Namespace);
        }
        // Logins are found by their role. Rights go before what was written with them, or a Consul
        // agent would put its services back.
        steps.extend(self.logins.iter().map(|it| Step::Token(it)));
        steps.extend(role.iter().filter_map(|it| it.id.as_deref()).map(Step::Role));
        steps.extend(policy.iter().filter_map(|it| it.id.as_deref()).map(Step::Policy));
        steps.extend(self.instances.iter().map(Step::Instance));
        steps.extend(self.config_entries.iter().map(Step::ConfigEntry));
        steps.extend(self.has_keys.then_some(Step::Keys));
        match consul_namespace {
            Some(namespace) if namespace.deleted_at.is_some() => return (steps, Err(EMPTYING)),
            Some(_) => steps.push(Step::ConsulNamespace),
            None => {}
        }
        (steps, Ok(()))
    }

    /// Why the environment cannot be removed yet. Jobs and volumes that others made are never
    /// removed.
    fn obstacle(&self, env: &EnvId) -> Option<ReconcileError> {
        let (namespace, prefix) = (env.namespace(), env.service_prefix());
        let foreign = |kind: &str, name: &str, remedy: &str| {
            Some(ReconcileError::Terminal(format!(
                "the {kind} {name} in the Nomad namespace {namespace} is not managed by \
                 NomadPaaS; {remedy} it so that the namespace can be removed"
            )))
        };
        let running = || self.jobs.iter().filter(|job| !job.stop && !job.is_dead());
        if let Some(job) = running().find(|job| !job.is_managed(namespace.as_str())) {
            return foreign("job", &job.id, "stop");
        }
        if let Some(volume) = self.volumes.iter().find(|it| !it.name.starts_with(&prefix)) {
            return foreign("host volume", &volume.name, "delete");
        }
        if let Some(volume) = self.volumes.first().filter(|_| !self.may_destroy_data) {
            return Some(ReconcileError::Terminal(format!(
                "the volume {} may hold data, and the deletion did not ask to erase it; run \
                 `nomadpaas volume delete NAME` to erase it",
                volume.name
            )));
        }
        let is_busy =
            running().next().is_some() || self.allocations.iter().any(Allocation::is_active);
        is_busy
            .then_some(ReconcileError::retry("waiting for the deleted tenant's allocations to end"))
    }
}

async fn apply(term: &Term<'_>, env: &EnvId, step: &Step<'_>) -> Result<()> {
    let namespace = env.namespace();
    let (nomad, consul) = (term.nomad.within(namespace.as_str()), term.consul);
    let done = match *step {
        Step::Token(accessor) => consul.delete_token(accessor).await,
        Step::Stop(id) => nomad.stop(id).await,
        Step::Job(id) => nomad.purge(id).await,
        // A node that is unreachable, or has already cleaned up, must not hold up the deletion.
        Step::AllocationFiles(id) => nomad.collect(id).await.or_else(|error| {
            tracing::debug!("the files of the allocation {id} are left to Nomad: {error}");
            Ok(())
        }),
        Step::Variable(path) => nomad.erase_variable(path).await,
        Step::Volume(id) => {
            return jobs::delete_volume(&term.records, nomad, id).await.map(drop);
        }
        Step::Namespace => term.nomad.delete_namespace(namespace.as_str()).await,
        Step::Role(id) => consul.delete_role(id).await,
        Step::Policy(id) => consul.delete_policy(id).await,
        Step::Instance(instance) => consul.deregister(instance).await,
        Step::ConfigEntry(entry) => consul.delete_config_entry(entry).await,
        Step::Keys => consul.delete_tree(&env.key_prefix()).await,
        Step::ConsulNamespace => consul.delete_namespace(namespace.as_str()).await,
    };
    Ok(done?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::fixtures::shop;
    use crate::writer::tenants::plan::{Desired, Edition};

    #[test]
    fn what_runs_or_holds_others_data_stops_all_but_the_end_of_the_owners_token() {
        let env = shop().env_id();
        let edition = Edition { has_acls: true, has_namespaces: false };
        let Desired { namespace, token, .. } =
            Desired::new(&env, Uuid::nil(), &BTreeSet::new(), edition);
        let provided = Observed {
            namespace: Some(namespace),
            token: Some(token.clone()),
            ..Observed::default()
        };
        let idle = Remains { provided, has_keys: true, ..Remains::default() };
        let revoke = || Step::Token(&token.accessor_id);
        assert_eq!(idle.plan(&env).0, [revoke(), Step::Namespace, Step::Keys]);

        let jobs = vec![JobStub { id: "legacy".into(), ..JobStub::default() }];
        let volumes = vec![Volume { name: "backups".into(), ..Volume::default() }];
        let retained = Volume { name: shop().volume_prefix() + "data", ..Volume::default() };
        let running = Allocation { client_status: "running".into(), ..Allocation::default() };
        for (remains, reason) in [
            (Remains { jobs, ..idle.clone() }, "the job legacy"),
            (Remains { volumes, ..idle.clone() }, "the host volume backups"),
            (
                Remains { volumes: vec![retained], ..idle.clone() },
                "the deletion did not ask to erase it",
            ),
            (Remains { allocations: vec![running], ..idle.clone() }, "allocations to end"),
        ] {
            let (steps, outcome) = remains.plan(&env);
            assert_eq!(steps, [revoke()]);
            assert!(outcome.unwrap_err().to_string().contains(reason), "{reason}");
        }
    }
}

//! The batch job that runs OpenTofu once for a claim, in the platform's namespace.
//!
//! A tenant's parameters are in one file of JSON, which OpenTofu reads as values. They are in no
//! command and in no file of the module.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::spec::{Config, Template};
use super::{Job, OWNER_KEY, Target, owner};
use crate::model::app::{
    Claim, Component, DeletionPolicy, File, Kind, Module, Mount, Retry, Source, Stop, Value,
};
use crate::names::{AppId, Namespace};

/// The key in a job's `Meta` that tells one run from the next.
pub const RUN_KEY: &str = "nomadpaas_run";

/// The exit code of a check that found drift. OpenTofu's own code 2 can also mean a crash.
pub const DRIFTED: u8 = 3;

/// The exit code of an apply that stopped because it would destroy data that the claim retains.
pub const DESTRUCTIVE: u8 = 4;

/// When OpenTofu is interrupted, it waits for the cloud's calls under way and then saves its state.
/// Killing it before that loses track of what those calls made.
const GRACE_SECONDS: u32 = 10 * 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Apply,
    Check,
    Destroy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: Uuid,
    pub action: Action,
    /// The claim's one component.
    pub component: Component,
}

/// The Nomad variable whose items are the run's environment. Only that job may read it.
pub fn variable_path(claim: &AppId) -> String {
    format!("nomad/jobs/{}", claim.run_job())
}

impl Run {
    /// The job, with OpenTofu's state at the Consul key `state`. `None` if there is no module.
    pub fn job(&self, target: &Target, state: &str) -> Option<Job> {
        let (id, claim) = (target.app, self.component.claim()?);
        let module = Mount { source: folder(id, claim, claim.module()?, state), read_only: true };
        let once = Kind::Task(Retry { attempts: 0, in_place: false });
        let mut component = Component { kind: once, ..self.component.clone() };
        let task = component.tasks.first_mut()?;
        task.command =
            vec!["/bin/sh".into(), "-ec".into(), self.action.script(claim.deletion_policy)];
        task.stop = Stop { grace_seconds: Some(GRACE_SECONDS), signal: "SIGINT".parse().ok() };
        task.mounts.insert("/module".parse().expect("it is a path"), module);

        let mut job = super::job(target, &component);
        (job.id, job.name, job.namespace) = (id.run_job(), id.run_job(), Namespace::of_platform());
        let mark = owner(job.namespace.as_str(), job.id.as_str());
        job.meta = BTreeMap::from([(OWNER_KEY, mark), (RUN_KEY, self.id.to_string())]);

        // Consul often listens only on loopback, and a cloud gives its instance roles to the node.
        let [group] = &mut job.task_groups;
        group.networks[0].mode = "host";
        let task = group.tasks.first_mut()?;
        if let Config::Docker(docker) = &mut task.config {
            docker.network_mode = Some("host");
        }
        task.templates.push(environment(id));
        Some(job)
    }
}

impl Action {
    /// The shell script for this action. It discards standard output, which can show secrets. The
    /// state lock of a killed run expires with its Consul session, well within the lock timeout.
    ///
    /// A container's first process ignores a signal that it does not trap. Without the trap, a run
    /// that is interrupted while it plans would go on to apply, and be killed halfway.
    fn script(self, policy: DeletionPolicy) -> String {
        const FLAGS: &str = "-input=false -no-color -lock-timeout=1m";

        let command = match self {
            Self::Apply if policy == DeletionPolicy::Retain => format!(
                "tofu plan -out=/tmp/plan {FLAGS} >/tmp/plan.txt; \
                 if grep -q '^Plan: .* [1-9][0-9]* to destroy' /tmp/plan.txt; then exit {DESTRUCTIVE}; fi; \
                 exec tofu apply {FLAGS} /tmp/plan"
            ),
            Self::Apply => format!("exec tofu apply -auto-approve {FLAGS}"),
            Self::Destroy => format!("exec tofu destroy -auto-approve {FLAGS}"),
            Self::Check => {
                format!("tofu plan -detailed-exitcode {FLAGS} || exit $(($? == 2 ? {DRIFTED} : 1))")
            }
        };
        format!(
            "trap 'exit 130' INT; exec >/dev/null; cp -R /module /local/work; cd /local/work; \
             tofu init {FLAGS}; {command}"
        )
    }
}

fn folder(id: &AppId, claim: &Claim, module: &Module, state: &str) -> Source {
    let backend = json!({"terraform": {"backend": {"consul": {"path": state, "lock": true}}}});
    let mut variables = json!({"claim": {"tenant": id.tenant, "env": id.env, "name": id.name}});
    for (name, argument) in &claim.parameters {
        variables[name.as_str()] = json!(argument);
    }
    let own = [("tf.json", backend), ("auto.tfvars.json", variables)].map(|(ending, content)| {
        let path = format!("{}{ending}", Module::OWN_FILES).parse().expect("it is a path");
        (path, content.to_string())
    });
    let file = |text: String| File { content: Value::Text(text.into()), mode: 0o644 };
    let files = module.files.clone().into_iter().chain(own);
    Source::Folder(files.map(|(path, text)| (path, file(text))).collect())
}

fn environment(claim: &AppId) -> Template {
    let each = "{{ range .Tuples }}{{ .K }}={{ .V | toJSON }}\n{{ end }}";
    let path = variable_path(claim);
    Template::variables([r#"{{ with nomadVar ""#, &path, r#"" }}"#, each, "{{ end }}"].concat())
}

use nomadpaas_shared::model::app::Driver;

use super::*;
use crate::clients::nomad::Group;
use crate::model::fixtures::{components, shop};
use crate::writer::jobs::observe::Run;

const WEB: &str = "{name: web, type: webservice, properties: {image: 'a:1'}}";
const ID: &str = "shop--web";

/// A cluster that does what it is told, at once.
#[derive(Default)]
struct Cluster {
    record: AppRecord,
    seen: BTreeMap<String, ObservedJob>,
    datacenters: Vec<String>,
    identity: bool,
    is_revert: bool,
    index: u64,
}

impl Cluster {
    fn running(yaml: &str) -> Self {
        let mut cluster = Self::default();
        cluster.round(yaml);
        cluster
    }

    fn plan(&self, yaml: &str) -> Vec<Decision> {
        let policy = Policy {
            datacenters: self.datacenters.clone(),
            drivers: [Driver::Docker].into(),
            host_paths: vec![],
            sidecar: translate::Sidecar::default(),
        };
        let components = if yaml.is_empty() { vec![] } else { components(yaml) };
        Planner {
            policy: &policy,
            identity: self.identity,
            secrets: SecretStore::default(),
            versions: &BTreeMap::new(),
            app: &shop(),
            tenant: None,
            components: &components,
            is_revert: self.is_revert,
            record: &self.record,
            seen: &self.seen,
        }
        .plan()
    }

    /// Plans, applies, and names the steps.
    fn round(&mut self, yaml: &str) -> Vec<String> {
        let steps =
            self.plan(yaml).into_iter().filter_map(|it| Some((it.job, it.condition, it.step?)));
        steps
            .collect::<Vec<_>>()
            .into_iter()
            .map(|(id, condition, step)| self.apply(&id, condition, step))
            .collect()
    }

    fn apply(&mut self, id: &str, condition: Condition, step: Step) -> String {
        let name = format!("{step:?}").split('(').next().unwrap().to_owned();
        match step {
            Step::Register(registration) => self.register(&registration),
            Step::Conclude => self.record.jobs.get_mut(id).unwrap().outcome = Some(condition),
            Step::Stop(_) => self.edit(id, |job| job.stub.stop = true),
            Step::StopRuns(_) => {
                self.seen.get_mut(id).unwrap().runs.iter_mut().for_each(|run| run.job.stop = true);
            }
            Step::Purge(_) => drop(self.seen.remove(id)),
            Step::Forget => drop(self.record.jobs.remove(id)),
        }
        format!("{name} {id}")
    }

    fn register(&mut self, Registration { job, fingerprint, .. }: &Registration) {
        self.index += 1;
        let meta = job.meta.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        let stub = JobStub {
            id: job.id.to_string(),
            create_index: self.index,
            job_modify_index: self.index,
            meta,
            ..JobStub::default()
        };
        let live = LiveJob {
            stub,
            r#type: format!("{:?}", job.r#type).to_lowercase(),
            periodic: job.periodic.as_ref().map(|_| serde::de::IgnoredAny),
            task_groups: vec![Group { count: job.count(), ..Group::default() }],
            shape: Some(*fingerprint),
            ..LiveJob::default()
        };
        let record = JobRecord {
            fingerprint: *fingerprint,
            secrets: SecretVersions::new(),
            registered: Some((&live).into()),
            attempt: None,
            outcome: None,
        };
        self.record.jobs.insert(job.id.to_string(), record);
        self.seen.entry(job.id.to_string()).or_default().job = Some(live);
    }

    fn edit(&mut self, id: &str, change: impl FnOnce(&mut LiveJob)) {
        self.index += 1;
        let job = self.seen.get_mut(id).unwrap().job.as_mut().unwrap();
        job.stub.job_modify_index = self.index;
        change(job);
    }

    fn allocate(&mut self, id: &str, status: &str) {
        let allocation = Allocation {
            desired_status: "run".into(),
            client_status: status.into(),
            ..Allocation::default()
        };
        self.seen.get_mut(id).unwrap().allocations = vec![allocation];
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_second_round_changes_nothing_and_a_sibling_changes_only_itself() {
    let mut cluster = Cluster::running(WEB);
    assert_eq!(cluster.round(WEB), NOTHING);
    assert_eq!(
        cluster.round(&format!("{WEB}, {}", WEB.replace("name: web", "name: api"))),
        ["Register shop--api"]
    );
}

#[test]
fn an_edited_stopped_or_purged_job_is_restored() {
    let mut cluster = Cluster::running(WEB);
    cluster.edit(ID, |job| job.stub.meta.clear());
    assert_eq!(cluster.round(WEB), ["Register shop--web"]);
    cluster.edit(ID, |job| job.stub.stop = true);
    assert_eq!(cluster.round(WEB), ["Register shop--web"]);
    cluster.seen.clear();
    assert_eq!(cluster.round(WEB), ["Register shop--web"]);
}

#[test]
fn someone_elses_job_is_never_touched_even_if_it_is_a_copy_of_ours() {
    let mut cluster = Cluster::running(WEB);
    let mut copy = cluster.seen[ID].job.clone().unwrap();
    (copy.stub.id, copy.stub.create_index) = ("shop--debug".into(), 90);
    cluster
        .seen
        .insert(copy.stub.id.clone(), ObservedJob { job: Some(copy), ..ObservedJob::default() });
    cluster.edit(ID, |job| {
        job.stub = JobStub { id: ID.into(), create_index: 91, ..JobStub::default() }
    });

    assert_eq!(cluster.plan(WEB)[0].condition.phase, Phase::Failed);
    assert_eq!(cluster.round(WEB), NOTHING);
    assert_eq!(cluster.round(""), ["Forget shop--web"]);
    assert_eq!(cluster.round(""), NOTHING);
}

#[test]
fn a_job_is_purged_only_after_its_allocations_have_ended() {
    let mut cluster = Cluster::running(WEB);
    cluster.allocate(ID, "running");
    assert_eq!(cluster.round(""), ["Stop shop--web"]);
    assert_eq!(cluster.round(""), NOTHING);
    cluster.allocate(ID, "complete");
    assert_eq!([cluster.round(""), cluster.round("")], [["Purge shop--web"], ["Forget shop--web"]]);
}

#[test]
fn a_new_type_replaces_the_job_and_a_cron_tasks_runs_go_with_it() {
    let mut cluster = Cluster::running(
        "{name: web, type: cron-task, properties: {image: 'a:1', schedule: '* * * * *'}}",
    );
    let seen = cluster.seen.get_mut(ID).unwrap();
    let job = JobStub { id: format!("{ID}/periodic-1"), ..seen.job.clone().unwrap().stub };
    seen.runs.push(Run { job, ..Run::default() });

    let rounds = [(); 4].map(|()| cluster.round(WEB).concat());
    assert_eq!(
        rounds,
        ["Stop shop--web", "StopRuns shop--web", "Purge shop--web", "Register shop--web"]
    );
}

#[test]
fn a_task_runs_once_per_spec() {
    let task = WEB.replace("webservice", "task");
    let mut cluster = Cluster::running(&task);
    cluster.allocate(ID, "complete");
    assert_eq!(cluster.round(&task), ["Conclude shop--web"]);

    cluster.seen.clear();
    cluster.datacenters.push("dc2".into());
    assert_eq!(cluster.round(&task), NOTHING);
    assert_eq!(cluster.plan(&task)[0].condition.phase, Phase::Healthy);
    assert_eq!(cluster.round(&task.replace("a:1", "a:2")), ["Register shop--web"]);
}

#[test]
fn a_revert_runs_no_task_again_and_clears_a_failed_one_for_a_retry() {
    let task = WEB.replace("webservice", "task");
    let next = task.replace("a:1", "a:2");
    let mut cluster = Cluster::running(&next);
    cluster.is_revert = true;
    assert_eq!(cluster.round(&task), NOTHING);

    cluster.record.jobs.get_mut(ID).unwrap().outcome = Some(Condition::new(Phase::Failed, ""));
    let rounds = [(); 4].map(|()| cluster.round(&task).concat());
    assert_eq!(rounds, ["Stop shop--web", "Purge shop--web", "Forget shop--web", ""]);

    cluster.is_revert = false;
    assert_eq!(cluster.round(&next), ["Register shop--web"]);
}

#[test]
fn a_task_that_vanished_unseen_is_not_run_again() {
    let task = WEB.replace("webservice", "task");
    let mut cluster = Cluster::running(&task);
    cluster.seen.clear();
    assert_eq!(cluster.round(&task), NOTHING);
    assert_eq!(cluster.plan(&task)[0].condition.phase, Phase::Failed);
}

#[test]
fn a_dependant_waits_for_health_and_says_so_but_its_repair_does_not() {
    let both = format!(
        "{WEB}, {{name: api, type: worker, dependsOn: [web], properties: {{image: 'a:1'}}}}"
    );
    let mut cluster = Cluster::default();
    assert_eq!(cluster.round(&both), ["Register shop--web"]);
    assert_eq!(
        cluster.plan(&both)[1].condition.message,
        "waiting for web to be healthy; it is progressing"
    );
    cluster.allocate(ID, "running");
    assert_eq!(cluster.round(&both), ["Register shop--api"]);

    cluster.seen.clear();
    assert_eq!(cluster.round(&both), ["Register shop--web", "Register shop--api"]);
}

#[test]
fn an_autoscaled_count_survives_a_deploy_within_the_new_range() {
    let scaled = |max| {
        WEB.replace(
            "}}",
            &format!("}}, traits: [{{type: scaler, properties: {{min: 1, max: {max}}}}}]}}"),
        )
    };
    for (max, expected) in [(9, 7), (4, 4)] {
        let mut cluster = Cluster::running(&scaled(10));
        cluster.edit(ID, |job| job.task_groups[0].count = 7);
        assert_eq!(cluster.round(&scaled(10)), NOTHING);
        cluster.round(&scaled(max));
        assert_eq!(cluster.seen[ID].job.as_ref().unwrap().count(), expected);
    }
}

#[test]
fn a_component_that_the_operator_forbids_fails_alone() {
    let both = format!(
        "{WEB}, {{name: api, type: worker, properties: {{driver: raw_exec, cmd: [/bin/true]}}}}"
    );
    let mut cluster = Cluster::default();
    assert_eq!(cluster.round(&both), ["Register shop--web"]);
    assert!(
        cluster.plan(&both)[1]
            .condition
            .message
            .contains("raw_exec is not among the agent's allowedDrivers")
    );
}

#[test]
fn turning_on_workload_identity_changes_a_service_and_runs_no_task_again() {
    let both = format!("{WEB}, {{name: once, type: task, properties: {{image: 'a:1'}}}}");
    let mut cluster = Cluster::running(&both);
    cluster.identity = true;
    assert_eq!(cluster.round(&both), ["Register shop--web"]);
}

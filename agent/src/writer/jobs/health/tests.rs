use serde_json::{Value, json};

use super::*;
use crate::clients::nomad::JobStub;
use crate::writer::jobs::observe::Run;

fn job(status: &str) -> LiveJob {
    serde_json::from_value(json!({"Version": 2, "Status": status, "TaskGroups": [{"Count": 1}]}))
        .unwrap()
}

fn allocation(version: u64, status: &str, task: &Value) -> Allocation {
    let allocation = json!({"ID": "a1", "JobVersion": version, "DesiredStatus": "run", "ClientStatus": status, "TaskStates": {"web": task}});
    serde_json::from_value(allocation).unwrap()
}

fn running(version: u64) -> Allocation {
    allocation(version, "running", &json!({"State": "running"}))
}

fn crashed(details: &Value) -> Allocation {
    let events = json!([{"Type": "Started"}, {"Type": "Terminated", "Details": details}, {"Type": "Not Restarting"}]);
    allocation(2, "failed", &json!({"State": "dead", "Failed": true, "Events": events}))
}

fn service(deployment: &str, seen: ObservedJob) -> String {
    let deployment = json!({"Status": deployment, "StatusDescription": "Too slow"});
    let seen = ObservedJob { deployment: serde_json::from_value(deployment).ok(), ..seen };
    let Condition { phase, message } = of(JobKind::Service, &job("running"), &seen);
    format!("{phase}: {message}")
}

fn with(allocation: Allocation) -> ObservedJob {
    ObservedJob { allocations: vec![allocation], ..ObservedJob::default() }
}

#[test]
fn a_service_is_healthy_only_when_its_newest_version_is_ready_and_deployed() {
    assert_eq!(service("running", with(running(2))), "progressing: 1 of 1 ready");
    assert_eq!(service("successful", with(running(2))), "healthy: 1 of 1 ready");
    assert_eq!(service("failed", with(running(1))), "failed: Too slow, with 0 of 1 ready");
}

#[test]
fn progress_tells_of_old_instances_that_serve_and_of_a_crash_just_before() {
    let updating = service("running", with(running(1)));
    assert_eq!(updating, "progressing: 0 of 1 updated, with 1 old still running");

    let events =
        json!([{"Type": "Terminated", "Details": {"exit_code": "3"}}, {"Type": "Started"}]);
    let restarted = allocation(2, "running", &json!({"State": "running", "Events": events}));
    assert_eq!(
        service("running", with(restarted)),
        "progressing: 1 of 1 ready, but earlier the task web ended with exit code 3"
    );
}

#[test]
fn a_check_that_starts_failing_degrades_it() {
    let instance = json!({
        "Node": {"Node": "n1", "Address": "10.0.0.1"},
        "Service": {"ID": "_nomad-task-a1-group-web"},
        "Checks": [{"Name": "ready", "Status": "critical", "Output": "HTTP GET /healthz: 500 Output: a\nb"}],
    });
    let seen = ObservedJob {
        instances: Some(vec![serde_json::from_value(instance).unwrap()]),
        ..with(running(2))
    };
    assert_eq!(
        service("successful", seen),
        r#"degraded: 0 of 1 ready: the check "ready" is failing: HTTP GET /healthz: 500"#
    );
}

#[test]
fn an_allocation_that_consul_does_not_list_is_not_ready() {
    let seen = ObservedJob { instances: Some(vec![]), ..with(running(2)) };
    assert_eq!(service("successful", seen), "degraded: 0 of 1 ready");
}

#[test]
fn a_daemon_or_a_run_with_no_room_says_so() {
    let no_room = || serde_json::from_value(json!({"DimensionExhausted": {"memory": 2}})).ok();
    let daemon = of(
        JobKind::System,
        &job("running"),
        &ObservedJob { unplaced: no_room(), ..with(running(2)) },
    );
    assert_eq!(daemon.message, "1 of 2 ready: it cannot be placed: not enough memory on 2 nodes");

    let run = Run {
        job: JobStub { create_index: 9, ..JobStub::default() },
        allocations: vec![],
        unplaced: no_room(),
    };
    let cron = of(
        JobKind::Periodic,
        &job("running"),
        &ObservedJob { runs: vec![run], ..ObservedJob::default() },
    );
    assert_eq!((cron.phase, cron.message.contains("not enough memory")), (Phase::Degraded, true));
}

#[test]
fn a_crash_is_told_from_a_lack_of_memory() {
    let exit = service("running", with(crashed(&json!({"exit_code": "3", "signal": "0"}))));
    assert_eq!(exit, "progressing: 0 of 1 ready: the task web ended with exit code 3");
    let killed =
        service("running", with(crashed(&json!({"exit_code": "137", "oom_killed": "true"}))));
    assert!(killed.contains("ran out of memory"), "{killed}");
}

#[test]
fn a_task_has_failed_only_when_nomad_has_no_retry_left() {
    let seen = with(crashed(&json!({"exit_code": "1"})));
    assert_eq!(of(JobKind::Batch, &job("pending"), &seen).phase, Phase::Progressing);
    assert_eq!(of(JobKind::Batch, &job("dead"), &seen).phase, Phase::Failed);
}

#[test]
fn a_failed_deployment_keeps_the_cause_of_a_canary_that_nomad_has_stopped() {
    let (checks, app) = (FailingChecks::default(), "acme/default/shop".parse().unwrap());
    let observe = |status: &str, version, seen: ObservedJob| {
        let deployment = serde_json::from_value(json!({"Status": status})).ok();
        let job = Some(LiveJob { version, ..job("running") });
        let mut all = [("web".to_owned(), ObservedJob { job, deployment, ..seen })].into();
        checks.update(&app, &mut all);
        service(status, all.into_values().next().unwrap())
    };
    let instance = json!({
        "Node": {"Node": "n1", "Address": "10.0.0.1"},
        "Service": {"ID": "_nomad-task-a1-group-web"},
        "Checks": [{"Name": "ready", "Status": "critical", "Output": "HTTP GET /nope: 404"}],
    });
    let instances = Some(vec![serde_json::from_value(instance).unwrap()]);
    observe("running", 2, ObservedJob { instances, ..with(running(2)) });

    let stopped = || with(allocation(2, "complete", &json!({"State": "dead"})));
    assert_eq!(
        observe("failed", 2, stopped()),
        r#"failed: Too slow, with 0 of 1 ready: the check "ready" is failing: HTTP GET /nope: 404"#
    );
    assert!(!observe("failed", 3, stopped()).contains("404"), "another version has its own cause");
}

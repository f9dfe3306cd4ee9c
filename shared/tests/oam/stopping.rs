//! How each task is asked to stop, and how long it may take.

use nomadpaas_shared::model::app::Component;
use nomadpaas_shared::oam::resource::{ClaimFile, Class};
use nomadpaas_shared::translate::run::{Action, Run};
use nomadpaas_shared::translate::{self, Job};

use crate::{component, manifest, refusal, shop, target, web, with_spec};

const SIDECAR: &str = "{type: sidecar, properties: {name: aside, image: a}}";

fn job(component: &Component) -> Job {
    translate::job(&target(&shop()), component)
}

/// Each task's grace period and signal.
fn stops(job: &Job) -> Vec<String> {
    let tasks = job.group().tasks.iter();
    let stop = |task: &translate::spec::Task| {
        let signal = task.kill_signal.as_ref().map_or("-", |it| it.as_str());
        format!("{} {signal}", task.kill_timeout.0)
    };
    tasks.map(stop).collect()
}

fn claim(class: &str) -> Component {
    let class = Class::parse(class.as_bytes()).unwrap();
    let file = format!(
        "{{apiVersion: nomadpaas/v1, kind: Resource, metadata: {{name: db}}, spec: {{class: {}}}}}",
        class.name
    );
    ClaimFile::parse(file.as_bytes()).unwrap().manifest(&class).unwrap().app.components.remove(0)
}

#[test]
fn every_task_has_thirty_seconds_and_the_default_is_not_stored() {
    let plain = component(&web("", SIDECAR));
    assert_eq!(stops(&job(&plain)), ["30 -", "30 -"]);
    assert!(!serde_json::to_string(&plain).unwrap().contains("stop"));
}

#[test]
fn a_components_grace_period_reaches_all_of_its_containers() {
    let file = web("terminationGracePeriodSeconds: 9, stopSignal: quit", SIDECAR);
    assert_eq!(stops(&job(&component(&file))), ["9 SIGQUIT", "9 -"]);

    let group = with_spec(
        "components: [{name: web, type: service-group, properties: {\
         terminationGracePeriodSeconds: 9, stopSignal: SIGINT, services: [{name: a, image: a}, \
         {name: b, image: b, terminationGracePeriodSeconds: 0, stopSignal: SigHup}]}}]",
    );
    assert_eq!(stops(&job(&component(&group))), ["9 SIGINT", "1 SIGHUP"]);
}

#[test]
fn a_period_over_nomads_limit_gives_a_warning_and_a_bad_value_an_error() {
    assert_eq!(manifest(web("terminationGracePeriodSeconds: 30", "")).warnings, []);
    let warnings = manifest(web("terminationGracePeriodSeconds: 31", "")).warnings;
    assert!(warnings[0].detail.contains("max_kill_timeout"), "{warnings:?}");
    for (property, remedy) in [
        ("terminationGracePeriodSeconds: -1", "a whole number from 0 to 86400"),
        ("terminationGracePeriodSeconds: 30s", "a whole number from 0 to 86400"),
        ("stopSignal: 15", "SIGTERM"),
        ("stopSignal: SIGSTOP", "SIGTERM"),
    ] {
        let error = refusal(web(property, ""));
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
fn databases_and_opentofu_get_longer() {
    let postgresql = claim(include_str!("../../../hub/classes/postgresql.yaml"));
    assert_eq!(stops(&job(&postgresql)), ["120 SIGINT"]);
    assert_eq!(stops(&job(&claim(include_str!("../../../hub/classes/redis.yaml")))), ["120 -"]);

    let component = claim(
        "{apiVersion: nomadpaas/v1, kind: ResourceClass, metadata: {name: bucket}, \
         spec: {opentofu: {credentials: aws, files: {main.tf: '# nothing'}}}}",
    );
    let run = Run { id: uuid::Uuid::nil(), action: Action::Apply, component };
    assert_eq!(stops(&run.job(&target(&shop()), "state").unwrap()), ["600 SIGINT"]);
}

#[test]
fn a_stored_document_still_opens_with_values_that_were_once_ignored() {
    let file = web("terminationGracePeriodSeconds: 1m, stopSignal: 15", "");
    let stored = nomadpaas_shared::oam::parse_stored(file.as_bytes()).unwrap().remove(0);
    assert_eq!(stored.app.components, [component(&web("", ""))]);
}

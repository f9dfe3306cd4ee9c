use super::*;
use crate::clients::nomad::{JobStub, LiveJob};
use crate::model::fixtures::components;
use crate::writer::jobs::observe::Run;

fn versions(value: &str) -> SecretVersions {
    [("db".parse().unwrap(), Hash::of(&value))].into()
}

fn spec(image: &str, replicas: u32, key: &str) -> Spec {
    let yaml = format!(
        "{{name: web, type: worker, properties: {{image: '{image}'}}, traits: [\
         {{type: scaler, properties: {{replicas: {replicas}}}}}, \
         {{type: vault-secret, properties: {{path: db, env: {{A: {key}}}}}}}]}}"
    );
    Spec::of(&components(&yaml)[0], SecretStore::Vault)
}

fn first() -> Spec {
    spec("a:1", 1, "password")
}

fn observation<'a>(
    running: Option<&'a SecretVersions>,
    newest: Option<&'a SecretVersions>,
) -> Observation<'a> {
    let trial = Trial::Undecided;
    Observation { spec: first(), running, trial, newest, is_revert: false, has_fallback: false }
}

fn failed() -> Trial {
    Trial::Failed("exit code 1".into())
}

/// A job that has been healthy with the value `old`.
fn healthy() -> Rotation {
    let (mut rotation, old) = (Rotation::default(), versions("old"));
    rotation.choose(&Observation { trial: Trial::Passed, ..observation(Some(&old), Some(&old)) });
    rotation
}

#[test]
fn a_failed_value_is_reverted_until_there_is_another_value_or_other_tasks() {
    let ([old, bad, new], mut rotation) = (["old", "bad", "new"].map(versions), healthy());
    assert_eq!(rotation.choose(&observation(Some(&old), Some(&bad))), Some(bad.clone()));
    let failure = Observation { trial: failed(), ..observation(Some(&bad), Some(&bad)) };
    assert_eq!(rotation.choose(&failure), Some(old.clone()));
    let back = Observation { trial: Trial::Passed, ..observation(Some(&old), Some(&bad)) };
    assert_eq!(rotation.choose(&back), Some(old.clone()));
    assert_eq!(rotation.reverted(first()), Some((vec![&"db".parse().unwrap()], "exit code 1")));

    let with =
        |spec| rotation.clone().choose(&Observation { spec, ..observation(None, Some(&bad)) });
    assert_eq!(with(spec("a:1", 5, "password")), Some(old.clone()), "a scale is no new try");
    assert_eq!(with(spec("a:2", 1, "password")), Some(bad.clone()));
    assert_eq!(rotation.choose(&observation(Some(&old), Some(&new))), Some(new));
    assert_eq!(rotation.reverted(first()), None);
}

#[test]
fn a_revision_that_fails_with_new_values_goes_back_together_with_them() {
    let ([old, bad], mut rotation) = (["old", "bad"].map(versions), healthy());
    let second =
        Observation { spec: spec("a:2", 1, "password"), ..observation(Some(&bad), Some(&bad)) };
    let failure = Observation { trial: failed(), has_fallback: true, ..second };
    assert_eq!(rotation.choose(&failure), Some(bad.clone()), "the revision is left to fail");
    let revert = Observation { is_revert: true, ..observation(None, Some(&bad)) };
    assert_eq!(rotation.choose(&revert), Some(old));
}

#[test]
fn a_failure_is_not_reverted_to_nothing_or_to_a_copy_with_other_keys() {
    let bad = versions("bad");
    let failure = || Observation { trial: failed(), ..observation(Some(&bad), Some(&bad)) };
    assert_eq!(Rotation::default().choose(&failure()), Some(bad.clone()));
    let other_key = Observation { spec: spec("a:1", 1, "token"), ..failure() };
    assert_eq!(healthy().choose(&other_key), Some(bad.clone()));
}

#[test]
fn a_missing_secret_holds_up_a_new_revision_but_no_running_job_and_no_revert() {
    let old = versions("old");
    assert_eq!(healthy().choose(&observation(None, None)), None);
    assert_eq!(healthy().choose(&observation(Some(&old), None)), Some(old.clone()));
    assert_eq!(
        healthy().choose(&Observation { is_revert: true, ..observation(None, None) }),
        Some(old)
    );
}

#[test]
fn a_copy_stays_while_a_replica_a_run_or_a_revert_may_read_it() {
    let copy = |value: &str| SecretCopy {
        store: SecretStore::Vault,
        path: "db".parse().unwrap(),
        version: Hash::of(&value),
    };
    let rotation = Rotation { copies: ["old", "between", "new"].map(copy).into(), ..healthy() };
    let stub = JobStub { job_modify_index: 9, ..JobStub::default() };
    let live = LiveJob { stub, version: 2, shape: Some(Hash::of(&0)), ..LiveJob::default() };
    let record = JobRecord {
        fingerprint: Hash::of(&0),
        secrets: versions("new"),
        registered: Some((&live).into()),
        attempt: None,
        outcome: None,
    };
    let unneeded = |seen: ObservedJob| {
        rotation.unneeded(
            Some(&record),
            Some(&ObservedJob { job: Some(live.clone()), ..seen }),
            None,
        )
    };
    let earlier = |desired: &str, status: &str| {
        let (desired_status, client_status) = (desired.to_owned(), status.to_owned());
        let it =
            Allocation { job_version: 1, desired_status, client_status, ..Allocation::default() };
        ObservedJob { allocations: vec![it], ..ObservedJob::default() }
    };
    assert_eq!(unneeded(earlier("stop", "running")), []);
    assert_eq!(unneeded(earlier("run", "failed")), []);
    assert_eq!(unneeded(ObservedJob { runs: vec![Run::default()], ..ObservedJob::default() }), []);
    assert_eq!(unneeded(earlier("stop", "complete")), [copy("between")]);
    assert_eq!(rotation.unneeded(None, None, None).len(), 3);
}

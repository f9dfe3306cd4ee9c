//! Which revision a failed rollout goes back to.

use nomadpaas_shared::api::rollout::Outcome;

use super::*;

fn deploy_at_once(draft: &mut Draft, image: &str, more: &str, outcome: Option<Outcome>) {
    let app = deploy(draft, image, more, &format!("policies: [{ALL}]")).app;
    if let Some(outcome) = outcome {
        draft.record_outcome(&app, &outcome.into());
    }
}

#[test]
fn a_rollout_goes_back_past_revisions_that_never_were_healthy() {
    for outcome in [None, Some(Outcome::Failed), Some(Outcome::RolledBack)] {
        let mut draft = empty_fleet();
        deploy_at_once(&mut draft, "a:1", "", Some(Outcome::Healthy));
        deploy_at_once(&mut draft, "a:2", "", outcome);
        deploy_at_once(&mut draft, "a:3", "", outcome);
        roll_out(&mut draft, "a:4", "batch: 1");
        abort(&mut draft);
        assert_eq!(running(&draft), ["a:1"; 3], "{outcome:?}");
    }
}

#[test]
fn only_an_app_that_is_not_healthy_keeps_a_second_revision_in_memory() {
    let mut draft = empty_fleet();
    deploy_at_once(&mut draft, "a:1", "", Some(Outcome::Healthy));
    deploy_at_once(&mut draft, "a:2", "", Some(Outcome::Healthy));
    assert!(draft.outcomes[&shop()].last_healthy.is_none());
}

#[test]
fn a_rollout_stops_if_all_before_it_have_failed() {
    let mut draft = empty_fleet();
    deploy_at_once(&mut draft, "a:1", "", Some(Outcome::Failed));
    roll_out(&mut draft, "a:2", "batch: 1");
    abort(&mut draft);
    assert_eq!(state(&draft), Is::Stopped);
}

#[test]
fn a_rollout_does_not_go_back_to_a_route_that_another_app_has_taken() {
    let ingress = "traits: [{type: ingress, properties: {host: old.acme.test}}]";
    let mut draft = empty_fleet();
    deploy_at_once(&mut draft, "a:1", ingress, Some(Outcome::Healthy));
    deploy_at_once(&mut draft, "a:2", "", None);
    deploy_to(&mut draft, "default", &document("blog", "a:1", ingress)).unwrap();
    roll_out(&mut draft, "a:3", "batch: 1");
    abort(&mut draft);
    assert_eq!(running(&draft), ["a:2"; 3]);
}

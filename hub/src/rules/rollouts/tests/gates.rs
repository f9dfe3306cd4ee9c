//! What lets a wave pass, holds it, or fails it.

use super::*;

#[test]
fn each_wave_waits_for_the_one_before_to_be_healthy_for_its_soak() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 50%, soak: 1m");
    draft.now += 2 * MINUTE;
    see(&mut draft, &[("azure", Phase::Progressing)]);
    assert_eq!(state(&draft), Is::Progressing);
    for _ in 0..2 {
        see(&mut draft, &[]);
        assert_eq!(state(&draft), Is::Soaking);
        assert_eq!(running(&draft), ["a:2", "a:2", "a:1"]);
        draft.now += MINUTE / 2;
    }
    see(&mut draft, &[("aws", Phase::Unknown)]);
    assert_eq!(running(&draft), ["a:2", "a:2", "a:1"], "silence passes no gate");
    see(&mut draft, &[]);
    assert_eq!(running(&draft), ["a:2"; 3]);

    see(&mut draft, &[]);
    see(&mut draft, &[("gcp", Phase::Degraded)]);
    assert_eq!(running(&draft), ["a:1"; 3]);
}

#[test]
fn a_failure_sends_every_cluster_the_old_content_under_a_new_generation_and_is_not_retried_unasked()
{
    let mut draft = fleet();
    let failed = roll_out(&mut draft, "a:2", "batch: 1").app;
    see(&mut draft, &[]);
    see(&mut draft, &[("azure", Phase::RolledBack)]);

    assert_eq!((state(&draft), running(&draft)), (Is::RolledBack, ["a:1"; 3].map(String::from)));
    for intent in FLEET.map(|name| ledger(&draft, name).remove(1)) {
        assert!(intent.is_rollback && intent.version.content > failed.version.content);
        assert!(matches!(&intent.body, Body::App(app) if app.revision == 1));
    }
    let again = roll_out(&mut draft, "a:2", "batch: 1");
    assert!(!again.changed && again.warnings[0].detail.contains("azure: so it says"));

    resume(&mut draft).unwrap();
    assert_eq!(running(&draft), ["a:2", "a:1", "a:1"]);
    assert_eq!(rollout(&draft).revision, 2);
    abort(&mut draft);
    assert_eq!(roll_out(&mut draft, "a:3", "batch: 1").app.revision, 3);
}

#[test]
fn failures_are_allowed_up_to_the_limit_and_stand_once_counted() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 1, maxFailures: 1");
    see(&mut draft, &[("aws", Phase::Failed)]);
    see(&mut draft, &[]);
    assert_eq!(running(&draft), ["a:2"; 3]);
    see(&mut draft, &[("azure", Phase::Failed)]);
    assert_eq!(state(&draft), Is::RolledBack, "an earlier wave can still fail");

    roll_out(&mut draft, "a:3", "batch: 3, maxFailures: 9");
    see(&mut draft, &FLEET.map(|name| (name, Phase::Failed)));
    assert_eq!(state(&draft), Is::RolledBack, "no limit excuses every cluster");
}

#[test]
fn a_silent_cluster_fails_at_the_deadline_unless_the_hub_is_to_blame() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 1, deadline: 5m");
    let silent = observation(&draft, &[("aws", Phase::Unknown)]);
    draft.now += 4 * MINUTE;
    show(&mut draft, &silent);
    draft.now += MINUTE;
    let mut brief = silent.clone();
    brief.clusters.get_mut(&cluster("aws")).unwrap().lasted = MINUTE / 2;
    show(&mut draft, &brief);
    show(&mut draft, &Observation { watched: MINUTE, ..silent.clone() });
    show(&mut draft, &Observation { is_in_touch: false, ..silent.clone() });
    assert_eq!(running(&draft), ["a:2", "a:1", "a:1"]);

    show(&mut draft, &silent);
    assert!(rollout(&draft).message(&[]).contains("aws: not healthy within 5m"));
}

#[test]
fn a_hub_that_has_just_started_hears_the_earlier_waves_before_it_goes_on() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 1");
    see(&mut draft, &[]);
    let unknown_condition = observation(&draft, &[("aws", Phase::Unknown)]);
    show(&mut draft, &Observation { watched: Duration::from_secs(1), ..unknown_condition.clone() });
    assert_eq!(running(&draft), ["a:2", "a:2", "a:1"]);
    show(&mut draft, &unknown_condition);
    assert_eq!(running(&draft), ["a:2"; 3]);
}

#[test]
fn a_hub_that_has_just_started_hears_the_earlier_waves_before_it_rolls_back() {
    for phase in [Phase::Unknown, Phase::Pending] {
        let mut draft = fleet();
        roll_out(&mut draft, "a:2", "batch: 2, approval: true");
        see(&mut draft, &[]);
        let unknown_condition =
            observation(&draft, &[("aws", phase), ("azure", Phase::RolledBack)]);
        show(
            &mut draft,
            &Observation { watched: Duration::from_secs(1), ..unknown_condition.clone() },
        );
        resume(&mut draft).unwrap();
        assert_eq!(running(&draft), ["a:2", "a:2", "a:1"], "nor does an approval take it further");
        show(&mut draft, &unknown_condition);
        assert_eq!(running(&draft), ["a:1"; 3]);
    }
}

#[test]
fn a_moments_failure_holds_the_gate_and_counts_for_nothing() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 1");
    see(&mut draft, &[]);
    let mut blip = observation(&draft, &[("aws", Phase::Failed)]);
    blip.clusters.get_mut(&cluster("aws")).unwrap().lasted = Duration::from_secs(1);
    show(&mut draft, &blip);
    assert_eq!(running(&draft), ["a:2", "a:2", "a:1"]);
    finish(&mut draft);
}

#[test]
fn any_cluster_shows_that_the_hub_is_in_touch_if_the_app_may_fail_over() {
    for (more, expected) in [("", false), (", {type: failover, properties: {after: 1m}}", true)] {
        let mut draft = empty_fleet();
        let policies = format!("policies: [{{type: rollout}}{more}]");
        let app = deploy(&mut draft, "a:1", "", &policies).app;
        let mut liveness_peers =
            crate::rules::rollouts::gate::liveness_peers(&draft, &app, rollout(&draft));
        assert_eq!(liveness_peers.any(|name| name.as_str() == "gcp"), expected);
    }
}

#[test]
fn approvals_and_pauses_hold_until_someone_resumes() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 2, approval: true, deadline: 1m");
    assert_eq!(plan(&draft), ["aws azure", "waiting for approval before wave 2", "gcp"]);
    assert_eq!(refused(resume(&mut draft)).0, Refusal::Conflict);
    rollouts::pause(&mut draft, &shop()).unwrap();
    draft.now += 9 * MINUTE;
    see(&mut draft, &[]);
    resume(&mut draft).unwrap();
    see(&mut draft, &[("aws", Phase::Progressing)]);
    assert_eq!(state(&draft), Is::Progressing, "the deadline starts again");

    see(&mut draft, &[]);
    see(&mut draft, &[]);
    assert_eq!(state(&draft), Is::AwaitingApproval);
    resume(&mut draft).unwrap();
    finish(&mut draft);
    assert_eq!(refused(rollouts::pause(&mut draft, &shop())).0, Refusal::Conflict);
}

#[test]
fn an_approval_after_a_pause_does_not_pass_over_what_failed_meanwhile() {
    for (phase, expected) in [(Phase::Healthy, "a:2"), (Phase::RolledBack, "a:1")] {
        let mut draft = fleet();
        roll_out(&mut draft, "a:2", "batch: 2, approval: true");
        see(&mut draft, &[]);
        rollouts::pause(&mut draft, &shop()).unwrap();
        resume(&mut draft).unwrap();
        resume(&mut draft).unwrap();
        assert_eq!(images(&draft, "gcp"), "a:1");
        see(&mut draft, &[("aws", phase)]);
        assert_eq!(running(&draft), [expected; 3]);
    }
}

#[test]
fn the_end_of_a_pause_is_no_approval() {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 2, approval: true");
    see(&mut draft, &[]);
    rollouts::pause(&mut draft, &shop()).unwrap();
    resume(&mut draft).unwrap();
    see(&mut draft, &[]);
    assert_eq!((state(&draft), images(&draft, "gcp")), (Is::AwaitingApproval, "a:1".into()));
    resume(&mut draft).unwrap();
    assert_eq!(images(&draft, "gcp"), "a:2");
}

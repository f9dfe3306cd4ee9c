//! Which time counts towards a soak.

use super::*;
use crate::rules::rollouts::gate::SoakClock;

const SECOND: Duration = Duration::from_secs(1);

fn soaking() -> (Draft, SoakClock) {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 2, soak: 1m");
    let mut clock = SoakClock::new(rollout(&draft));
    observe(&mut draft, &mut clock, Phase::Healthy);
    assert_eq!(state(&draft), Is::Soaking);
    (draft, clock)
}

/// One pass of the controller, which finds `aws` in `phase`.
fn observe(draft: &mut Draft, clock: &mut SoakClock, phase: Phase) {
    let mut observation = observation(draft, &[("aws", phase)]);
    let now = (draft.now - chrono::DateTime::UNIX_EPOCH).to_std().unwrap();
    observation.soaked = clock.tick(rollout(draft), &observation, now, 5 * SECOND);
    show(draft, &observation);
}

fn watch(draft: &mut Draft, clock: &mut SoakClock, phase: Phase, seconds: u32) {
    for _ in 0..seconds {
        draft.now += SECOND;
        observe(draft, clock, phase);
    }
}

#[test]
fn a_hub_that_takes_over_carries_on_from_the_stored_part_of_a_soak() {
    let (mut draft, mut clock) = soaking();
    watch(&mut draft, &mut clock, Phase::Healthy, 30);
    draft.now += 60 * MINUTE;

    let mut clock = SoakClock::new(rollout(&draft));
    observe(&mut draft, &mut clock, Phase::Healthy);
    assert_eq!(images(&draft, "gcp"), "a:1");
    assert_eq!(rollout(&draft).until(), Some(draft.now + 30 * SECOND));
    watch(&mut draft, &mut clock, Phase::Healthy, 29);
    assert_eq!(images(&draft, "gcp"), "a:1");
    watch(&mut draft, &mut clock, Phase::Healthy, 1);
    assert_eq!(images(&draft, "gcp"), "a:2");

    watch(&mut draft, &mut clock, Phase::Healthy, 59);
    assert_eq!(state(&draft), Is::Soaking, "the next wave starts from zero");
}

#[test]
fn neither_a_frozen_hub_nor_a_silent_cluster_soaks() {
    let (mut draft, mut clock) = soaking();
    draft.now += 2 * MINUTE;
    observe(&mut draft, &mut clock, Phase::Healthy);
    watch(&mut draft, &mut clock, Phase::Unknown, 120);
    watch(&mut draft, &mut clock, Phase::Healthy, 60);
    assert_eq!(images(&draft, "gcp"), "a:1");
    watch(&mut draft, &mut clock, Phase::Healthy, 1);
    assert_eq!(images(&draft, "gcp"), "a:2");
}

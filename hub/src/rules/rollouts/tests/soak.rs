//! Which time counts towards a soak.

use super::*;
use crate::rules::rollouts::soak::SoakClock;

const SECOND: Duration = Duration::from_secs(1);

fn soaking() -> (Draft, SoakClock) {
    let mut draft = fleet();
    roll_out(&mut draft, "a:2", "batch: 2, soak: 1m");
    let mut clock = SoakClock::new(rollout(&draft));
    look(&mut draft, &mut clock, Phase::Healthy);
    assert_eq!(state(&draft), Is::Soaking);
    (draft, clock)
}

/// One look of the duty, which finds `aws` in `phase`.
fn look(draft: &mut Draft, clock: &mut SoakClock, phase: Phase) {
    let mut sights = sights(draft, &[("aws", phase)]);
    sights.soaked = clock.tick(rollout(draft), &sights, 5 * SECOND);
    show(draft, &sights);
}

async fn wait(draft: &mut Draft, time: Duration) {
    tokio::time::advance(time).await;
    draft.now += time;
}

async fn watch(draft: &mut Draft, clock: &mut SoakClock, phase: Phase, seconds: u32) {
    for _ in 0..seconds {
        wait(draft, SECOND).await;
        look(draft, clock, phase);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hub_that_takes_over_carries_on_from_the_stored_part_of_a_soak() {
    let (mut draft, mut clock) = soaking();
    watch(&mut draft, &mut clock, Phase::Healthy, 30).await;
    wait(&mut draft, 60 * MINUTE).await;

    let mut clock = SoakClock::new(rollout(&draft));
    look(&mut draft, &mut clock, Phase::Healthy);
    assert_eq!(images(&draft, "gcp"), "a:1");
    assert_eq!(rollout(&draft).until(), Some(draft.now + 30 * SECOND));
    watch(&mut draft, &mut clock, Phase::Healthy, 29).await;
    assert_eq!(images(&draft, "gcp"), "a:1");
    watch(&mut draft, &mut clock, Phase::Healthy, 1).await;
    assert_eq!(images(&draft, "gcp"), "a:2");

    watch(&mut draft, &mut clock, Phase::Healthy, 59).await;
    assert_eq!(state(&draft), Is::Soaking, "the next wave starts from zero");
}

#[tokio::test(start_paused = true)]
async fn neither_a_frozen_hub_nor_a_silent_cluster_soaks() {
    let (mut draft, mut clock) = soaking();
    wait(&mut draft, 2 * MINUTE).await;
    look(&mut draft, &mut clock, Phase::Healthy);
    watch(&mut draft, &mut clock, Phase::Unknown, 120).await;
    watch(&mut draft, &mut clock, Phase::Healthy, 60).await;
    assert_eq!(images(&draft, "gcp"), "a:1");
    watch(&mut draft, &mut clock, Phase::Healthy, 1).await;
    assert_eq!(images(&draft, "gcp"), "a:2");
}

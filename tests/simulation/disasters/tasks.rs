//! A task whose registration Nomad never answers. The seeds draw this too seldom.

use anyhow::{Context, ensure};
use fastrand::Rng;
use nomadpaas_shared::model::status::Phase;
use tokio::time::sleep;

use super::{DB, Play, SETTLING, Step, TASK};
use crate::Run;
use crate::nomad::{Interruption, Stored};
use crate::scene::app_id;

/// Each of three revisions must run exactly once, and an interrupted one end in `phase`.
fn interrupt_a_task(interruption: impl Fn(Stored) -> Interruption, phase: Phase) {
    for seed in 0..3 {
        let Run { history, verdict } = crate::run(seed, async |history| {
            let mut play = Play::start(history, &mut Rng::with_seed(seed)).await?;
            let nomad = play.scene.clusters[0].nomad.clone();
            play.take(Step::Deploy(DB)).await?;
            sleep(SETTLING).await;
            // The first snapshot has nothing of the task. The second has the revision before.
            for is_interrupted in [true, false, true] {
                if is_interrupted {
                    nomad.interrupt(interruption(nomad.snapshot()));
                }
                play.take(Step::Deploy(TASK)).await?;
                sleep(SETTLING).await;
                let hub = play.scene.connected_hub().await?;
                let (view, _) = hub.app(&app_id(TASK)).context("the hub has no task")?;
                let phase = if is_interrupted { phase } else { Phase::Healthy };
                ensure!(view.phase == phase, "the task is {}: {}", view.phase, view.message);
            }
            play.scene.end().await;
            Ok(())
        });
        let runs = history.iter().filter(|line| line.contains(&format!("runs {TASK}"))).count();
        assert!(verdict.is_ok() && runs == 3, "{verdict:?}\n{}", history.join("\n"));
    }
}

#[test]
fn a_task_that_nomad_never_received_is_registered_again() {
    interrupt_a_task(|_| Interruption::Dropped, Phase::Healthy);
}

#[test]
fn a_task_that_nomad_ran_and_lost_in_a_restore_is_not_run_again() {
    interrupt_a_task(Interruption::Restored, Phase::Failed);
}

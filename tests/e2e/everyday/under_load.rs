//! An ordinary app goes through everyday changes under steady load, and no request fails.

mod shop;
mod visitor;

use std::env;
use std::time::Duration;

use anyhow::{Context, Result};
use nomadpaas_lab::{self as lab, Lab};
use shop::{Change, Shop};
use tokio::time::sleep;

/// Three replicas that take 5 s to start need most of a minute for one rolling update.
const PER_CHANGE: Duration = Duration::from_mins(2);

#[test]
fn no_request_fails_through_every_kind_of_change() {
    let changes = Change::ALL.map(|change| (change, None));
    lab::run_for(limit(changes.len()), async |lab| play(lab, &changes).await);
}

/// `SEED` picks another sequence, and `CHANGES` a longer one.
#[test]
fn no_request_fails_through_a_random_sequence_of_changes() {
    let number = |name, default| env::var(name).map_or(default, |it| it.parse().unwrap());
    let (seed, length) = (number("SEED", 1), number("CHANGES", 4));
    let mut random = fastrand::Rng::with_seed(seed);
    let draw = |_| {
        let change = random.choice(Change::ALL).unwrap();
        let pause = Duration::from_millis(random.u64(..15_000));
        (change, (change.may_be_interrupted() && random.bool()).then_some(pause))
    };
    let changes: Vec<_> = (0..length).map(draw).collect();
    lab::run_for(limit(changes.len()), async |lab| {
        play(lab, &changes).await.with_context(|| format!("seed {seed}: {changes:?}"))
    });
}

fn limit(changes: usize) -> Duration {
    PER_CHANGE * u32::try_from(changes + 1).unwrap_or(u32::MAX)
}

/// The next change follows after the pause, or if there is none once the app has settled.
async fn play(lab: &Lab, changes: &[(Change, Option<Duration>)]) -> Result<()> {
    let scene = Box::pin(shop::Scene::new(lab)).await?;
    let mut shop = Shop::new(&scene);
    let work = async {
        shop.move_in().await?;
        for &(change, pause) in changes {
            println!("{change:?}");
            Box::pin(shop.make(change)).await.with_context(|| format!("{change:?}"))?;
            match pause {
                Some(pause) => sleep(pause).await,
                None => shop.settle().await.with_context(|| format!("after {change:?}"))?,
            }
        }
        shop.settle().await
    };
    visitor::throughout(&scene.clusters, shop::HOST, Box::pin(work)).await
}

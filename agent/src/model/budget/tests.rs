use nomadpaas_shared::model::Blob;
use nomadpaas_shared::model::intent::AppIntent;
use nomadpaas_shared::model::signed::Verified;

use super::*;
use crate::model::fixtures::{forced, intents, removal, sign, tenant};
use crate::model::intents::Origin;

const MINUTE: Duration = Duration::from_mins(1);

struct Cluster {
    intents: Intents,
    budget: Budget,
}

fn id(n: usize) -> AppId {
    format!("acme/default/a{n}").parse().unwrap()
}

fn key(n: usize) -> String {
    format!("app/{}", id(n))
}

fn app(generation: u64, n: usize) -> Verified {
    let app = AppIntent { id: id(n), revision: 1, components: vec![], source: Blob::default() };
    sign(generation, None, Body::App(app))
}

impl Cluster {
    fn with(apps: usize) -> Self {
        let intents = intents((0..apps).map(|n| app(2, n)).chain([tenant(1, None)]));
        Self { intents, budget: Budget::default() }
    }

    fn wait(&mut self, time: Duration) {
        self.budget.advance(time, Limits::default(), &self.intents);
    }

    /// Returns how many were removed, each by a new writer that has only the stored budget.
    fn remove(&mut self, apps: std::ops::Range<usize>) -> usize {
        let goes = |n: &usize| {
            self.budget = Budget::decode(&self.budget.encode()).unwrap();
            self.intents.offer(removal(3, &key(*n)).into(), Origin::Hub);
            self.wait(Duration::ZERO);
            self.budget.admit(&[&id(*n)], Limits::default(), &self.intents)
                && self.intents.offer(removal(3, &key(*n)).into(), Origin::Cluster).is_some()
        };
        apps.filter(goes).count()
    }
}

#[test]
fn removals_stop_once_both_limits_are_passed() {
    for (apps, removed) in [(1, 1), (6, 6), (7, 6), (19, 6), (20, 7), (100, 31)] {
        assert_eq!(Cluster::with(apps).remove(0..apps), removed, "of {apps}");
    }
}

#[test]
fn only_removals_within_the_window_count() {
    for (pause, removed) in [(9, 0), (10, 4)] {
        let mut cluster = Cluster::with(10);
        assert_eq!(cluster.remove(0..6), 6);
        cluster.wait(MINUTE * pause);
        assert_eq!(cluster.remove(6..10), removed);
    }
}

#[test]
fn a_blocked_removal_is_released_by_a_person_and_never_by_time() {
    let mut cluster = Cluster::with(10);
    assert_eq!(cluster.remove(0..8), 6);
    cluster.wait(Duration::MAX);
    assert_eq!(cluster.remove(6..8), 0);

    cluster.intents.offer(forced(4, &key(6)).into(), Origin::Hub);
    cluster.wait(Duration::ZERO);
    assert!(cluster.budget.is_spent());
    cluster.intents.offer(app(4, 7).into(), Origin::Hub);
    assert_eq!(cluster.remove(8..10), 2);
}

#[test]
fn a_writer_that_lacks_the_blocked_removals_still_blocks_others() {
    let mut cluster = Cluster::with(10);
    cluster.remove(0..7);
    cluster.intents.waiting.clear();
    cluster.wait(MINUTE * 60);
    assert_eq!(cluster.remove(8..9), 0);
}

#[test]
fn a_tenants_apps_go_together_or_not_at_all_and_are_charged_once() {
    for (apps, goes) in [(6, true), (7, false)] {
        let Cluster { intents, mut budget } = Cluster::with(apps);
        let ids: Vec<_> = (0..apps).map(id).collect();
        for _attempt in 0..2 {
            assert_eq!(budget.admit(&Vec::from_iter(&ids), Limits::default(), &intents), goes);
        }
    }
}

#[test]
fn an_app_that_came_back_is_charged_again() {
    let mut cluster = Cluster::with(10);
    assert_eq!(cluster.remove(0..6), 6);
    cluster.intents.offer(app(4, 0).into(), Origin::Hub);
    assert!(!cluster.budget.admit(&[&id(0)], Limits::default(), &cluster.intents));
}

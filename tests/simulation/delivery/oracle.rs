//! The rules of rollouts and moves, judged from what the hub acknowledged and what Nomad was told.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use nomadpaas_shared::names::AppId;
use tokio::time::Instant;

use super::{BLOG, Change, SHOP, SOAK};
use crate::history::{History, Serial, Witness};
use crate::image::START;

pub struct Oracle(Mutex<Record>);

#[derive(Default)]
pub struct Record {
    history: Option<History>,
    pub acknowledged: BTreeMap<Serial, Change>,
    /// The last step that restored the hub.
    pub restored: Option<Serial>,
    /// For each cluster, the last change that the hub took without knowing of it.
    pub strangers: BTreeMap<&'static str, Serial>,
    /// What the hub knew at each change after a restore.
    pub memories: BTreeMap<Serial, Memory>,
    /// Whether any cluster may have looked lost.
    pub had_outage: bool,
    /// By app and cluster, what runs there now, and since when the job has existed.
    running: BTreeMap<(String, &'static str), (Serial, Instant)>,
    /// For each of the shop's revisions, when each cluster first got it.
    arrivals: BTreeMap<Serial, BTreeMap<&'static str, Instant>>,
}

pub struct Memory {
    /// The last step that had restored it.
    pub restored: Serial,
    /// Of the shop's revisions.
    pub newest: Serial,
}

impl Oracle {
    pub fn new(history: &History) -> Self {
        Self(Mutex::new(Record { history: Some(history.clone()), ..Record::default() }))
    }

    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }
}

impl Witness for Oracle {
    fn job_runs(&self, cluster: &'static str, app: &AppId, _: &str, serial: Serial) {
        let mut record = self.lock();
        let checked = record.start(cluster, app.name.as_str(), serial);
        record.judge(checked);
    }

    fn job_ends(&self, cluster: &'static str, app: &AppId, _: &str, serial: Serial) {
        let mut record = self.lock();
        let checked = record.end(cluster, app.name.as_str(), serial);
        record.judge(checked);
    }

    fn secret_is_written(&self, _: &'static str, _: Serial) {
        unreachable!("this script sets no secret");
    }

    fn secret_is_withdrawn(&self, _: &'static str, _: Serial) {
        unreachable!("this script sets no secret");
    }
}

impl Record {
    fn judge(&self, checked: Result<()>) {
        if let (Err(breach), Some(history)) = (checked, &self.history) {
            history.fault(breach.to_string());
        }
    }

    fn start(&mut self, cluster: &'static str, app: &str, serial: Serial) -> Result<()> {
        let key = (app.to_owned(), cluster);
        let before = self.running.get(&key).copied();
        self.running.insert(key, (serial, before.map_or_else(Instant::now, |(_, since)| since)));
        if let Some((old, _)) = before {
            ensure!(old != serial, "{cluster} made a new job version for #{serial}, which it ran");
            ensure!(
                old < serial || (app == SHOP && self.may_go_back(old, serial)),
                "{cluster} took {app} back from #{old} to #{serial}, with no failure"
            );
        }
        if app == SHOP { self.check_gate(cluster, serial) } else { self.check_move(cluster) }
    }

    /// A revision comes to a cluster only once it has soaked on each that got it before.
    fn check_gate(&mut self, cluster: &'static str, serial: Serial) -> Result<()> {
        let arrivals = self.arrivals.entry(serial).or_default();
        if arrivals.contains_key(cluster) {
            return Ok(());
        }
        let earlier = arrivals.clone();
        arrivals.insert(cluster, Instant::now());
        for (other, since) in earlier {
            if !self.may_have_left_its_wave(cluster, serial)
                && !self.may_have_left_its_wave(other, serial)
            {
                ensure!(!self.is_broken(serial, other), "#{serial} got past {other} to {cluster}");
                ensure!(since.elapsed() >= START + SOAK, "#{serial} had not soaked on {other}");
            }
        }
        Ok(())
    }

    /// With no drain, an app moves only if it asked to and its cluster was lost.
    fn check_move(&self, cluster: &str) -> Result<()> {
        let is_second = self.running.keys().any(|(app, other)| app == BLOG && *other != cluster);
        let may_move = self.restored.is_some()
            || self.any_since(0, |it| match it {
                Change::Drain(_) => true,
                Change::DeployBlog { has_failover } => *has_failover && self.had_outage,
                _ => false,
            });
        ensure!(!is_second || may_move, "{BLOG} came to {cluster} too, which nothing asked for");
        Ok(())
    }

    fn end(&mut self, cluster: &'static str, app: &str, serial: Serial) -> Result<()> {
        self.running.remove(&(app.to_owned(), cluster));
        if app == SHOP {
            let was_asked = self.any_since(0, |it| it.may_take_shop_off(cluster));
            ensure!(was_asked, "{cluster} ended {app}, of #{serial}, which nobody asked for");
        }
        let mut others = self.running.iter().filter(|((other, _), _)| other == app);
        let is_served = others.any(|(_, (_, since))| since.elapsed() >= START);
        ensure!(is_served, "{cluster} ended {app} while no other cluster served it");
        Ok(())
    }

    /// No acknowledged deploy is lost, and none is rolled back without a reason.
    pub fn check_ending(&self, app: &str, ends_with: Option<Serial>) -> Result<()> {
        let is_safe = |serial: Serial| {
            self.restored < Some(serial)
                || self.running.iter().any(|((it, _), (runs, _))| it == app && *runs == serial)
        };
        let mut deploys = self.acknowledged.iter().filter(|(_, it)| it.deploys() == Some(app));
        let Some((&last, _)) = deploys.rfind(|(serial, _)| is_safe(**serial)) else {
            return Ok(());
        };
        let is_excused = app == SHOP && ends_with.is_some_and(|it| self.may_go_back(last, it));
        ensure!(ends_with >= Some(last) || is_excused, "{app} is at {ends_with:?}, after #{last}");
        Ok(())
    }

    pub fn is_broken(&self, serial: Serial, cluster: &str) -> bool {
        matches!(self.acknowledged[&serial], Change::DeployShop { broken_on: Some(it), .. } if it == cluster)
    }

    fn may_go_back(&self, from: Serial, to: Serial) -> bool {
        let leads_there = |it: Serial| it == to || (it > to && self.may_fail_from(it));
        self.may_fail_from(from) || self.deployed_over(from).any(leads_there)
    }

    /// To resume a rollout that has ended is to deploy its revision again. A restored hub can be
    /// told to, before it has taken back a later one.
    fn deployed_over(&self, lost: Serial) -> impl Iterator<Item = Serial> {
        self.memories.iter().filter_map(move |(step, Memory { restored, newest })| {
            let is_resume = matches!(self.acknowledged.get(step), Some(Change::Resume));
            (is_resume && *newest < lost && lost < *restored).then_some(*newest)
        })
    }

    /// Whether this revision of the shop, or a later one, may be rolled back.
    fn may_fail_from(&self, serial: Serial) -> bool {
        self.any_since(serial, |it| match it {
            Change::DeployShop { broken_on, is_impatient } => broken_on.is_some() || *is_impatient,
            Change::Abort => true,
            _ => false,
        })
    }

    /// A restore may undo a change of any age, and a new start of the rollout may follow any order.
    fn may_have_left_its_wave(&self, cluster: &str, serial: Serial) -> bool {
        let is_replanned = self.restored > Some(serial)
            || self.any_since(serial, |it| matches!(it, Change::Resume));
        let from = if self.restored.is_some() { 0 } else { serial };
        self.strangers.get(cluster) >= Some(&serial)
            || self
                .any_since(from, |it| it.cluster().is_some_and(|it| it == cluster || is_replanned))
    }

    fn any_since(&self, serial: Serial, test: impl Fn(&Change) -> bool) -> bool {
        self.acknowledged.range(serial..).any(|(_, change)| test(change))
    }
}

//! The rules, judged from what the hub acknowledged and what Nomad was told. It knows nothing of
//! generations, ledgers or records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, bail, ensure};
use nomadpaas_shared::names::AppId;

use crate::history::{History, Serial, Witness};

#[derive(Debug, Clone)]
pub enum Change {
    Deploy {
        app: &'static str,
        on: Where,
        has_sidekick: bool,
    },
    Delete {
        app: &'static str,
    },
    /// Gives the cluster the label that selectors look for, or takes it away.
    Label {
        cluster: &'static str,
        is_selected: bool,
    },
    SetSecret,
    CreateTenant,
    DeleteTenant,
}

#[derive(Debug, Clone, Copy)]
pub enum Where {
    Named(&'static [&'static str]),
    Selected,
}

/// Whether the relabelling at this step is forced. Half of them are.
pub fn is_forced(serial: Serial) -> bool {
    serial.is_multiple_of(2)
}

pub struct Oracle(Mutex<Record>);

struct Record {
    history: History,
    acknowledged: BTreeMap<Serial, Change>,
    /// The changes that the hub's store has had all along.
    stored: BTreeSet<Serial>,
    /// The changes that a cluster has carried out. A restore may lose others, and not these.
    witnessed: BTreeSet<Serial>,
    /// By cluster and job or secret, the oldest change that may still be written there.
    floors: BTreeMap<(&'static str, String), Serial>,
    /// The jobs that each cluster has been given and has not ended.
    running: BTreeSet<(&'static str, String)>,
    was_restored: bool,
}

impl Change {
    fn is_about(&self, name: &str) -> bool {
        match self {
            Self::Deploy { app, .. } | Self::Delete { app } => *app == name,
            Self::DeleteTenant => true,
            Self::Label { .. } | Self::SetSecret | Self::CreateTenant => false,
        }
    }

    fn is_deletion(&self) -> bool {
        matches!(self, Self::Delete { .. } | Self::DeleteTenant)
    }

    /// The jobs that this deploy asks of a cluster.
    pub fn jobs(&self, cluster: &str, is_selected: bool) -> Vec<String> {
        let Self::Deploy { app, on, has_sidekick } = self else { return Vec::new() };
        let is_here = match on {
            Where::Named(clusters) => clusters.contains(&cluster),
            Where::Selected => is_selected,
        };
        let components = [("main", is_here), ("sidekick", is_here && *has_sidekick)];
        components.iter().filter(|it| it.1).map(|(name, _)| format!("{app}--{name}")).collect()
    }
}

impl Oracle {
    pub fn new(history: &History) -> Self {
        Self(Mutex::new(Record {
            history: history.clone(),
            acknowledged: BTreeMap::new(),
            stored: BTreeSet::new(),
            witnessed: BTreeSet::new(),
            floors: BTreeMap::new(),
            running: BTreeSet::new(),
            was_restored: false,
        }))
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    pub fn acknowledge(&self, serial: Serial, change: Change) {
        let mut record = self.lock();
        record.stored.insert(serial);
        record.acknowledged.insert(serial, change);
    }

    pub fn change(&self, serial: Serial) -> Change {
        self.lock().acknowledged[&serial].clone()
    }

    /// What a backup taken now holds.
    pub fn stored(&self) -> BTreeSet<Serial> {
        self.lock().stored.clone()
    }

    pub fn restore(&self, stored: BTreeSet<Serial>) {
        let mut record = self.lock();
        (record.stored, record.was_restored) = (stored, true);
    }

    pub fn was_restored(&self) -> bool {
        self.lock().was_restored
    }

    /// No acknowledged change is lost: the hub ends with the last of them, or with a later one.
    pub fn check_app(&self, app: &str, ends_with: Option<Serial>) -> Result<()> {
        let record = self.lock();
        let Some((last, change)) = record.last_safe(|it| it.is_about(app)) else { return Ok(()) };
        if let Some(serial) = ends_with {
            ensure!(serial >= last, "{app} is at #{serial}, after #{last} {change:?}");
        } else {
            let mut since = record.acknowledged.range(last..).map(|(_, it)| it);
            let was_deleted = since.any(|it| it.is_about(app) && it.is_deletion());
            ensure!(
                was_deleted || record.has_lost_deletion(),
                "{app} is gone, after #{last} {change:?}"
            );
        }
        Ok(())
    }

    pub fn check_secret(&self, cluster: &str, ends_with: Option<Serial>) -> Result<()> {
        let record = self.lock();
        let Some((last, _)) = record.last_safe(|it| matches!(it, Change::SetSecret)) else {
            return Ok(());
        };
        // The hub does not send a value again once it knows that it lost a newer one.
        let mut since = record.acknowledged.range(last + 1..).map(|(_, it)| it);
        let may_be_absent = since.any(|it| matches!(it, Change::DeleteTenant | Change::SetSecret));
        if ends_with.map_or(!may_be_absent && !record.has_lost_deletion(), |it| it < last) {
            bail!("{cluster} has the secret {ends_with:?}, after #{last}");
        }
        Ok(())
    }
}

impl Witness for Oracle {
    /// Nothing goes backwards.
    fn job_runs(&self, cluster: &'static str, _: &AppId, job: &str, serial: Serial) {
        let mut record = self.lock();
        record.running.insert((cluster, job.to_owned()));
        record.written(cluster, job, serial);
    }

    fn secret_is_written(&self, cluster: &'static str, serial: Serial) {
        self.lock().written(cluster, "the secret", serial);
    }

    /// A secret leaves a cluster with the last app, and then that cluster cannot give it back.
    fn secret_is_withdrawn(&self, _: &'static str, serial: Serial) {
        let mut record = self.lock();
        let Record { witnessed, acknowledged, .. } = &mut *record;
        witnessed.retain(|it| *it > serial || !matches!(acknowledged[it], Change::SetSecret));
    }

    /// Nothing is deleted without a removal, and a move leaves the app running somewhere.
    fn job_ends(&self, cluster: &'static str, app: &AppId, job: &str, serial: Serial) {
        let mut record = self.lock();
        record.running.remove(&(cluster, job.to_owned()));
        let is_last = job.ends_with("--main") && record.running.iter().all(|(_, it)| it != job);
        if is_last && !record.may_stop(app.name.as_str(), serial) {
            record.history.fault(format!("{cluster} ended {job} before another cluster ran it"));
        }
        let causes = record.causes(cluster, app.name.as_str(), job, serial);
        match causes[..] {
            [] => record.history.fault(format!("{cluster} ended {job}, which nobody asked for")),
            [cause] if cause > serial && record.acknowledged[&cause].is_deletion() => {
                record.witnessed.insert(cause);
                record.floors.insert((cluster, job.to_owned()), cause);
            }
            _ => {}
        }
    }
}

impl Record {
    fn written(&mut self, cluster: &'static str, what: &str, serial: Serial) {
        self.witnessed.insert(serial);
        let floor = self.floors.insert((cluster, what.to_owned()), serial);
        if let Some(floor) = floor.filter(|floor| *floor > serial) {
            self.history.fault(format!("{cluster} took {what} back from #{floor} to #{serial}"));
        }
    }

    /// Whether someone has deleted the app, or forced a label off a cluster, since it was deployed.
    /// A change that a restore has lost may come to light at any time.
    fn may_stop(&self, app: &str, running: Serial) -> bool {
        self.acknowledged.iter().any(|(serial, change)| {
            let stops = match change {
                Change::Label { is_selected, .. } => !is_selected && is_forced(*serial),
                _ => change.is_about(app) && change.is_deletion(),
            };
            stops && (*serial > running || !self.stored.contains(serial))
        })
    }

    /// The changes that could end this job.
    fn causes(&self, cluster: &str, app: &str, job: &str, running: Serial) -> Vec<Serial> {
        let is_lost = |serial: &Serial| !self.stored.contains(serial);
        let is_selective = self.acknowledged.range(running..).any(|(_, change)| {
            change.is_about(app) && matches!(change, Change::Deploy { on: Where::Selected, .. })
        });
        let kept_label = !self.acknowledged.values().any(|change| {
            matches!(change, Change::Label { cluster: name, is_selected: false } if *name == cluster)
        });
        let ends_it = |(serial, change): &(&Serial, &Change)| match change {
            Change::Label { cluster: name, is_selected } => {
                *name == cluster
                    && !is_selected
                    && is_selective
                    && (**serial > running || is_lost(serial))
            }
            Change::DeleteTenant if is_lost(serial) => true,
            _ => {
                let is_elsewhere = !change.jobs(cluster, kept_label).iter().any(|it| it == job);
                **serial > running && change.is_about(app) && is_elsewhere
            }
        };
        self.acknowledged.iter().filter(ends_it).map(|(serial, _)| *serial).collect()
    }

    /// A restored hub takes changes for a tenant that it does not know to be deleted.
    fn has_lost_deletion(&self) -> bool {
        let mut lost = self.acknowledged.iter().filter(|(it, _)| !self.stored.contains(it));
        lost.any(|(_, change)| matches!(change, Change::DeleteTenant))
    }

    fn last_safe(&self, matters: impl Fn(&Change) -> bool) -> Option<(Serial, &Change)> {
        let safe = self.stored.union(&self.witnessed).map(|it| (*it, &self.acknowledged[it]));
        safe.filter(|(_, change)| matters(change)).last()
    }
}

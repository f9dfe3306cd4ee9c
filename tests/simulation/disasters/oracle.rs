//! The rules for a cluster whose servers go back in time, judged from what Nomad is told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

use nomadpaas_shared::names::AppId;

use super::{API, TASK};
use crate::history::{History, Serial, Witness};

pub struct Oracle(Mutex<Record>);

pub struct Record {
    history: History,
    /// The acknowledged deletions that name the data of the app with the volume.
    pub purges: BTreeSet<Serial>,
    /// Whether the hub has been restored, so that a deletion may come to light after a later deploy.
    pub was_restored: bool,
    /// The steps at which an operator applied a file on a node.
    pub overrides: BTreeSet<Serial>,
    /// The secrets of revoked keys, and of tokens that were rotated or whose tenant was deleted.
    pub revoked: BTreeSet<String>,
    /// By cluster and job or secret, the oldest of the hub's deploys that may still be written.
    floors: BTreeMap<(&'static str, String), Serial>,
    tasks: BTreeSet<(&'static str, Serial)>,
    /// The folders with data, each with the first and the last deploy that used it.
    data: BTreeMap<String, (Serial, Serial)>,
}

impl Oracle {
    pub fn new(history: &History) -> Self {
        let (purges, overrides, revoked, floors, tasks, data) = Default::default();
        let history = history.clone();
        Self(Mutex::new(Record {
            history,
            purges,
            was_restored: false,
            overrides,
            revoked,
            floors,
            tasks,
            data,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }
}

impl Record {
    pub fn allow_rollback(&mut self, app: &str) {
        self.floors.retain(|(_, job), _| !job.starts_with(app));
    }

    fn written(&mut self, cluster: &'static str, what: &str, serial: Serial) {
        let floor = self.floors.entry((cluster, what.to_owned())).or_default();
        if *floor > serial {
            self.history.fault(format!("{cluster} took {what} back from #{floor} to #{serial}"));
        }
        *floor = serial.max(*floor);
    }

    /// The deploy that used the folder must be older than a purge.
    fn may_lose(&self, (first, last): (Serial, Serial)) -> bool {
        self.purges.last() > Some(if self.was_restored { &first } else { &last })
    }
}

impl Witness for Oracle {
    fn job_runs(&self, cluster: &'static str, app: &AppId, job: &str, serial: Serial) {
        let mut record = self.lock();
        if !record.overrides.contains(&serial) {
            record.written(cluster, job, serial);
        }
        if app.name.as_str() == TASK && !record.tasks.insert((cluster, serial)) {
            record.history.fault(format!("{cluster} ran the task of #{serial} twice"));
        }
    }

    /// An app that a failover moved may come back, and so may one that a restored hub brings back.
    fn job_ends(&self, cluster: &'static str, app: &AppId, job: &str, serial: Serial) {
        let mut record = self.lock();
        if app.name.as_str() != API && !record.overrides.contains(&serial) && !record.was_restored {
            let floor = record.floors.entry((cluster, job.to_owned())).or_default();
            *floor = (serial + 1).max(*floor);
        }
    }

    fn secret_is_written(&self, cluster: &'static str, serial: Serial) {
        self.lock().written(cluster, "the secret", serial);
    }

    fn secret_is_withdrawn(&self, _: &'static str, _: Serial) {}

    fn data_is_mounted(&self, folder: &str, serial: Serial) {
        let mut record = self.lock();
        let abandoned =
            record.data.iter().find(|(it, uses)| *it != folder && !record.may_lose(**uses));
        if let Some((other, _)) = abandoned {
            record.history.fault(format!("#{serial} runs on {folder}, and its data is in {other}"));
        }
        record.data.entry(folder.to_owned()).or_insert((serial, serial)).1 = serial;
    }

    fn data_is_erased(&self, folder: &str) {
        let mut record = self.lock();
        if record.data.remove(folder).is_some_and(|uses| !record.may_lose(uses)) {
            record.history.fault(format!("{folder} was erased, which no deletion asked for"));
        }
    }
}

//! Protects the jobs from release 0.1.0, which watch a secret's own path.
//!
//! Writing a new value there would restart all their replicas at once. So the write waits until
//! each has rolled to a job that names a version.

use nomadpaas_shared::model::app::Kind;
use nomadpaas_shared::model::intent::{AppIntent, ObjectKey};
use nomadpaas_shared::names::{AppId, SecretId, SecretPath};

use crate::store::Store;
use crate::store::cluster::Records;
use crate::writer::Result;
use crate::writer::jobs::AppRecord;
use crate::writer::secrets::versions::{self, Reads};

/// An app that Nomad would restart if one of `keys` changed at the secret's own path.
pub async fn watcher(store: &Store, secret: &SecretId, keys: &[&str]) -> Result<Option<AppId>> {
    if keys.is_empty() {
        return Ok(None);
    }
    let intents = store.intents();
    let apps = intents.running_apps();
    let apps: Vec<_> = apps.filter(|app| app.id.env_id() == secret.env).collect();
    for app in apps {
        let record = Records::read_applied(store, &ObjectKey::App(app.id.clone())).await?;
        if record.is_some_and(|record| watches(app, &record, &secret.path, keys)) {
            return Ok(Some(app.id.clone()));
        }
    }
    Ok(None)
}

fn watches(app: &AppIntent, record: &AppRecord, path: &SecretPath, keys: &[&str]) -> bool {
    let includes = |reads: &Reads| {
        reads.get(path).into_iter().flatten().any(|key| keys.contains(&key.as_str()))
    };
    // Right after an upgrade, the app's first pass may not have noted what its jobs watch. A task's
    // record says nothing of whether it still runs.
    let mut unversioned = app.components.iter().filter(|component| {
        let job = record.jobs.get(app.id.job(&component.name).as_str());
        job.is_some_and(|job| job.secrets.is_empty()) && !matches!(component.kind, Kind::Task(_))
    });
    let mut noted = record.rotations.values().filter_map(|rotation| rotation.watched.as_ref());
    noted.any(|watched| includes(&watched.reads))
        || unversioned.any(|component| includes(&versions::reads(component)))
}

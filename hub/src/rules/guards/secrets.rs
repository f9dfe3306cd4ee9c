//! No change takes away a key of a secret that an app reads.

use std::collections::BTreeSet;

use nomadpaas_shared::model::app::{Provider, Task, Value};
use nomadpaas_shared::names::{EnvId, SecretId, SecretKey, SecretPath};
use nomadpaas_shared::oam::Location;
use nomadpaas_shared::translate::LOGIN_KEYS;

use super::{Guard, Hazard, components};
use crate::model::{App, World};

/// The readers of the keys that the transaction drops from a stored secret.
pub(super) fn dropped(guard: Guard<'_>, id: &SecretId) -> Vec<Hazard> {
    let gone = &stored_keys(guard, guard.before, id) - &stored_keys(guard, guard.after, id);
    readers(guard.after, &id.env, None, |path, key| {
        *path == id.path && gone.iter().any(|it| it.as_str() == key)
    })
}

/// The other apps that read a key which `old` provided and `new` does not. That is a key of an
/// inline secret, or of a claim's connection secret. `new` is `None` for a deletion.
pub(super) fn no_longer_given(guard: Guard<'_>, old: &App, new: Option<&App>) -> Vec<Hazard> {
    let env = old.id.env_id();
    let mut gone = BTreeSet::new();
    for path in &old.spec.inline_secrets {
        let id = SecretId { env: env.clone(), path: path.clone() };
        // A secret that left the file is still stored until the rollout ends, but counts as gone.
        let kept = new.filter(|it| it.spec.inline_secrets.contains(path));
        let kept = kept.map(|_| stored_keys(guard, guard.after, &id)).unwrap_or_default();
        let dropped = &stored_keys(guard, guard.before, &id) - &kept;
        gone.extend(dropped.into_iter().map(|key| (path, key)));
    }
    let connections = connection_keys(old).zip(new.and_then(connection_keys));
    let disconnected = connections.map(|(old, new)| &old - &new).unwrap_or_default();
    if gone.is_empty() && disconnected.is_empty() {
        return Vec::new();
    }
    readers(guard.after, &env, Some(old), |path, key| {
        gone.iter().any(|(of, it)| *of == path && it.as_str() == key)
            || path.claim().is_some_and(|claim| claim.as_str() == old.id.name.as_str())
                && disconnected.iter().any(|it| it.as_str() == key)
    })
}

fn stored_keys(guard: Guard<'_>, world: &World, id: &SecretId) -> BTreeSet<SecretKey> {
    let secret = world.secrets.get(id).and_then(|it| it.encrypted.decrypt(&guard.keys.at_rest));
    secret.unwrap_or_default().data.into_keys().collect()
}

/// The keys of a claim's connection secret. `None` for an app, and for a claim in a cloud, whose
/// keys only its cluster knows.
fn connection_keys(claim: &App) -> Option<BTreeSet<&SecretKey>> {
    match &claim.spec.claim()?.provider {
        Provider::Job(connection) => Some(connection.keys().collect()),
        Provider::Module(_) => None,
    }
}

/// One hazard for each app that reads a key that `is_gone`, in any revision that may still run.
fn readers(
    world: &World,
    env: &EnvId,
    except: Option<&App>,
    is_gone: impl Fn(&SecretPath, &str) -> bool,
) -> Vec<Hazard> {
    let apps = world.apps_in(env).filter(|app| !app.deleting);
    let apps = apps.filter(|app| except.is_none_or(|it| it.id != app.id));
    let hazards = apps.filter_map(|app| {
        let tasks = components(world, app).flat_map(|component| &component.tasks);
        let lost = tasks.flat_map(keys_read_by).filter(|(path, key)| is_gone(path, key));
        let lost: BTreeSet<_> =
            lost.map(|(path, key)| format!("the key {key} of the secret {path}")).collect();
        let lost = Vec::from_iter(lost).join(" and ");
        (!lost.is_empty()).then(|| Hazard {
            location: Location::default(),
            harm: format!("the app {} reads {lost}, and cannot start without that", app.id.name),
            remedy: "change or delete that app first".to_owned(),
        })
    });
    hazards.collect()
}

fn keys_read_by(task: &Task) -> impl Iterator<Item = (&SecretPath, &str)> {
    let values = task.values().filter_map(Value::secret).map(|it| (&it.path, it.key.as_str()));
    let login = task.pull_secret().into_iter().flat_map(|path| LOGIN_KEYS.map(|key| (path, key)));
    values.chain(login)
}

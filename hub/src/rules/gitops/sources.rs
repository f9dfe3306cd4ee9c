//! Adding, changing and deleting sources.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use nomadpaas_shared::api::access::KeyName;
use nomadpaas_shared::api::source::{Credential, NewSource, SourcePatch};
use nomadpaas_shared::model::{Blob, Generation};
use nomadpaas_shared::names::{SourceName, TenantName};
use uuid::Uuid;

use super::{apply, ownership, validate};
use crate::model::git::{GitSource, Owned, Remote, Secrets, SourceId, Status};
use crate::model::git_url::GitUrl;
use crate::model::settings::GitopsSettings;
use crate::model::{Caller, Draft, EventKind, Keys, Refusal, Result, World, pki};
use crate::rules::tenants;

/// The limit of sources. Each costs a process and a connection at every poll.
const MAX_PER_TENANT: usize = 20;

const INTERVALS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24);

pub struct Saved {
    pub source: Arc<GitSource>,
    /// The webhook's secret, if it was just created or rotated.
    pub webhook_secret: Option<String>,
}

pub fn find(world: &World, tenant: Option<&str>, name: &SourceName) -> Result<Arc<GitSource>> {
    let tenant = tenant.map(|it| world.tenant(it)).transpose()?;
    let id = SourceId { tenant: tenant.map(|it| it.tenant.name.clone()), name: name.clone() };
    let missing = || Refusal::NotFound.because(format!("there is no source {id}"));
    world.sources.get(&id).cloned().ok_or_else(missing)
}

/// A tenant's sources, or with `None` the fleet's.
pub fn of<'a>(
    world: &'a World,
    tenant: Option<&'a TenantName>,
) -> impl Iterator<Item = &'a Arc<GitSource>> {
    world.sources.values().filter(move |source| source.id.tenant.as_ref() == tenant)
}

pub fn create(
    draft: &mut Draft,
    (keys, gitops, caller): (&Keys, &GitopsSettings, &Caller),
    tenant: Option<&str>,
    new: &NewSource,
) -> Result<Saved> {
    let tenant = tenant.map(|it| tenants::live(draft, it)).transpose()?;
    let id = SourceId { tenant: tenant.map(|it| it.tenant.name.clone()), name: new.name.clone() };
    if draft.sources.contains_key(&id) {
        return Err(Refusal::Conflict.at("/name", format!("the source {id} already exists")));
    } else if of(draft, id.tenant.as_ref()).count() >= MAX_PER_TENANT {
        let detail = format!("there are {MAX_PER_TENANT} sources already; delete some");
        return Err(Refusal::Forbidden.because(detail));
    }
    let text = |given: &Option<String>| given.clone().unwrap_or_default();
    let remote = Remote {
        url: url(&new.url)?,
        branch: validate::branch(&text(&new.branch))?,
        path: validate::path(&text(&new.path))?,
        host_keys: validate::host_keys(&text(&new.host_keys))?,
        ca_cert: validate::ca_cert(&text(&new.ca_cert))?,
    };
    let mut source = GitSource {
        id,
        hook: Uuid::new_v4(),
        version: Generation::default(),
        remote,
        interval: new.interval.unwrap_or(Duration::from_mins(1)),
        prune: new.prune.unwrap_or_default(),
        secrets: Blob::default(),
        has_credential: false,
        requested: Generation::default(),
        status: Status::default(),
        added_by: None,
        is_self_served: false,
        suspended: None,
        created_at: draft.now,
    };
    let credential = validate::credential(&new.credential.clone().unwrap_or_default())?;
    authorize(gitops, caller, &mut source, &credential)?;
    let secrets = Secrets { credential, webhook: webhook_secret() };
    let source = save(draft, keys, source, &secrets, (EventKind::SourceCreate, "added"))?;
    Ok(Saved { source, webhook_secret: Some(secrets.webhook) })
}

pub fn patch(
    draft: &mut Draft,
    (keys, gitops, caller): (&Keys, &GitopsSettings, &Caller),
    old: Arc<GitSource>,
    patch: &SourcePatch,
) -> Result<Saved> {
    fn replace<T>(field: &mut T, given: Option<Result<T>>) -> Result<()> {
        given.map_or(Ok(()), |given| given.map(|value| *field = value))
    }

    let (mut source, mut secrets) = (GitSource::clone(&old), old.secrets(keys)?);
    let remote = &mut source.remote;
    replace(&mut remote.url, patch.url.as_deref().map(url))?;
    replace(&mut remote.branch, patch.branch.as_deref().map(validate::branch))?;
    replace(&mut remote.path, patch.path.as_deref().map(validate::path))?;
    replace(&mut remote.host_keys, patch.host_keys.as_deref().map(validate::host_keys))?;
    replace(&mut remote.ca_cert, patch.ca_cert.as_deref().map(validate::ca_cert))?;
    // Otherwise anyone who may edit the source could have the credential sent to their own server.
    if old.has_credential
        && patch.credential.is_none()
        && !remote.url.has_server_of(&old.remote.url)
    {
        return Err(Refusal::Invalid
            .at("/credential", "the new URL is on another server, so give the credential again"));
    }
    // A credential from an admin may open other tenants' repositories and folders too.
    let is_borrowed = old.has_credential && !old.is_self_served && !caller.is_admin();
    let needs_authorizing =
        remote.place() != old.remote.place() || patch.resume && old.suspended.is_some();
    if is_borrowed && needs_authorizing && patch.credential.is_none() {
        let detail =
            "this change needs the credential again; give one of your own, or ask an admin";
        return Err(Refusal::Forbidden.at("/credential", detail));
    }
    replace(&mut secrets.credential, patch.credential.as_ref().map(validate::credential))?;
    source.interval = patch.interval.unwrap_or(old.interval);
    source.prune = patch.prune.unwrap_or(old.prune);
    let webhook_secret = patch.rotate_webhook_secret.then(webhook_secret);
    secrets.webhook = webhook_secret.clone().unwrap_or(secrets.webhook);
    source.suspended = source.suspended.filter(|_| !patch.resume);
    if needs_authorizing || patch.credential.is_some() && caller.is_admin() {
        authorize(gitops, caller, &mut source, &secrets.credential)?;
    }

    if source == *old && secrets == old.secrets(keys)? {
        return Ok(Saved { source: old, webhook_secret });
    }
    let source = save(draft, keys, source, &secrets, (EventKind::SourceUpdate, "changed"))?;
    Ok(Saved { source, webhook_secret })
}

fn url(text: &str) -> Result<GitUrl> {
    GitUrl::try_from(text.to_owned()).map_err(|why| Refusal::Invalid.at("/url", why))
}

/// Records `caller` as responsible for the source's URL, and checks that they may have it fetched.
fn authorize(
    gitops: &GitopsSettings,
    caller: &Caller,
    source: &mut GitSource,
    credential: &Credential,
) -> Result<()> {
    (source.added_by, source.is_self_served) = (caller.key(), !caller.is_admin());
    source.has_credential = *credential != Credential::default();
    gitops.check_allowed(source).map(drop).map_err(|why| Refusal::Forbidden.at("/url", why))
}

fn webhook_secret() -> String {
    hex::encode(pki::random::<32>())
}

fn save(
    draft: &mut Draft,
    keys: &Keys,
    source: GitSource,
    secrets: &Secrets,
    (event, verb): (EventKind, &str),
) -> Result<Arc<GitSource>> {
    if !INTERVALS.contains(&source.interval) {
        return Err(Refusal::Invalid.at("/interval", "the interval must be from 1s to 24h"));
    }
    validate::check(&source.remote, &secrets.credential)?;
    let message = format!("{verb} the source {}, of {}", source.id.name, source.remote.url);
    draft.event(event, source.id.about(), message);
    let has_credential = secrets.credential != Credential::default();
    let (version, secrets) = (draft.generation(), keys.at_rest.encrypt(source.hook, secrets));
    Ok(draft.put(GitSource { version, requested: version, secrets, has_credential, ..source }))
}

/// Stops syncing a source that the revoked `key` added. Its objects stay, and it still owns them.
pub fn suspend(draft: &mut Draft, source: &GitSource, key: &KeyName) {
    let name = &source.id.name;
    let why = format!("the key {key}, which added it, was revoked");
    let message = format!("suspended the source {name}: {why}");
    draft.event(EventKind::SourceSuspend, source.id.about(), message);
    let remedy =
        format!("if its repository is right, run `nomadpaas source update {name} --resume`");
    draft.put(GitSource { suspended: Some(format!("{why}; {remedy}")), ..source.clone() });
}

/// Requests a sync now. With `force`, that also overwrites or prunes the objects that were left
/// alone because they had drifted, or were declared under an earlier URL, branch or path.
pub fn request_sync(draft: &mut Draft, source: &GitSource, force: bool) -> Arc<GitSource> {
    let (world, place) = (World::clone(draft), source.remote.place());
    for owned in ownership::of(&world, &source.id).filter(|_| force) {
        if owned.drift.is_some() || owned.place != place || apply::has_drifted(&world, owned) {
            let message = format!("gave the {} back to Git", owned.object);
            draft.event(EventKind::SourceReclaim, owned.object.about(), message);
            draft.put(Owned { drift: None, stamp: None, place, ..Owned::clone(owned) });
        }
    }
    let requested = draft.generation();
    draft.put(GitSource { requested, ..source.clone() })
}

/// Deletes the source. Its objects stay, and no longer have an owner.
pub fn delete(draft: &mut Draft, source: &GitSource) {
    let message = format!("deleted the source {}", source.id.name);
    draft.event(EventKind::SourceDelete, source.id.about(), message);
    for owned in ownership::of(&World::clone(draft), &source.id) {
        draft.remove(&**owned);
    }
    draft.remove(source);
}

/// Deletes the sources that a tenant had when it was `deleted`, so that no later one inherits them.
pub fn end_with_tenant(draft: &mut Draft, tenant: &TenantName, deleted: Generation) {
    for source in of(&World::clone(draft), Some(tenant)).filter(|it| it.version < deleted) {
        delete(draft, source);
    }
}

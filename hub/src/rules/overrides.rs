//! Accepting an override: making a revision of what a cluster's operator deployed without the hub.

use nomadpaas_shared::api::site::{Document, File, Proposal};
use nomadpaas_shared::model::Version;
use nomadpaas_shared::names::{AppId, ClusterName};
use nomadpaas_shared::oam::Manifest;

use super::apps;
use super::gitops::ownership;
use super::placement::FleetStatus;
use super::recovery::source::RevisionSource;
use crate::model::{Draft, EventKind, Keys, Object, Refusal, Result};

/// Decrypts the override's document and validates it like any other, since the hub does not trust
/// the cluster to have done so.
pub fn read(
    keys: &Keys,
    cluster: &ClusterName,
    id: &AppId,
    document: &Document,
) -> Result<Manifest> {
    let text = match document {
        Document::File(encrypted) => {
            keys.data_key_for(cluster, encrypted).decrypt(id, encrypted).map(|File(text)| text)
        }
        Document::Revision(encrypted) => {
            RevisionSource::of(keys, id, encrypted).ok().map(|it| it.document)
        }
    };
    let unreadable =
        || Refusal::Conflict.because(format!("the override is not an app file for {id}"));
    let manifest = apps::read(text.ok_or_else(unreadable)?.as_bytes())?;
    if manifest.app.name == id.name { Ok(manifest) } else { Err(unreadable()) }
}

/// Deploys the override's document, and returns the version that its cluster will get.
pub fn accept(
    draft: &mut Draft,
    keys: &Keys,
    fleet_status: &FleetStatus,
    (cluster, id): (&ClusterName, &AppId),
    proposal: &Proposal,
    manifest: &Manifest,
) -> Result<Version> {
    let scope = (id.tenant.as_str(), &id.env);
    let apps::Deployed { app, changed, .. } =
        apps::deploy(draft, keys, fleet_status, scope, manifest)?;
    if changed {
        // Accepting an override counts as a forced edit of an app that Git owns.
        ownership::note_edit(draft, &Object::App(id.clone()), true)?;
    }
    if app.rollout.as_ref().is_some_and(|it| it.has_failed()) {
        let detail =
            format!("the same revision of {id} has already failed; resume its rollout instead");
        return Err(Refusal::Conflict.because(detail));
    }
    // The override lasts until this version reaches its cluster, which a rollout may delay.
    let (revision, version) = (app.revision, app.version);
    if !draft.placement(&app).once_settled().includes(cluster) {
        return Err(Refusal::Conflict.because(format!(
            "the hub would run {id} elsewhere; apply it again with `targetClusters: [{cluster}]`"
        )));
    }
    let message =
        format!("accepted the override of {cluster} {} as revision {revision}", proposal.note);
    draft.event(EventKind::OverrideAccept, id, message);
    Ok(version)
}

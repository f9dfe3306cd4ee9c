//! A claim and its cluster's report, as the API shows them.

use nomadpaas_shared::api::AppView;
use nomadpaas_shared::api::resources::{ClassKind, ResourceView};
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::status::Phase;

use super::View;
use crate::model::{App, ClaimRecord};
use crate::rules::classes;

impl View<'_> {
    /// `None` if the record is an app and not a claim.
    pub fn resource(self, app: &App) -> Option<ResourceView> {
        let ClaimRecord { spec: claim, home } = app.as_claim()?;
        let AppView { name, tenant, env, revision, phase, message, git, updated_at, .. } =
            self.app(app);
        let cluster = home.and_then(|name| self.world.clusters.get(name));
        let status = cluster.and_then(|it| self.status(it, &ObjectKey::App(app.id.clone())));
        let (ready, synced) = match (phase, status.and_then(|it| Some((it.version, it.resource?))))
        {
            (Phase::Unknown, _) => (None, None),
            (Phase::Deleting, _) | (Phase::Pending, None) => (Some(false), Some(false)),
            (_, None) => (None, Some(false)),
            (_, Some((version, it))) => (Some(it.ready), Some(it.synced && version == app.version)),
        };
        let class = classes::find(self.world, &claim.class);
        Some(ResourceView {
            name,
            tenant,
            env,
            class: claim.class.clone(),
            kind: if claim.module().is_some() { ClassKind::Cloud } else { ClassKind::Cluster },
            class_changed: class.is_none_or(|it| Hash::of_bytes(&it.document) != claim.class_hash),
            parameters: claim.parameters.clone(),
            deletion_policy: claim.deletion_policy,
            cluster: cluster.map(|it| it.name.clone()),
            revision,
            phase,
            message,
            ready,
            synced,
            used_by: self.world.bound_to(&app.id).map(|it| it.id.name.clone()).collect(),
            git,
            updated_at,
        })
    }
}

//! The types of events. Users filter the log and their webhooks by these names, so none may change.
//!
//! Each comment in `event_kinds!` says when the event happens, and the manual shows it.

use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::model::status::Phase;

use super::AppKind;

macro_rules! event_kinds {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        #[derive(Debug, Clone, PartialEq)]
        pub enum EventKind {
            $($(#[$doc])+ $variant,)+
            Deploy(AppKind),
            Delete(AppKind),
            /// The last cluster has confirmed a deletion.
            Deleted(AppKind),
            Phase(AppKind, Phase),
            ClusterState(ClusterState),
            /// An agent's event, whose type `rules::journal` has checked.
            Relayed(String),
        }

        impl From<EventKind> for String {
            fn from(kind: EventKind) -> Self {
                match kind {
                    $(EventKind::$variant => $name.into(),)+
                    EventKind::Deploy(kind) => format!("{kind}.deploy"),
                    EventKind::Delete(kind) => format!("{kind}.delete"),
                    EventKind::Deleted(kind) => format!("{kind}.deleted"),
                    EventKind::Phase(kind, phase) => format!("{kind}.{phase}"),
                    EventKind::ClusterState(state) => format!("cluster.{state}"),
                    EventKind::Relayed(name) => name,
                }
            }
        }
    };
}

event_kinds! {
    /// Two machines use one agent's identity, as after a disk was copied. The hub refuses the
    /// second.
    AgentClone = "agent.clone",
    /// A node joins a cluster.
    AgentEnrol = "agent.enrol",
    /// An agent connects with an expired or outdated certificate, and is given a new one.
    AgentReturn = "agent.return",
    /// An agent is revoked, or its node leaves the cluster.
    AgentRevoke = "agent.revoke",
    /// The API answers a request with 401, 403 or 429, or a change with any other 4xx status.
    ApiRefused = "api.refused",
    /// Too many requests were refused to record each. This event counts the rest, once a minute.
    ApiRefusedMany = "api.refusedMany",
    /// Someone is about to run a command inside an instance.
    AppExec = "app.exec",
    /// A command inside an instance has ended.
    AppExecEnd = "app.execEnd",
    /// An app gains a cluster, loses one, or starts to keep an old copy on one.
    AppPlacement = "app.placement",
    /// A revision is promoted from another environment.
    AppPromote = "app.promote",
    /// Someone restarts an app.
    AppRestart = "app.restart",
    /// Someone runs a `cron-task` outside its schedule.
    AppRun = "app.run",
    /// Someone changes a component's number of replicas without a deploy.
    AppScale = "app.scale",
    /// The hub's earlier certificate authorities are retired.
    AuthorityRetire = "authority.retire",
    /// The hub starts a new certificate authority for its agents.
    AuthorityRotate = "authority.rotate",
    /// The lifetime of agents' certificates is changed.
    AuthorityUpdate = "authority.update",
    /// An uploaded certificate is deleted.
    CertificateDelete = "certificate.delete",
    /// A certificate is uploaded.
    CertificatePut = "certificate.put",
    /// A resource class is deleted.
    ClassDelete = "class.delete",
    /// A resource class is defined or changed.
    ClassPut = "class.put",
    /// A cluster is cordoned, so that it takes no new apps.
    ClusterCordon = "cluster.cordon",
    /// A cluster is created.
    ClusterCreate = "cluster.create",
    /// A cluster is deleted from the hub.
    ClusterDelete = "cluster.delete",
    /// A drain starts to move a cluster's apps away.
    ClusterDrain = "cluster.drain",
    /// A drain has finished, and no app is left on the cluster.
    ClusterDrained = "cluster.drained",
    /// A join token is issued, or is made invalid.
    ClusterJoinToken = "cluster.joinToken",
    /// A cordon or a drain is ended, and the cluster takes new apps again.
    ClusterUncordon = "cluster.uncordon",
    /// A cluster's labels are changed.
    ClusterUpdate = "cluster.update",
    /// Someone asks for an environment's Consul token.
    ConsulTokenRead = "consul-token.read",
    /// Someone asks for an environment's Consul token to be replaced.
    ConsulTokenRotate = "consul-token.rotate",
    /// What a cluster has conflicts with what the hub has, usually after a restore. For example,
    /// two apps claim one host.
    HubConflict = "hub.clash",
    /// The hub recovers something from an agent that its store lacked, as after a restore.
    HubMerge = "hub.merge",
    /// The roll call after a restore has ended.
    HubRollCall = "hub.rollCall",
    /// After a restore, an old revision of an app turns up on a cluster that the app no longer
    /// uses. It is left running.
    HubOrphan = "hub.stray",
    /// An API key is created.
    KeyCreate = "key.create",
    /// An API key is revoked.
    KeyRevoke = "key.revoke",
    /// A cluster's data key or the ACME account key is replaced, or the hub moves to a new secret
    /// in `hub.key`.
    KeysRotate = "keys.rotate",
    /// Replacing those keys has to wait until the agents that the message names are upgraded or
    /// revoked.
    KeysWait = "keys.wait",
    /// An app cannot leave its cluster for now. The message says why.
    MoveBlocked = "move.blocked",
    /// A drain starts an app on another cluster.
    MoveDrain = "move.drain",
    /// An app is started on another cluster because its own is offline.
    MoveFailover = "move.failover",
    /// A move is undone, because the app could not start on its new cluster.
    MoveReturn = "move.return",
    /// An agent had to drop events that it could not deliver. The message says how many.
    NodeEventsDropped = "node.eventsDropped",
    /// An admin accepts a node's override as the app's next revision.
    OverrideAccept = "override.accept",
    /// An admin ends a node's override, so that the cluster returns to the hub's revision.
    OverrideRevert = "override.revert",
    /// Someone confirms or forces removals, which then do not wait for the deletion budget.
    RemovalsForce = "removals.force",
    /// A rollout has passed its last wave.
    RolloutComplete = "rollout.complete",
    /// A revision fails on one or more clusters during its rollout.
    RolloutFailure = "rollout.failure",
    /// Someone pauses a rollout, or the hub does after a restore.
    RolloutPause = "rollout.pause",
    /// Someone resumes or approves a rollout, or starts a failed one again.
    RolloutResume = "rollout.resume",
    /// A rollout has failed or was aborted, and its clusters go back to the earlier revision.
    RolloutRollback = "rollout.rollback",
    /// A revision begins its rollout.
    RolloutStart = "rollout.start",
    /// A rollout has failed or was aborted, and cannot go back to an earlier revision.
    RolloutStop = "rollout.stop",
    /// A newer revision takes over from a rollout that has not finished.
    RolloutSupersede = "rollout.supersede",
    /// A rollout starts to wait, for an approval or at a `suspend` step.
    RolloutWait = "rollout.wait",
    /// A rollout starts a wave.
    RolloutWave = "rollout.wave",
    /// A secret is deleted.
    SecretDelete = "secret.delete",
    /// A secret is set or changed.
    SecretPut = "secret.put",
    /// A Git source is added.
    SourceCreate = "source.create",
    /// A Git source is deleted.
    SourceDelete = "source.delete",
    /// An object that a Git source manages was changed outside Git, as by a forced edit.
    SourceDrift = "source.drift",
    /// A Git source is synced, but some of its files are broken or were refused.
    SourceProblem = "source.problem",
    /// A forced sync gives an object back to its Git source.
    SourceReclaim = "source.reclaim",
    /// A Git source stops syncing, because the key that added it was revoked.
    SourceSuspend = "source.suspend",
    /// A Git source is synced with no problems.
    SourceSync = "source.sync",
    /// The hub cannot read a Git source's repository.
    SourceUnreachable = "source.unreachable",
    /// A Git source's settings are changed.
    SourceUpdate = "source.update",
    /// A tenant is created.
    TenantCreate = "tenant.create",
    /// Someone deletes a tenant.
    TenantDelete = "tenant.delete",
    /// The last cluster has confirmed a tenant's deletion.
    TenantDeleted = "tenant.deleted",
    /// An admin merges two tenants of the same name, after the hub lost its store.
    TenantMerge = "tenant.merge",
    /// A tenant's settings are changed.
    TenantUpdate = "tenant.update",
    /// Someone asks a cluster to try again a revision that it had rolled back.
    RollbackRetry = "rollback.retry",
    /// Someone deletes a host volume.
    VolumeDelete = "volume.delete",
    /// The hub gives up on delivering an event to a webhook. No webhook gets this event.
    WebhookDropped = "webhook.dropped",
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The phases and states are those that `controllers::monitor` announces.
    #[test]
    fn the_reference_page_of_events_is_current() {
        use EventKind::{Delete, Deleted, Deploy};

        let of_apps =
            [(AppKind::App, "An app"), (AppKind::Claim, "A claim")].map(|(kind, noun)| {
                let phase = |phase| EventKind::Phase(kind, phase);
                let events = [
                    (Deploy(kind), "gets a new revision."),
                    (Delete(kind), "is deleted at the hub."),
                    (Deleted(kind), "that was deleted is now gone from all of its clusters."),
                    (phase(Phase::Healthy), "becomes healthy, on a new revision or after trouble."),
                    (phase(Phase::Degraded), "becomes `degraded`. The message says why."),
                    (
                        phase(Phase::RolledBack),
                        "has gone back to its last good revision or secrets.",
                    ),
                    (phase(Phase::Failed), "becomes `failed`. The message says why."),
                ];
                events.map(|(event, what)| (event, format!("{noun} {what}")))
            });
        let of_clusters = [
            (ClusterState::Online, "comes online. That includes reconnecting to a restarted hub."),
            (ClusterState::Degraded, "becomes `degraded`. The message says why."),
            (
                ClusterState::Offline,
                "goes offline: the hub no longer hears from any of its agents.",
            ),
        ]
        .map(|(state, what)| (EventKind::ClusterState(state), format!("A cluster {what}")));
        let composed = of_apps.into_iter().flatten().chain(of_clusters);
        nomadpaas_reference::events::check(composed.map(|(event, when)| (event.into(), when)));
    }
}

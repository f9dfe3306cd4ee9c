//! The types of events. Users filter the log and their webhooks by these names, so none may change.

use nomadpaas_shared::api::ClusterState;
use nomadpaas_shared::model::status::Phase;

use super::AppKind;

macro_rules! event_kinds {
    ($($variant:ident = $name:literal,)+) => {
        #[derive(Debug, Clone, PartialEq)]
        pub enum EventKind {
            $($variant,)+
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
    AgentClone = "agent.clone", AgentEnrol = "agent.enrol", AgentReturn = "agent.return",
    AgentRevoke = "agent.revoke",
    ApiRefused = "api.refused", ApiRefusedMany = "api.refusedMany",
    AppExec = "app.exec", AppExecEnd = "app.execEnd",
    AppPlacement = "app.placement", AppPromote = "app.promote", AppRestart = "app.restart",
    AppRun = "app.run", AppScale = "app.scale",
    AuthorityRetire = "authority.retire", AuthorityRotate = "authority.rotate",
    AuthorityUpdate = "authority.update",
    CertificateDelete = "certificate.delete", CertificatePut = "certificate.put",
    ClassDelete = "class.delete", ClassPut = "class.put",
    ClusterCordon = "cluster.cordon", ClusterCreate = "cluster.create",
    ClusterDelete = "cluster.delete", ClusterDrain = "cluster.drain",
    ClusterDrained = "cluster.drained", ClusterJoinToken = "cluster.joinToken",
    ClusterUncordon = "cluster.uncordon", ClusterUpdate = "cluster.update",
    ConsulTokenRead = "consul-token.read", ConsulTokenRotate = "consul-token.rotate",
    HubConflict = "hub.clash", HubMerge = "hub.merge", HubRollCall = "hub.rollCall",
    HubOrphan = "hub.stray",
    KeyCreate = "key.create", KeyRevoke = "key.revoke",
    KeysRotate = "keys.rotate", KeysWait = "keys.wait",
    MoveBlocked = "move.blocked", MoveDrain = "move.drain", MoveFailover = "move.failover",
    MoveReturn = "move.return",
    NodeEventsDropped = "node.eventsDropped",
    OverrideAccept = "override.accept", OverrideRevert = "override.revert",
    RemovalsForce = "removals.force",
    RolloutComplete = "rollout.complete", RolloutFailure = "rollout.failure",
    RolloutPause = "rollout.pause", RolloutResume = "rollout.resume",
    RolloutRollback = "rollout.rollback", RolloutStart = "rollout.start",
    RolloutStop = "rollout.stop", RolloutSupersede = "rollout.supersede",
    RolloutWait = "rollout.wait", RolloutWave = "rollout.wave",
    SecretDelete = "secret.delete", SecretPut = "secret.put",
    SourceCreate = "source.create", SourceDelete = "source.delete", SourceDrift = "source.drift",
    SourceProblem = "source.problem", SourceReclaim = "source.reclaim",
    SourceSuspend = "source.suspend", SourceSync = "source.sync",
    SourceUnreachable = "source.unreachable", SourceUpdate = "source.update",
    TenantCreate = "tenant.create", TenantDelete = "tenant.delete",
    TenantDeleted = "tenant.deleted", TenantMerge = "tenant.merge", TenantUpdate = "tenant.update",
    RollbackRetry = "rollback.retry",
    VolumeDelete = "volume.delete",
    WebhookDropped = "webhook.dropped",
}

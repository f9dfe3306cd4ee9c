//! The types of the events that an agent records.

/// Displays as its name in the event log. Users filter by these names, so none may change.
#[derive(Debug, Clone, Copy, derive_more::Display)]
pub enum EventKind {
    #[display("app.drift")]
    AppDrift,
    #[display("app.hold")]
    AppHold,
    #[display("app.override")]
    AppOverride,
    #[display("app.release")]
    AppRelease,
    #[display("app.retry")]
    AppRetry,
    #[display("app.revert")]
    AppRevert,
    #[display("app.withdraw")]
    AppWithdraw,
    #[display("cluster.budget")]
    ClusterBudget,
    #[display("cluster.drift")]
    ClusterDrift,
    #[display("cluster.hold")]
    ClusterHold,
    #[display("cluster.rebind")]
    ClusterRebind,
    #[display("cluster.release")]
    ClusterRelease,
    #[display("firewall.drift")]
    FirewallDrift,
    #[display("mesh.drift")]
    MeshDrift,
    #[display("resource.drift")]
    ResourceDrift,
    #[display("secret.drift")]
    SecretDrift,
    #[display("secret.revert")]
    SecretRevert,
    #[display("tenant.drift")]
    TenantDrift,
    #[display("volume.leftover")]
    VolumeLeftover,
}

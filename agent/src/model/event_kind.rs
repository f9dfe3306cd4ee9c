//! The types of the events that an agent records.
//!
//! Each variant's comment says when the event happens, and the manual shows it.

/// Displays as its name in the event log. Users filter by these names, so none may change.
#[derive(Debug, Clone, Copy, derive_more::Display)]
pub enum EventKind {
    /// The writer repairs an app's job that was changed, stopped or purged in Nomad, or replaces
    /// instances whose tokens Consul has lost.
    #[display("app.drift")]
    AppDrift,
    /// An operator puts an app on hold.
    #[display("app.hold")]
    AppHold,
    /// An operator overrides an app from a node.
    #[display("app.override")]
    AppOverride,
    /// An operator ends an app's hold.
    #[display("app.release")]
    AppRelease,
    /// An operator has the cluster try again a revision that it had rolled back.
    #[display("app.retry")]
    AppRetry,
    /// A new revision has failed, and the cluster goes back to the last healthy one.
    #[display("app.revert")]
    AppRevert,
    /// An override is ended, and the app follows the hub again.
    #[display("app.withdraw")]
    AppWithdraw,
    /// The cluster's deletion budget is used up, so further removals wait for confirmation.
    #[display("cluster.budget")]
    ClusterBudget,
    /// The writer restores something that all tenants share, such as an auth method.
    #[display("cluster.drift")]
    ClusterDrift,
    /// An operator puts the whole cluster on hold.
    #[display("cluster.hold")]
    ClusterHold,
    /// An operator binds the cluster to a rebuilt Nomad and Consul, with `nomadpaas-agent rebind`.
    #[display("cluster.rebind")]
    ClusterRebind,
    /// An operator ends the cluster's hold.
    #[display("cluster.release")]
    ClusterRelease,
    /// An agent restores its node's firewall, which was changed or removed.
    #[display("firewall.drift")]
    FirewallDrift,
    /// The writer restores an app's mesh intentions in Consul.
    #[display("mesh.drift")]
    MeshDrift,
    /// OpenTofu finds that a cloud resource differs from its claim.
    #[display("resource.drift")]
    ResourceDrift,
    /// The writer restores a secret that was changed or deleted in Vault or Nomad.
    #[display("secret.drift")]
    SecretDrift,
    /// A component fails with a secret's new value, and goes back to the values that it was healthy
    /// with.
    #[display("secret.revert")]
    SecretRevert,
    /// The writer restores a tenant's namespace, policy, token or the like.
    #[display("tenant.drift")]
    TenantDrift,
    /// Nomad cannot erase a deleted volume's folder. The message says which folder to delete, and
    /// on which node.
    #[display("volume.leftover")]
    VolumeLeftover,
}

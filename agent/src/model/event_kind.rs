//! The types of the events that an agent records.

/// Each variant is two words, and its name in the event log is those words with a dot between:
/// `AppDrift` is `app.drift`. Users filter by these names, so none may change.
#[derive(Debug, Clone, Copy)]
pub enum EventKind {
    AppDrift,
    AppHold,
    AppOverride,
    AppRelease,
    AppRetry,
    AppRevert,
    AppWithdraw,
    ClusterBudget,
    ClusterDrift,
    ClusterHold,
    ClusterRebind,
    ClusterRelease,
    FirewallDrift,
    MeshDrift,
    ResourceDrift,
    SecretDrift,
    SecretRevert,
    TenantDrift,
    VolumeLeftover,
}

impl EventKind {
    pub fn name(self) -> String {
        let mut name = format!("{self:?}");
        name.insert(name.rfind(char::is_uppercase).unwrap_or_default(), '.');
        name.to_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_named_by_its_two_words() {
        assert_eq!(EventKind::VolumeLeftover.name(), "volume.leftover");
    }
}

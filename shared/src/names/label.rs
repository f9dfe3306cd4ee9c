//! The names that people choose.

use super::checked_type;

/// The longest DNS label, and so the longest Consul service name.
pub(super) const DNS_LABEL: usize = 63;

checked_type! {
    /// Short enough that tenant and environment leave 23 characters of a service name free.
    TenantName, "tenant name", |text| part(text, 24)
}

checked_type! {
    /// A tenant's unit of isolation.
    EnvName, "environment name", |text| part(text, 12)
}

checked_type! {
    AppName, "app name", |text| part(text, DNS_LABEL)
}

checked_type! {
    ComponentName, "component name", |text| part(text, DNS_LABEL)
}

checked_type! {
    PortName, "port name", |text| part(text, DNS_LABEL)
}

checked_type! {
    /// One container or process of a component.
    TaskName, "container name", |text| part(text, DNS_LABEL)
}

checked_type! {
    VolumeName, "volume name", |text| part(text, DNS_LABEL)
}

checked_type! {
    /// Chosen by whoever registered the volume in Nomad.
    CsiVolumeId, "CSI volume ID", |text| word(text, 128)
}

checked_type! {
    CertificateName, "certificate name", |text| label(text, DNS_LABEL)
}

checked_type! {
    /// A Git repository that the hub syncs from.
    SourceName, "source name", |text| label(text, DNS_LABEL)
}

checked_type! {
    ClusterName, "cluster name", |text| label(text, DNS_LABEL)
}

checked_type! {
    /// An agent's name within its cluster. Any host name will do: Linux allows half this length.
    NodeName, "node name", |text| word(text, 128)
}

impl TenantName {
    const PLATFORM: &str = "platform";

    /// The tenant of the services that admins run for the whole fleet.
    pub fn platform() -> Self {
        Self(Self::PLATFORM.to_owned())
    }

    pub fn is_platform(&self) -> bool {
        self.0 == Self::PLATFORM
    }
}

impl EnvName {
    const DEFAULT: &str = "default";

    pub fn is_default(&self) -> bool {
        self.0 == Self::DEFAULT
    }
}

impl Default for EnvName {
    fn default() -> Self {
        Self(Self::DEFAULT.to_owned())
    }
}

/// A component's main task is named after the component.
impl From<ComponentName> for TaskName {
    fn from(name: ComponentName) -> Self {
        Self(name.0)
    }
}

/// In a `service-group`, a service's port is named after the service.
impl From<TaskName> for PortName {
    fn from(name: TaskName) -> Self {
        Self(name.0)
    }
}

impl ComponentName {
    /// Stands in for an invalid name, so that the rest of its component can still be checked.
    pub(crate) fn placeholder() -> Self {
        Self("unnamed".to_owned())
    }
}

impl VolumeName {
    /// The name of a volume that was given none.
    pub(crate) fn numbered(index: usize) -> Self {
        Self(format!("volume-{index}"))
    }

    /// The folder that an init container shares, unless it names another.
    pub(crate) fn workdir() -> Self {
        Self("workdir".to_owned())
    }
}

impl PortName {
    /// The name of a port that was given none.
    pub fn numbered(number: u16, udp: bool) -> Self {
        Self(format!("port-{number}{}", if udp { "-udp" } else { "" }))
    }
}

/// A label that can be joined to others with `--` and told apart again.
fn part(text: &str, limit: usize) -> Result<String, String> {
    let label = label(text, limit)?;
    if label.contains("--") {
        return Err("it must not contain \"--\", which joins names in a cluster".into());
    }
    Ok(label)
}

/// A lower-case DNS label.
pub(super) fn label(text: &str, limit: usize) -> Result<String, String> {
    if !text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        Err("use only lower-case letters, digits and hyphens".into())
    } else if text.is_empty() || text.len() > limit {
        Err(format!("it must be 1 to {limit} characters long"))
    } else if text.starts_with('-') || text.ends_with('-') {
        Err("it must start and end with a letter or a digit".into())
    } else {
        Ok(text.to_owned())
    }
}

/// Text that needs no quoting or escaping in a path, a URL or a template.
pub(super) fn word(text: &str, limit: usize) -> Result<String, String> {
    if !text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'.' | b'_')) {
        Err("use only letters, digits, hyphens, dots and underscores".into())
    } else if text.is_empty() || text.len() > limit {
        Err(format!("it must be 1 to {limit} characters long"))
    } else {
        Ok(text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_name_says_which_rule_it_broke() {
        for (text, rule) in [
            ("Acme", "lower-case"),
            ("", "1 to 24"),
            ("a234567890123456789012345", "1 to 24"),
            ("acme-", "start and end"),
            ("a--b", "\"--\""),
        ] {
            let error = text.parse::<TenantName>().unwrap_err().to_string();
            assert!(error.contains(rule), "{error}");
        }
    }

    #[test]
    fn deserializing_checks_too() {
        assert!(serde_json::from_str::<AppName>(r#""../etc""#).is_err());
    }
}

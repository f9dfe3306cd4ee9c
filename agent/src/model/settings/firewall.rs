//! The `[firewall]` table of the agent's config file.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// Whether the firewall is on. With `true`, the cluster is `degraded` if the node cannot run
    /// it, even with only one tenant. Default: on where it can run.
    enabled: Option<bool>,
    /// The bridge that Nomad puts containers on, which is Nomad's `bridge_network_name`.
    /// Default: `"nomad"`.
    pub bridge: Interface,
    /// The nodes' ports that every tenant may call, for TCP and UDP. Default: `[53, 80, 443]`.
    pub open_ports: BTreeSet<NonZeroU16>,
    /// Further networks that are closed to tenants, as the nodes' own addresses are. List your
    /// other private networks, and the nodes of other clusters. Default: `[]`.
    pub closed_networks: Vec<IpNet>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: None,
            bridge: Interface("nomad".to_owned()),
            open_ports: [53, 80, 443].into_iter().filter_map(NonZeroU16::new).collect(),
            closed_networks: Vec::new(),
        }
    }
}

impl Settings {
    #[must_use]
    pub fn switched(self, flag: Option<Switch>) -> Self {
        Self { enabled: flag.map(|it| it == Switch::On).or(self.enabled), ..self }
    }

    pub fn is_off(&self) -> bool {
        self.enabled == Some(false)
    }

    /// Whether it was turned on explicitly. Lacking it is then a problem even with one tenant.
    pub fn is_required(&self) -> bool {
        self.enabled == Some(true)
    }
}

/// The name of a network interface, which is safe in a rule and in a path.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(try_from = "String")]
pub struct Interface(String);

impl TryFrom<String> for Interface {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        if name.len() <= 15 && name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain)
        {
            return Ok(Self(name));
        }
        Err(format!("{name:?} is not an interface: use up to 15 letters, digits, `-`, `_` or `.`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_on_unless_turned_off_and_the_flag_wins() {
        let read = |file, flag| toml::from_str::<Settings>(file).unwrap().switched(flag);
        assert!(!read("", None).is_off() && !read("", None).is_required());
        assert!(read("enabled = false", Some(Switch::On)).is_required());
        assert!(read("enabled = true", None).is_required());
        assert!(read("enabled = true", Some(Switch::Off)).is_off());
    }

    #[test]
    fn a_setting_that_cannot_be_a_rule_is_refused() {
        for (file, cause) in [
            (r#"bridge = 'nomad" accept'"#, "not an interface"),
            ("bridge = ''", "not an interface"),
            ("openPorts = [0]", "nonzero"),
            ("closedNetworks = ['10.0.0.0/33']", "invalid IP address"),
            ("open_ports = []", "openPorts"),
        ] {
            let error = toml::from_str::<Settings>(file).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! The parts of Traefik's configuration that both the edge and the writer read.

pub mod hosts;
pub mod rule;

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display(rename_all = "UPPERCASE")]
pub enum Protocol {
    Http,
    Tcp,
    Udp,
}

/// A minor release of Traefik 3, written as `3.4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Release(pub u8);

impl Default for Release {
    /// The newest release whose configuration fields the agent knows.
    fn default() -> Self {
        Self(7)
    }
}

impl TryFrom<String> for Release {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let minor = text.strip_prefix("3.").and_then(|minor| minor.parse().ok());
        minor.map(Self).ok_or("write a release of Traefik 3, such as \"3.4\"")
    }
}

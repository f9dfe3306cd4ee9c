//! The hosts that one route answers for.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{Hostname, InvalidName};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
pub enum HostPattern {
    Exact(Hostname),
    /// `*.name`: every host exactly one label below the name, as in a certificate.
    #[display("*.{_0}")]
    Wildcard(Hostname),
}

impl HostPattern {
    /// The name without its `*.`.
    pub fn base(&self) -> &Hostname {
        let (Self::Exact(name) | Self::Wildcard(name)) = self;
        name
    }

    /// Whether every host that `other` matches is one that this matches.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Wildcard(base), Self::Exact(host)) => {
                host.as_str().split_once('.').is_some_and(|(_, rest)| rest == base.as_str())
            }
            _ => self == other,
        }
    }

    /// The wildcard that covers an exact host.
    pub fn wildcard(&self) -> Option<Self> {
        let Self::Exact(host) = self else { return None };
        host.as_str().split_once('.')?.1.parse().ok().map(Self::Wildcard)
    }

    /// A regular expression for its hosts, with no anchors. Of the characters in a host name, only
    /// the dot needs escaping.
    pub fn regex(&self) -> String {
        let base = self.base().as_str().replace('.', r"\.");
        match self {
            Self::Exact(_) => base,
            Self::Wildcard(_) => format!(r"[^.]+\.{base}"),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }
}

impl FromStr for HostPattern {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        match text.strip_prefix("*.") {
            Some(base) => base.parse().map(Self::Wildcard),
            None => text.parse().map(Self::Exact),
        }
    }
}

crate::names::serialized_as_text!(HostPattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_exactly_one_label() {
        let wildcard: HostPattern = "*.acme.test".parse().unwrap();
        let covered = ["a.acme.test", "*.acme.test", "acme.test", "a.b.acme.test", "*.b.acme.test"]
            .map(|host| wildcard.covers(&host.parse().unwrap()));
        assert_eq!(covered, [true, true, false, false, false]);
        assert!("a.*.acme.test".parse::<HostPattern>().is_err());
    }
}

//! Validated names, and the names that they map to in Nomad, Consul and Vault.
//!
//! A value of these types is always valid, because parsing and deserializing both check it. Start
//! at `label.rs` for the names that people choose, then `mapping.rs`. This module uses no other.

mod host;
mod id;
mod label;
mod mapping;
mod pattern;
mod resource;
mod secret;

pub use host::Hostname;
pub use id::{AppId, CertificateId, EnvId, SecretId};
pub use label::{
    AppName, CertificateName, ClusterName, ComponentName, CsiVolumeId, EnvName, NodeName, PortName,
    SourceName, TaskName, TenantName, VolumeName,
};
pub use mapping::{JobId, Namespace, ServiceName};
pub use pattern::HostPattern;
pub use resource::{ClassName, CredentialsName, ParameterName};
pub use secret::{EngineRole, SecretKey, SecretPath};

/// Text that cannot be used as a name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a valid {kind}: {problem}")]
pub struct InvalidName {
    kind: &'static str,
    text: String,
    problem: String,
}

impl InvalidName {
    /// Enough to recognise the text, without echoing a megabyte back.
    const QUOTED_CHARS: usize = 80;

    pub(crate) fn new(kind: &'static str, text: &str, problem: impl Into<String>) -> Self {
        let text = text.chars().take(Self::QUOTED_CHARS).collect();
        Self { kind, text, problem: problem.into() }
    }
}

/// Declares a string newtype that displays and serializes as its text.
macro_rules! text_type {
    ($(#[$attribute:meta])* $name:ident) => {
        #[derive(
            Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize, utoipa::ToSchema,
        )]
        $(#[$attribute])*
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        $crate::names::displayed_as_serialized!($name);
    };
}

/// Declares a string newtype that can only be made by `$check`, deserialization included.
macro_rules! checked_type {
    ($(#[$attribute:meta])* $name:ident, $kind:literal, $check:expr) => {
        $crate::names::text_type! {
            $(#[$attribute])*
            #[serde(try_from = "String")]
            $name
        }

        impl std::str::FromStr for $name {
            type Err = $crate::names::InvalidName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let check: fn(&str) -> Result<String, String> = $check;
                check(text).map(Self).map_err(|problem| Self::Err::new($kind, text, problem))
            }
        }

        $crate::names::serialized_as_text!($name);
    };
}

/// Gives a type with `Display` and `FromStr` what `#[serde(try_from, into)]` asks of it.
macro_rules! serialized_as_text {
    ($name:ident) => {
        impl TryFrom<String> for $name {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

/// Implements `Display` through serde, for types that serialize as one string or number.
macro_rules! displayed_as_serialized {
    ($($name:ident),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}

pub(crate) use {checked_type, displayed_as_serialized, serialized_as_text, text_type};

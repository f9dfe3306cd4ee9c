//! How a context or a flag refers to a tenant.

use std::str::FromStr;

use derive_more::Display;
use nomadpaas_shared::names::{InvalidName, TenantName};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A tenant's name or its id.
#[derive(Debug, Clone, PartialEq, Display, SerializeDisplay, DeserializeFromStr)]
pub struct TenantRef(String);

impl FromStr for TenantRef {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let is_id = text.len() == 36 && text.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        if is_id { Ok(Self(text.to_owned())) } else { text.parse::<TenantName>().map(Self::from) }
    }
}

impl From<TenantName> for TenantRef {
    fn from(name: TenantName) -> Self {
        Self(name.to_string())
    }
}

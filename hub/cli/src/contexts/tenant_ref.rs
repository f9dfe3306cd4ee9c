//! How a context or a flag refers to a tenant.

use std::fmt;
use std::str::FromStr;

use nomadpaas_shared::names::{InvalidName, TenantName};
use serde::{Deserialize, Serialize};

/// A tenant's name or its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TenantRef(String);

impl FromStr for TenantRef {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let is_id = text.len() == 36 && text.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        if is_id { Ok(Self(text.to_owned())) } else { text.parse::<TenantName>().map(Self::from) }
    }
}

impl TryFrom<String> for TenantRef {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<TenantName> for TenantRef {
    fn from(name: TenantName) -> Self {
        Self(name.to_string())
    }
}

impl fmt::Display for TenantRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

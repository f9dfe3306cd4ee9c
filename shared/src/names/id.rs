//! Identities made of several names.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{AppName, CertificateName, EnvName, InvalidName, SecretPath, TenantName};

/// One environment of one tenant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[display("{tenant}/{env}")]
pub struct EnvId {
    pub tenant: TenantName,
    pub env: EnvName,
}

/// An app anywhere in the fleet, written `tenant/env/name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(try_from = "String", into = "String")]
#[display("{tenant}/{env}/{name}")]
pub struct AppId {
    pub tenant: TenantName,
    pub env: EnvName,
    pub name: AppName,
}

/// An uploaded certificate, written `tenant/name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[display("{tenant}/{name}")]
pub struct CertificateId {
    pub tenant: TenantName,
    pub name: CertificateName,
}

/// A secret, written `tenant/env/path`. Each `/` of the path becomes `:`, so that the store key of
/// `a` is not a parent folder of the key of `a/b`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[display("{env}/{}", path.as_str().replace('/', ":"))]
pub struct SecretId {
    pub env: EnvId,
    pub path: SecretPath,
}

impl EnvId {
    pub fn app(&self, name: AppName) -> AppId {
        AppId { tenant: self.tenant.clone(), env: self.env.clone(), name }
    }
}

impl AppId {
    pub fn env_id(&self) -> EnvId {
        EnvId { tenant: self.tenant.clone(), env: self.env.clone() }
    }
}

impl FromStr for AppId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [tenant, env, name] => {
                Ok(Self { tenant: tenant.parse()?, env: env.parse()?, name: name.parse()? })
            }
            _ => Err(InvalidName::new("app", text, "write it as tenant/env/name")),
        }
    }
}

crate::names::serialized_as_text!(AppId);

impl FromStr for CertificateId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let invalid = || InvalidName::new("certificate", text, "write it as tenant/name");
        let (tenant, name) = text.split_once('/').ok_or_else(invalid)?;
        Ok(Self { tenant: tenant.parse()?, name: name.parse()? })
    }
}

impl FromStr for SecretId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [tenant, env, path] => Ok(Self {
                env: EnvId { tenant: tenant.parse()?, env: env.parse()? },
                path: path.replace(':', "/").parse()?,
            }),
            _ => Err(InvalidName::new("secret", text, "write it as tenant/env/path")),
        }
    }
}

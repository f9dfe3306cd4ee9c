//! Someone whose key or token the hub has accepted.

use chrono::{DateTime, SecondsFormat, Utc};
use nomadpaas_shared::api::access::Role;
use nomadpaas_shared::model::Hash;
use serde::Serialize;
use uuid::Uuid;

use crate::model::{Refusal, Result, World};

#[derive(Debug, Clone)]
pub struct Caller {
    pub name: String,
    pub credential: Credential,
    pub grants: Vec<Grant>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// What a caller authenticated with. It identifies the caller, whose name need not be unique.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Credential {
    /// The key in `admin.key`.
    Bootstrap,
    Key(Hash),
    Token {
        subject: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub role: Role,
    /// `None` for the whole fleet.
    pub tenant: Option<Uuid>,
}

impl Caller {
    /// Whoever has the key in `admin.key`.
    pub fn bootstrap() -> Self {
        Self {
            name: "admin".into(),
            credential: Credential::Bootstrap,
            grants: vec![Grant { role: Role::Admin, tenant: None }],
            expires_at: None,
        }
    }

    /// Its highest role in `tenant`, or with `None` across the fleet.
    pub fn role_in(&self, tenant: Option<Uuid>) -> Option<Role> {
        let grants = self.grants.iter().filter(|it| it.tenant.is_none() || it.tenant == tenant);
        grants.map(|grant| grant.role).max()
    }

    pub fn sees(&self, tenant: Option<Uuid>) -> bool {
        self.role_in(tenant) >= Some(Role::Viewer)
    }

    /// Whether it may plan in `tenant` and may not deploy there.
    pub fn only_plans(&self, tenant: Option<Uuid>) -> bool {
        self.grants.contains(&Grant { role: Role::Planner, tenant })
            && self.role_in(tenant) < Some(Role::Deployer)
    }

    /// Whether planner is the highest role that it has anywhere.
    pub fn is_only_planner(&self) -> bool {
        self.grants.iter().map(|grant| grant.role).max() == Some(Role::Planner)
    }

    pub fn is_admin(&self) -> bool {
        self.role_in(None) == Some(Role::Admin)
    }

    pub fn key(&self) -> Option<Hash> {
        match self.credential {
            Credential::Key(hash) => Some(hash),
            Credential::Bootstrap | Credential::Token { .. } => None,
        }
    }

    /// Refuses a caller whose credential has expired, was revoked, has lost its tenant or is
    /// suspended.
    pub fn check_current(&self, world: &World, now: DateTime<Utc>) -> Result<()> {
        let refuse =
            |what: &str| Err(Refusal::Unauthenticated.because(format!("{} {what}", self.name)));
        if let Some(expiry) = self.expires_at.filter(|expiry| *expiry <= now) {
            let expiry = expiry.to_rfc3339_opts(SecondsFormat::Secs, true);
            return refuse(&format!("expired at {expiry}"));
        }
        match self.key().map(|hash| world.api_keys.get(&hash)) {
            Some(None) => refuse("has been revoked"),
            Some(Some(key)) if key.has_deleted_tenant(world) => refuse("belongs to a deleted tenant"),
            Some(Some(key)) if key.is_suspended(world) => Err(Refusal::Unavailable.because(format!(
                "the hub was restored, and {} is suspended until the agents have said which keys \
                 were revoked since the backup; admin.key works meanwhile",
                self.name
            ))),
            _ => Ok(()),
        }
    }
}

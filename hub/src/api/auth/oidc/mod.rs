//! Authenticates callers by a JWT from an OpenID Connect provider.

mod code_flow;
#[cfg(test)]
mod issuer;
mod jwks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use chrono::DateTime;
pub use code_flow::CodeFlow;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation};
use jwks::Jwks;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::settings::OidcSettings;
use crate::model::{Caller, Credential, Error, Grant, Refusal, Result, World};
use crate::state::State;

/// The least time between two fetches of the keys, however many unknown ones callers name.
pub const PAUSE: Duration = Duration::from_secs(5);

/// How many seconds the provider's clock may differ from the hub's.
const LEEWAY: u8 = 30;

/// OpenID Connect's limit on a subject.
const MAX_NAME_CHARS: usize = 255;

pub struct Provider {
    settings: OidcSettings,
    pub(super) jwks: Jwks,
}

#[derive(Deserialize)]
struct Claims(Map<String, Value>);

impl Provider {
    pub fn new(settings: OidcSettings) -> anyhow::Result<Self> {
        Ok(Self { jwks: Jwks::new(&settings)?, settings })
    }

    pub async fn identify(&self, state: &State, token: &str) -> Result<Caller> {
        let claims = self.verify(token).await?;
        self.caller(&claims, &state.world())
    }

    async fn verify(&self, token: &str) -> Result<Claims> {
        // `jsonwebtoken` has no algorithm `none`, so an unsigned token fails here.
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| refuse("is not a signed JWT"))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(refuse("must be signed with a public-key algorithm"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY.into();

        for key in self.jwks.keys_for(&header).await? {
            match jsonwebtoken::decode(token, &key, &validation) {
                Ok(token) => return Ok(token.claims),
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(error) => return Err(self.explain(error.kind())),
            }
        }
        Err(refuse("is not signed with any of the provider's keys"))
    }

    fn explain(&self, error: &ErrorKind) -> Error {
        let OidcSettings { issuer, audience, .. } = &self.settings;
        match error {
            ErrorKind::ExpiredSignature => refuse("has expired"),
            ErrorKind::ImmatureSignature => refuse("is not valid yet"),
            ErrorKind::InvalidIssuer => refuse(&format!("was not issued by {issuer}")),
            ErrorKind::InvalidAudience => refuse(&format!("is not for the audience {audience}")),
            ErrorKind::MissingRequiredClaim(claim) => refuse(&format!("lacks the claim {claim}")),
            _ => refuse("is malformed"),
        }
    }

    fn caller(&self, claims: &Claims, world: &World) -> Result<Caller> {
        let text = |name| claims.get(name).and_then(Value::as_str).filter(|it| !it.is_empty());
        let subject = text("sub").ok_or_else(|| refuse("lacks the claim sub"))?;
        let name = text(&self.settings.name_claim).unwrap_or(subject);
        let name: String = name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let expiry = claims.get("exp").and_then(Value::as_f64);
        let expires_at = expiry
            .and_then(|it| Duration::try_from_secs_f64(it + f64::from(LEEWAY)).ok())
            .and_then(|it| DateTime::from_timestamp(it.as_secs().try_into().ok()?, 0))
            .ok_or_else(|| refuse("is malformed"))?;

        let groups = claims.list(&self.settings.groups_claim);
        let mappings = self.settings.roles.iter().filter(|it| groups.contains(&it.group.as_str()));
        let grants = mappings.filter_map(|mapping| {
            // A missing tenant gives no grant. It must not become `None`, which means the whole
            // fleet.
            let tenant = mapping.tenant.as_deref().map(|it| world.tenant(it)).transpose().ok()?;
            // A mapping by name covers only the first tenant to have that name. Later ones need an
            // id.
            if let Some(name) = tenant.as_ref().map(|record| &record.tenant.name)
                && mapping.tenant.as_deref() == Some(name.as_str())
                && !world.is_first_of_its_name(name)
            {
                return None;
            }
            let is_live = tenant.as_ref().is_none_or(|record| !record.deleting);
            is_live.then(|| Grant { role: mapping.role, tenant: tenant.map(|it| it.tenant.id) })
        });
        let mut grants: Vec<_> = grants.collect();
        grants.sort();
        grants.dedup();
        Ok(Caller {
            name: format!("oidc:{name}"),
            credential: Credential::Token { subject: subject.to_owned() },
            grants,
            expires_at: Some(expires_at),
        })
    }
}

impl Claims {
    /// A claim whose name may hold dots, as a URL does, or be a path such as `realm_access.roles`.
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).or_else(|| {
            let mut path = name.split('.');
            let first = self.0.get(path.next()?)?;
            path.try_fold(first, |value, key| value.get(key))
        })
    }

    /// Some providers write a list of one as a string.
    fn list(&self, name: &str) -> Vec<&str> {
        match self.get(name) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }
}

fn refuse(what: &str) -> Error {
    Refusal::Unauthenticated.because(format!("the token {what}"))
}

//! Asks Consul what a token may do, without doing it.

use reqwest::{Method, RequestBuilder};
use serde::Serialize;

use super::{Consul, ENV_VARS, Result};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission {
    resource: &'static str,
    /// The name of the service, key or node.
    segment: String,
    access: &'static str,
}

impl Permission {
    pub fn new(resource: &'static str, segment: &str, access: &'static str) -> Self {
        Self { resource, segment: segment.to_owned(), access }
    }
}

impl Consul {
    pub async fn allows(&self, permission: &Permission) -> Result<bool> {
        self.authorize(permission, |request| request).await
    }

    pub async fn allows_anyone(&self, permission: &Permission) -> Result<bool> {
        self.authorize(permission, |it| it.header(ENV_VARS.token_header, "anonymous")).await
    }

    /// Asks the endpoint that Consul's own web interface uses. `change` can set another token.
    async fn authorize(
        &self,
        permission: &Permission,
        change: fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<bool> {
        let request = self.0.request(Method::POST, ["internal", "acl", "authorize"]).with(change);
        request.json(&[permission]).read_at("/0/Allow").await
    }
}

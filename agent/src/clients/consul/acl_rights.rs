//! Asks Consul what a token may do, without doing it.

use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};

use super::{Consul, ENV_VARS, Result};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission {
    resource: &'static str,
    /// The name of the service, key or node.
    segment: String,
    access: &'static str,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Authorization {
    allow: bool,
}

impl Permission {
    pub fn new(resource: &'static str, segment: &str, access: &'static str) -> Self {
        Self { resource, segment: segment.to_owned(), access }
    }
}

impl Consul {
    pub async fn allows(&self, question: &Permission) -> Result<bool> {
        self.is_allowed(self.authorize(question)).await
    }

    pub async fn allows_anyone(&self, question: &Permission) -> Result<bool> {
        self.is_allowed(self.authorize(question).header(ENV_VARS.token_header, "anonymous")).await
    }

    /// The route that Consul's own web interface asks.
    fn authorize(&self, question: &Permission) -> RequestBuilder {
        self.0.request(Method::POST, ["internal", "acl", "authorize"]).json(&[question])
    }

    async fn is_allowed(&self, request: RequestBuilder) -> Result<bool> {
        let [Authorization { allow }] = self.0.json(request).await?;
        Ok(allow)
    }
}
